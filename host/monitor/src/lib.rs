//! What a running scheduler shows of itself: probes, metrics and the state of each plugin.
//!
//! The engine's thread and the reloading thread write here, and the routes never wait for either.

mod health;
mod metrics;
mod plugins;
mod publisher;

mod routes;

pub use health::{Health, Trouble};
pub use metrics::{Labels, Metrics, labels};
pub use plugins::{LoadError, PluginState};
pub use publisher::Publisher;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Everything that the routes show.
#[derive(Default)]
pub struct Monitor {
    pub metrics: Metrics,
    ready: AtomicBool,
    plugins: Mutex<plugins::PluginTable>,
}

impl Monitor {
    pub fn is_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.ready.store(is_ready, Relaxed);
    }
}

/// What these locks guard is only shown, so a panic elsewhere is no reason to stop showing it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
