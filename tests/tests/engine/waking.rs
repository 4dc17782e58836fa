//! When rejected pods are looked at again, and when they are left alone.

use std::time::Duration;

use berth_pipeline::Engine;
use berth_pipeline::{Change, Event};
use berth_tests::guests::probe;
use berth_tests::objects::{Extend, HOSTNAME, ZONE, node, pod, pod_rule};
use serde_json::json;

use crate::rig::{Files, Rig, START, take_calls};

#[test]
fn unrelated_changes_and_room_being_taken_call_no_rejecting_plugin() {
    let config = "{plugins: {extends: default, autoload: true},
        pluginsConfig: [{name: P, config: {only: b, reads: ['node:spec', 'node:requested@freed']}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    assert_eq!(rig.apply([node("a", 4), pod("p", "1")]).run().len(), 1);
    take_calls();
    let reported = pod("p", "1")
        .with(json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}));
    rig.apply([
        reported,
        node("a", 4).label("colour", "red"),
        pod("other", "1").on("a"),
    ]);
    assert!(rig.run_for(Duration::from_secs(200)).is_empty());
    assert!(take_calls().is_empty());
    assert_eq!(rig.apply([node("b", 4)]).run(), ["bind p b"]);
}

#[test]
fn freed_room_wakes_only_as_many_pods_as_it_holds() {
    let mut rig = Rig::new();
    rig.apply([node("a", 2), pod("x", "1").on("a"), pod("y", "1").on("a")]);
    assert_eq!(
        rig.apply(["p", "q", "r"].map(|name| pod(name, "1")))
            .run()
            .len(),
        3
    );
    assert_eq!(rig.delete(pod("x", "1")).run(), ["bind p a"]);
    let finished = pod("y", "1")
        .on("a")
        .with(json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(rig.apply([finished]).run(), ["bind q a"]);
}

#[test]
fn a_pod_wakes_on_its_own_update_and_when_a_neighbour_shrinks() {
    let mut rig = Rig::new();
    let tainted = node("a", 2).spec(json!({"taints": [{"key": "k", "effect": "NoSchedule"}]}));
    rig.apply([tainted, pod("x", "2").on("a"), pod("p", "1")])
        .run();
    let tolerant = pod("p", "1").spec(json!({"tolerations": [{"key": "k"}]}));
    assert_eq!(
        rig.apply([tolerant]).run(),
        ["reject p: 0/1 nodes are available: 1 Insufficient cpu."]
    );
    assert_eq!(rig.apply([pod("x", "1").on("a")]).run(), ["bind p a"]);
}

#[test]
fn a_pod_wakes_at_the_time_that_its_rejection_named() {
    let opens_at = (START + Duration::from_secs(42)).as_millis();
    let config = format!(
        "{{plugins: {{autoload: true}}, pluginsConfig: [{{name: P, config: {{opensAt: {opens_at}, reads: [time]}}}}]}}"
    );
    let mut rig = Files::new(&config, &[("P", probe())]).rig();
    rig.apply([node("a", 4), pod("p", "1")]);
    assert_eq!(
        rig.run_for(Duration::from_secs(41)),
        ["reject p: 0/1 nodes are available: too early."]
    );
    assert_eq!(rig.run_for(Duration::from_secs(1)), ["bind p a"]);
}

#[test]
fn the_sweep_attempts_a_parked_pod_every_five_minutes() {
    let mut rig = Rig::new();
    assert_eq!(
        rig.apply([pod("p", "1")]).run_for(Duration::from_secs(299)),
        ["reject p: no nodes available to schedule pods"]
    );
    assert_eq!(rig.run_for(Duration::from_secs(1)).len(), 1);
    assert_eq!(rig.apply([node("a", 1)]).run(), ["bind p a"]);
}

#[test]
fn totals_neither_wrap_nor_drift() {
    let memory = |name, amount: &str| {
        pod(name, "0")
            .spec(json!({"containers": [{"resources": {"requests": {"memory": amount}}}]}))
    };
    let mut rig = Rig::new();
    rig.apply([
        node("a", 1),
        memory("x", "6E").on("a"),
        memory("y", "6E").on("a"),
        memory("p", "7G"),
    ]);
    assert_eq!(
        rig.run(),
        ["reject p: 0/1 nodes are available: 1 Insufficient memory."]
    );
    assert!(rig.delete(memory("x", "6E")).run().is_empty());
    assert_eq!(rig.delete(memory("y", "6E")).run(), ["bind p a"]);
    assert_eq!(
        rig.engine.core().cluster().requested("a", "memory"),
        7_000_000_000
    );
}

#[test]
fn deleting_the_pod_that_owns_the_rule_wakes_one_that_has_none() {
    let mut rig = Rig::new();
    let blocker = pod("p", "1")
        .spec(pod_rule("podAntiAffinity", "x", HOSTNAME))
        .on("a");
    assert_eq!(
        rig.apply([
            node("a", 4),
            blocker.clone(),
            pod("q", "1").label("app", "x")
        ])
        .run()
        .len(),
        1
    );
    assert_eq!(rig.delete(blocker).run(), ["bind q a"]);
}

#[test]
fn a_recreated_node_keeps_its_pods_and_loses_its_cached_results() {
    let mut rig = Rig::new();
    let in_zone = |name, cpu| pod(name, cpu).spec(json!({"nodeSelector": {ZONE: "x"}}));
    rig.apply([pod("early", "1").on("a"), node("a", 2).label(ZONE, "x")]);
    assert_eq!(rig.apply([in_zone("p", "500m")]).run(), ["bind p a"]);
    rig.send(Event::Node(Change::Listed(Vec::new())));
    let commands = rig
        .apply([
            node("a", 2).label(ZONE, "y"),
            in_zone("q", "500m"),
            pod("r", "1"),
        ])
        .run();
    assert!(
        commands[0].contains("node affinity/selector") && commands[1].contains("Insufficient cpu"),
        "{commands:?}"
    );
}

#[test]
fn one_node_gaining_an_image_changes_the_score_of_another() {
    let holder = |name| {
        node(name, 4).with(
            json!({"status": {"images": [{"names": ["app:latest"], "sizeBytes": 1023 << 20}]}}),
        )
    };
    let mut rig = Rig::new();
    let incoming =
        std::sync::Arc::new(berth_cluster::Pod::parse(&pod("p", "1").to_string()).unwrap());
    let score_of_a = |rig: &mut Rig| {
        format!(
            "{:?}",
            rig.engine
                .explain(&incoming, &mut fastrand::Rng::with_seed(0))
                .nodes[0]
        )
    };
    rig.apply([holder("a"), node("b", 4)]);
    for _ in 0..3 {
        assert!(score_of_a(&mut rig).contains("\"ImageLocality\": 50.0"));
    }
    assert!(score_of_a(rig.apply([holder("b")])).contains("\"ImageLocality\": 100.0"));
}

#[test]
fn a_pod_that_cannot_be_read_says_so_and_stops_no_other() {
    let mut rig = Rig::new();
    let commands = rig
        .apply([node("a", 4), pod("odd", "lots"), pod("p", "1")])
        .run();
    assert!(commands[0].starts_with(
        "fail odd: the pod cannot be read: spec.containers[0].resources.requests.cpu"
    ));
    assert_eq!(commands[1], "bind p a");
}

#[test]
fn a_new_pod_does_not_wait_for_every_parked_one_to_be_rechecked() {
    let mut rig = Rig::new();
    rig.apply([node("a", 1), pod("x", "1").on("a")])
        .apply((0..100).map(|number| pod(&format!("big-{number}"), "2")));
    rig.run_for(Duration::from_secs(5));
    rig.delete(pod("x", "1")).apply([pod("p", "1")]);
    (0..10).for_each(|_| assert!(rig.engine.step(rig.now)));
    assert_eq!(rig.cpu_on("a"), 1000);
}

#[test]
fn of_two_pods_whose_sidecars_want_one_host_port_exactly_one_binds() {
    let sidecar =
        json!({"initContainers": [{"restartPolicy": "Always", "ports": [{"hostPort": 80}]}]});
    let commands = Rig::new()
        .apply([
            node("a", 9),
            pod("p", "1").spec(sidecar.clone()),
            pod("q", "1").spec(sidecar),
        ])
        .run();
    assert!(
        commands.len() == 2 && commands[0] == "bind p a" && commands[1].contains("free ports"),
        "{commands:?}"
    );
}

#[test]
fn every_index_follows_an_updated_pod_and_its_node_ends_exactly_empty() {
    let (mut rig, averse) = (Rig::new(), |name, app| {
        pod(name, "0").spec(pod_rule("podAntiAffinity", app, HOSTNAME))
    });
    rig.apply([
        node("a", 4),
        pod("p", "1").on("a").label("app", "old"),
        pod("p", "3").on("a").label("app", "new"),
    ]);
    let commands = rig.apply([averse("q", "old"), averse("r", "new")]).run();
    assert!(
        commands[0] == "bind q a" && commands[1].starts_with("reject r") && rig.cpu_on("a") == 3000,
        "{commands:?}"
    );
    assert_eq!(rig.delete(pod("p", "1")).run(), ["bind r a"]);
    assert_eq!(rig.cpu_on("a"), 0);
}
