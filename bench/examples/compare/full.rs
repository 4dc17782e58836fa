//! The live benchmarks of a full cluster. Filling one takes minutes, so both schedulers use the same.

use std::collections::{HashMap, HashSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use berth_bench::{SIZE, Workload, nodes};
use berth_tests::cases::{Case, DEVICES, PLAIN, REALISTIC, ZONAL};
use berth_tests::objects::name_of;
use berth_tests::{ControlPlane, Process};
use serde_json::Value;

use crate::live::{STALLED, Scheduler, wait_for};
use crate::usage;

/// A control plane that holds a case's cluster.
pub struct Site {
    plane: ControlPlane,
    case: &'static Case,
}

impl Site {
    pub fn of(case: &'static Case) -> Self {
        let plane = ControlPlane::start();
        let mut objects = (case.cluster)(case.nodes);
        // Pods are admitted only once their PriorityClass exists, and that comes first.
        plane.api.create_all(objects.next());
        plane.api.create_all(objects);
        Self { plane, case }
    }

    /// Starts a scheduler, and returns it once it is idle, with its CPU time so far.
    fn start(&self, scheduler: Scheduler) -> (Process, f64) {
        let process = scheduler.start(&self.plane);
        // A scheduler that has bound a pod has finished its lists.
        let probe = berth_tests::objects::pod("probe", "0");
        let bindings = self.plane.api.watch_times(&self.later_bindings(""));
        self.plane.api.create(&probe);
        wait_for(&bindings, 1);
        self.plane.api.delete(&probe);
        let at_rest = usage::cpu_at_rest(process.id());
        (process, at_rest)
    }

    /// The path of a watch of bound pods, which leaves out those that are bound already.
    fn later_bindings(&self, query: &str) -> String {
        let list = self.plane.api.try_get("/api/v1/pods?limit=1").unwrap();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        format!(
            "/api/v1/pods?watch=1&resourceVersion={version}&fieldSelector=spec.nodeName!={query}"
        )
    }

    /// CPU milliseconds for each pod that has to preempt, and the seconds until all are bound.
    pub fn preempt(&self, scheduler: Scheduler) -> [f64; 2] {
        const PODS: usize = 100;
        let api = &self.plane.api;
        let (process, at_rest) = self.start(scheduler);
        let victims = api.watch_names(&self.later_bindings("&labelSelector=app!=urgent"));
        let bindings = api.watch_times(&self.later_bindings("&labelSelector=app=urgent"));
        let pods: Vec<Value> = self.case.arrivals(PODS).collect();
        let started = Instant::now();
        api.create_all(pods.clone());
        wait_for(&bindings, PODS);
        let seconds = started.elapsed().as_secs_f64();
        let cpu = usage::cpu_at_rest(process.id()) - at_rest;

        drop(process);
        api.delete_all(&pods);
        let evicted: HashSet<String> = victims.try_iter().map(|(_, name)| name).collect();
        api.create_all(
            (self.case.cluster)(self.case.nodes).filter(|it| evicted.contains(name_of(it))),
        );
        [cpu / PODS as f64, seconds]
    }

    /// Beside 50 pods that stay pending: how many of 60 ordinary pods bind as five arrive a second,
    /// the percentage of a core meanwhile, and a backlog's rate as a percentage of that without them.
    pub fn zonal(&self, scheduler: Scheduler) -> [f64; 3] {
        const ORDINARY: usize = 60;
        let api = &self.plane.api;
        let (process, _) = self.start(scheduler);
        let usual_rate = self.backlog_rate();
        let stuck: Vec<Value> = ZONAL.arrivals(50).collect();
        api.create_all(stuck.clone());

        let ordinary: Vec<Value> = PLAIN.arrivals(ORDINARY).collect();
        let bindings = api.watch_times(&self.later_bindings(""));
        let (started, cpu_before) = (Instant::now(), usage::cpu_millis(process.id()));
        for pod in &ordinary {
            api.create(pod);
            sleep(Duration::from_millis(200));
        }
        let bound = bindings.try_iter().count();
        let share =
            (usage::cpu_millis(process.id()) - cpu_before) / started.elapsed().as_millis() as f64;
        api.delete_all(&ordinary);

        let rate = self.backlog_rate();
        api.delete_all(&stuck);
        [bound as f64, 100.0 * share, 100.0 * rate / usual_rate]
    }

    fn backlog_rate(&self) -> f64 {
        let pods: Vec<Value> = PLAIN.arrivals(2000).collect();
        let bindings = self.plane.api.watch_times(&self.later_bindings(""));
        let started = Instant::now();
        self.plane.api.create_all(pods.clone());
        wait_for(&bindings, pods.len());
        let rate = pods.len() as f64 / started.elapsed().as_secs_f64();
        self.plane.api.delete_all(&pods);
        rate
    }
}

/// The median and the 99th percentile of the milliseconds from a pod's creation to its binding, at
/// 100 pods a second.
pub fn latency(scheduler: Scheduler) -> [f64; 2] {
    const PODS: usize = 2000;
    let site = Site {
        plane: ControlPlane::start(),
        case: &PLAIN,
    };
    let api = &site.plane.api;
    api.create_all(nodes(SIZE));
    let (_process, _) = site.start(scheduler);
    let bindings = api.watch_names(&site.later_bindings(""));

    let started = Instant::now();
    let mut created = HashMap::new();
    std::thread::scope(|scope| {
        for (number, pod) in (0..).zip(Workload::Mixed.pods(PODS)) {
            sleep((Duration::from_millis(10) * number).saturating_sub(started.elapsed()));
            created.insert(name_of(&pod).to_owned(), Instant::now());
            // A slow answer must not hold back the next pod.
            scope.spawn(move || api.create(&pod));
        }
    });
    let wait = |_| {
        let (bound, name) = bindings.recv_timeout(STALLED).unwrap();
        (bound - created[&name]).as_secs_f64() * 1000.0
    };
    let mut waits: Vec<f64> = (0..PODS).map(wait).collect();
    waits.sort_by(f64::total_cmp);
    [waits[PODS / 2], waits[PODS * 99 / 100]]
}

/// CPU milliseconds for each pod, and bindings a second, as a backlog takes every device.
pub fn devices(scheduler: Scheduler) -> [f64; 2] {
    let pods = DEVICES.nodes * 8;
    let site = Site::of(&DEVICES);
    let api = &site.plane.api;
    // The first start of a new build compiles its plugins, and later ones do not.
    drop(site.start(scheduler));
    let (process, start_up) = site.start(scheduler);
    drop(process);

    api.create_all(DEVICES.arrivals(pods));
    let bindings = api.watch_times(&site.later_bindings(""));
    let process = scheduler.start(&site.plane);
    wait_for(&bindings, 1);
    let started = Instant::now();
    wait_for(&bindings, pods - 1);
    let rate = (pods - 1) as f64 / started.elapsed().as_secs_f64();
    [
        (usage::cpu_at_rest(process.id()) - start_up) / pods as f64,
        rate,
    ]
}

/// Resident MiB before a relist of 30,000 pods, at its peak, and afterwards.
pub fn relist(scheduler: Scheduler) -> [f64; 3] {
    let mut site = Site::of(&REALISTIC);
    let (process, _) = site.start(scheduler);
    let before = usage::resident_mib(process.id()).unwrap();
    usage::reset_peak(process.id());

    // A server that has just started cannot resume a watch from before that.
    site.plane.kill_server();
    site.plane.start_server();
    let bindings = site.plane.api.watch_times(&site.later_bindings(""));
    site.plane.api.create_all(PLAIN.arrivals(1));
    wait_for(&bindings, 1);
    usage::cpu_at_rest(process.id());
    [
        before,
        usage::peak_mib(process.id()).unwrap(),
        usage::resident_mib(process.id()).unwrap(),
    ]
}
