//! The benchmarks that run a scheduler against a real API server, started afresh for each run.

use std::path::Path;
use std::process::Command;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use berth_bench::{SIZE, Workload, nodes};
use berth_tests::objects::pod;
use berth_tests::{Api, ControlPlane, Process};
use serde_json::json;

use crate::usage;

/// A watch of the pods that have a node.
pub const BOUND: &str = "/api/v1/pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!=";
const EVENTS: &str = "/api/v1/events?watch=1&resourceVersion=0";
pub const STALLED: Duration = Duration::from_secs(120);
/// kube-scheduler drops events under load, so silence must end the wait for them.
const NO_MORE_EVENTS: Duration = Duration::from_secs(3);

/// Those of [`drain`].
pub const MEASURES: [&str; 4] = [
    "bindings a second",
    "CPU ms a pod",
    "peak MiB",
    "with events",
];

/// The scheduler under test.
#[derive(Clone, Copy)]
pub enum Scheduler<'a> {
    Berth(&'a Path),
    /// Berth with a state folder and a dashboard, so that it records its decisions.
    Recording(&'a Path),
    Kube {
        every_node: bool,
    },
}

impl Scheduler<'_> {
    pub fn start(self, plane: &ControlPlane) -> Process {
        self.start_as(plane, &plane.scheduler_kubeconfig())
    }

    pub fn start_as(self, plane: &ControlPlane, kubeconfig: &Path) -> Process {
        match self {
            Self::Berth(binary) => Process::start(
                Command::new(binary)
                    .args(["run", "--kubeconfig"])
                    .arg(kubeconfig),
                &plane.folder().join("berth.log"),
            ),
            Self::Recording(binary) => Process::start(
                Command::new(binary)
                    .args(["run", "--dashboard=127.0.0.1:0", "--state-dir"])
                    .arg(plane.folder().join("state"))
                    .arg("--kubeconfig")
                    .arg(kubeconfig),
                &plane.folder().join("berth.log"),
            ),
            Self::Kube { every_node } => {
                let profile = json!({"schedulerName": "berth", "percentageOfNodesToScore": if every_node { 100 } else { 0 }});
                plane.kube_scheduler(kubeconfig, json!({"profiles": [profile]}), &[])
            }
        }
    }
}

/// Waits for so many changes to arrive on a watch.
pub fn wait_for(changes: &Receiver<Instant>, count: usize) {
    for _ in 0..count {
        changes.recv_timeout(STALLED).unwrap();
    }
}

/// Starts a scheduler on a backlog of pods, and waits until all are bound.
///
/// Returns bindings a second, CPU milliseconds a pod, peak MiB, and the rate until the last event is written.
pub fn drain(scheduler: Scheduler, workload: Workload, pods: usize) -> [f64; 4] {
    let mut tries = (0..3).filter_map(|_| try_drain(scheduler, workload, pods));
    tries.next().expect("the watch of bindings keeps breaking")
}

/// None if the API server drops the benchmark's own watch, as it may when it is short of CPU.
fn try_drain(scheduler: Scheduler, workload: Workload, pods: usize) -> Option<[f64; 4]> {
    let plane = ControlPlane::start();
    plane.api.create_all(nodes(SIZE));
    // The first start of a new build compiles its plugins, and later ones do not.
    if let Scheduler::Berth(_) | Scheduler::Recording(_) = scheduler {
        scheduler
            .start(&plane)
            .wait_for_log("the cache is whole", 1);
    }
    let idle = scheduler.start(&plane);
    let start_up = usage::cpu_at_rest(idle.id());
    drop(idle);
    plane.api.create_all(workload.pods(pods));

    let bindings = plane.api.watch_times(BOUND);
    let events = plane.api.watch_times(EVENTS);
    let process = scheduler.start(&plane);
    let times: Vec<_> = (0..pods)
        .map(|_| bindings.recv_timeout(STALLED).ok())
        .collect::<Option<_>>()?;
    let events = std::iter::from_fn(|| events.recv_timeout(NO_MORE_EVENTS).ok());
    let last_event = events
        .take(pods)
        .last()
        .unwrap_or(times[0])
        .max(times[pods - 1]);
    let rate = (pods - 1) as f64 / (times[pods - 1] - times[0]).as_secs_f64();
    Some([
        rate,
        (usage::cpu_millis(process.id()) - start_up) / pods as f64,
        usage::peak_mib(process.id()).unwrap(),
        (pods - 1) as f64 / (last_event - times[0]).as_secs_f64(),
    ])
}

/// Bindings a second while small pods come and go, beside `parked` unschedulable pods that all
/// differ in their requests.
pub fn churn(berth: &Path, parked: usize) -> f64 {
    const WAVES: usize = 20;
    const WAVE: usize = 100;
    let plane = ControlPlane::start();
    plane.api.create_all(nodes(SIZE));
    plane.api.create_all(
        (0..parked).map(|number| pod(&format!("large-{number}"), &format!("{}m", 64_001 + number))),
    );
    let process = Scheduler::Berth(berth).start(&plane);
    usage::cpu_at_rest(process.id());

    let changes = plane.api.watch_times(BOUND);
    let api: &Api = &plane.api;
    let started = Instant::now();
    for wave in 0..WAVES {
        let small: Vec<_> = (0..WAVE)
            .map(|number| pod(&format!("small-{wave}-{number}"), "100m"))
            .collect();
        api.create_all(small.clone());
        wait_for(&changes, WAVE);
        api.delete_all(&small);
        // A deletion shows twice: as its timestamp, then as the removal.
        wait_for(&changes, 2 * WAVE);
    }
    (WAVES * WAVE) as f64 / started.elapsed().as_secs_f64()
}
