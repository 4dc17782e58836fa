//! Real parts for tests and benchmarks: a control plane, kube-scheduler, wasm guests and generated clusters.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod api;
mod authority;
mod browser;
pub mod cases;
mod control_plane;
pub mod devices;
pub mod fleet;
pub mod gangs;
mod generator;
pub mod guests;
pub mod objects;
mod process;
mod proxy;
mod relay;
pub mod web;

pub use api::Api;
pub use authority::Authority;
pub use browser::Browser;
pub use control_plane::{ControlPlane, write_kubeconfig};
pub use generator::{Devices, Generator};
pub use process::{Process, free_port};
pub use proxy::{Action, Gate, Proxy, Request};
pub use relay::{Greeting, Relay};
pub use rustix::process::Signal;

use std::ops::Range;
use std::time::{Duration, Instant};

/// Far longer than anything should take on a busy machine, and far shorter than the five-minute sweep.
const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until there is a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 8).clamp(Duration::from_millis(3), Duration::from_millis(250)),
        );
    }
}

/// The seeds in `BERTH_SEEDS`, written like `100..300`, or else the first few.
pub fn seeds(few: u64) -> Range<u64> {
    let Ok(text) = std::env::var("BERTH_SEEDS") else {
        return 0..few;
    };
    let (first, end) = text
        .split_once("..")
        .expect("BERTH_SEEDS is written like 100..300");
    first.parse().unwrap()..end.parse().unwrap()
}
