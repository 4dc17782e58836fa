//! Gangs on 5,000 nodes, beside plain pods and beside kube-scheduler's gangs.

use std::path::Path;
use std::time::Instant;

use berth_bench::{SIZE, Workload, nodes};
use berth_tests::gangs::Flavour;
use berth_tests::objects::{Extend, pod};
use berth_tests::{ControlPlane, Process};
use serde_json::{Value, json};

use crate::live::{BOUND, STALLED, Scheduler, wait_for};
use crate::{offline, usage};

const GANG: usize = 8;

/// kube-scheduler has gangs only with Kubernetes' own PodGroup.
fn start(scheduler: Scheduler, plane: &ControlPlane, api: Flavour) -> Process {
    let has_gangs = api == Flavour::Kubernetes;
    match scheduler {
        Scheduler::Kube { .. } => {
            assert!(has_gangs, "add --kubernetes 1.37, or --berth-only");
            let settings = json!({"profiles": [{"schedulerName": "berth"}]});
            plane.kube_scheduler(
                &plane.admin_kubeconfig(),
                settings,
                &["--feature-gates=GenericWorkload=true"],
            )
        }
        berth => berth.start_as(plane, &plane.admin_kubeconfig()),
    }
}

/// Bindings a second for a backlog of basic pods, in gangs of eight or else each on its own.
pub fn drain(scheduler: Scheduler, in_gangs: bool) -> [f64; 1] {
    let (plane, api) = Flavour::start_plane();
    plane.api.create_all(nodes(SIZE));
    let mut pods: Vec<Value> = Workload::Basic.pods(SIZE).collect();
    if in_gangs {
        let name = |number: usize| format!("gang-{number}");
        plane
            .api
            .create_all((0..SIZE / GANG).map(|number| api.group(&name(number), GANG)));
        pods = (0..)
            .zip(pods)
            .map(|(number, pod)| api.join(pod, &name(number / GANG)))
            .collect();
    }
    plane.api.create_all(pods);
    let bindings = plane.api.watch_times(BOUND);
    let _process = start(scheduler, &plane, api);
    let times: Vec<_> = (0..SIZE)
        .map(|_| bindings.recv_timeout(STALLED).unwrap())
        .collect();
    [(SIZE - 1) as f64 / (times[SIZE - 1] - times[0]).as_secs_f64()]
}

/// The milliseconds in which `berth simulate` decides one gang of this size.
pub fn decide(berth: &Path, size: usize) -> [f64; 1] {
    let api = Flavour::Plugins;
    let cluster = nodes(SIZE).chain([api.group("job", size)]);
    let members = (0..size).map(|number| api.member("job", number));
    let [micros, _] = offline::Input::with_cluster(berth, cluster, members).schedule();
    [micros * size as f64 / 1000.0]
}

/// Bindings a second and CPU milliseconds a pod while small pods come and go, beside so many gangs
/// of which all but one member fit.
pub fn churn(berth: &Path, stuck: usize) -> [f64; 2] {
    const WAVES: usize = 20;
    const WAVE: usize = 100;
    let (plane, api) = Flavour::start_plane();
    plane.api.create_all(nodes(SIZE));
    let names = Vec::from_iter((0..stuck).map(|number| format!("stuck-{number}")));
    plane
        .api
        .create_all(names.iter().map(|name| api.group(name, 16)));
    // The last member needs a node to itself, and the one that it may use has a pod already.
    plane.api.create(&pod("resident", "1").on("node-00000"));
    let misfit = json!({"nodeSelector": {"kubernetes.io/hostname": "node-00000"}, "containers": [{"resources": {"requests": {"cpu": "16"}}}]});
    plane.api.create_all(names.iter().flat_map(|name| {
        (0..15)
            .map(|number| api.member(name, number))
            .chain([api.member(name, 15).spec(misfit.clone())])
    }));
    let process = start(Scheduler::Berth(berth), &plane, api);
    let at_rest = usage::cpu_at_rest(process.id());

    let changes = plane.api.watch_times(BOUND);
    wait_for(&changes, 1);
    let started = Instant::now();
    for wave in 0..WAVES {
        let small =
            Vec::from_iter((0..WAVE).map(|number| pod(&format!("small-{wave}-{number}"), "100m")));
        plane.api.create_all(small.clone());
        wait_for(&changes, WAVE);
        plane.api.delete_all(&small);
        wait_for(&changes, 2 * WAVE);
    }
    let pods = (WAVES * WAVE) as f64;
    [
        pods / started.elapsed().as_secs_f64(),
        (usage::cpu_millis(process.id()) - at_rest) / pods,
    ]
}
