//! Pod churn and reloads for a long time, to see whether memory grows.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use berth_bench::nodes;
use berth_tests::guests::{handwritten, probe};
use berth_tests::objects::{Extend, pod};
use berth_tests::{ControlPlane, Process};

use crate::live::{BOUND, wait_for};
use crate::usage;

const WAVE: usize = 40;
const WAVE_EVERY: Duration = Duration::from_secs(3);
const CONFIG: &str =
    "plugins: {extends: default, autoload: true}\npluginsConfig: [{name: Shadow, mode: shadow}]";

/// Prints the scheduler's memory each minute.
///
/// Each wave brings pods with new labels and requests, and a new module. Every twentieth module
/// traps, and is rolled back.
pub fn soak(berth: &Path, minutes: u64) {
    let plane = ControlPlane::start();
    plane.api.create_all(nodes(500));
    let path = |name: &str| plane.folder().join(name);
    fs::create_dir(path("plugins")).unwrap();
    fs::write(path("plugins/Shadow.wasm"), probe()).unwrap();
    fs::write(path("berth.yaml"), CONFIG).unwrap();
    let mut command = Command::new(fs::canonicalize(berth).unwrap());
    command.current_dir(plane.folder()).args([
        "run",
        "--config=berth.yaml",
        "--plugin-dir=plugins",
        "--state-dir=state",
    ]);
    let mut process = Process::start(
        command
            .arg("--kubeconfig")
            .arg(plane.scheduler_kubeconfig()),
        &path("berth.log"),
    );
    process.wait_for_log("the cache is whole", 1);

    println!("soak\nminute  pods    reloads  rollbacks  resident MiB");
    let mut changes = plane.api.watch_times(BOUND);
    let started = Instant::now();
    let mut minute = 0;
    for wave in 1.. {
        let body = format!(
            "(drop (i32.const {wave})) {}",
            if wave % 20 == 0 { "unreachable" } else { "" }
        );
        fs::write(path("plugins/.draft"), handwritten("filter", &body)).unwrap();
        fs::rename(path("plugins/.draft"), path("plugins/Rule.wasm")).unwrap();
        std::thread::sleep((WAVE_EVERY * wave).saturating_sub(started.elapsed()));
        let named = |number| {
            pod(&format!("p{wave}-{number}"), &format!("{}m", 100 + wave))
                .label("wave", &wave.to_string())
        };
        let pods: Vec<_> = (0..WAVE).map(named).collect();
        plane.api.create_all(pods.clone());
        wait_for(&changes, WAVE);
        plane.api.delete_all(&pods);
        wait_for(&changes, 2 * WAVE);
        if started.elapsed().as_secs() / 60 > minute {
            minute += 1;
            // The server ends a watch after half an hour or so.
            changes = plane.api.watch_times(BOUND);
            let [reloads, rollbacks] = ["new policy is in force", "was rolled back"]
                .map(|it| process.log().matches(it).count());
            let resident = usage::resident_mib(process.id()).unwrap();
            println!(
                "{minute:<7} {:<7} {reloads:<8} {rollbacks:<10} {resident:.1}",
                wave as usize * WAVE
            );
        }
        if minute >= minutes {
            return;
        }
    }
}
