//! A nomination ends as soon as its node will no longer do, and not before.

use std::time::Duration;

use berth_tests::guests::probe;
use berth_tests::objects::{Extend, node, object, pod};
use serde_json::{Value, json};

use crate::rig::{Files, Rig};

fn ranked(name: &str, priority: i32) -> Value {
    pod(name, "1").spec(json!({"priority": priority}))
}

fn preemptions(commands: Vec<String>) -> Vec<String> {
    commands
        .into_iter()
        .filter(|it| it.starts_with("preempt"))
        .collect()
}

/// `p` is nominated to `a`, whose victim is slow to go. It could preempt on `b` as well.
fn nominated() -> Rig {
    let mut rig = Rig::new();
    let nodes = ["a", "b"].map(|name| node(name, 1).label("pool", "web"));
    let p = ranked("p", 5).spec(json!({"nodeSelector": {"pool": "web"}}));
    rig.apply(nodes)
        .apply([ranked("x", 1).on("a"), ranked("y", 2).on("b"), p]);
    assert_eq!(preemptions(rig.run()), ["preempt x on a for p"]);
    assert_eq!(preemptions(rig.run_for(Duration::from_secs(20))), [""; 0]);
    rig
}

#[test]
fn a_pod_preempts_elsewhere_as_soon_as_its_node_is_spoilt() {
    let a = || node("a", 1).label("pool", "web");
    for change in [
        a().spec(json!({"taints": [{"key": "repair", "effect": "NoSchedule"}]})),
        a().spec(json!({"unschedulable": true})),
        a().label("pool", "other"),
        node("a", 0).label("pool", "web"),
        ranked("higher", 9).on("a"),
    ] {
        let commands = nominated().apply([change.clone()]).run();
        assert_eq!(preemptions(commands), ["preempt y on b for p"], "{change}");
    }
    assert_eq!(
        preemptions(nominated().delete(a()).run()),
        ["preempt y on b for p"]
    );
}

#[test]
fn a_change_that_leaves_the_node_fit_costs_no_second_victim() {
    let mut rig = nominated();
    rig.apply([
        node("a", 1).label("pool", "web").label("rack", "7"),
        pod("small", "0").on("a"),
    ]);
    assert_eq!(preemptions(rig.run_for(Duration::from_secs(600))), [""; 0]);
}

#[test]
fn a_victim_that_cannot_be_deleted_is_not_chosen_again_while_there_is_another() {
    let mut rig = Rig::new();
    rig.apply([
        node("a", 1),
        node("b", 1),
        ranked("x", 1).on("a"),
        ranked("y", 2).on("b"),
        ranked("p", 5),
    ]);
    for expected in [
        "preempt x on a for p",
        "preempt y on b for p",
        "preempt x on a for p",
    ] {
        assert_eq!(
            preemptions(rig.run_for(Duration::from_secs(11))),
            [expected]
        );
        let preemption = rig.preemptions.pop().unwrap();
        rig.send(berth_pipeline::Event::PreemptionFailed(
            preemption,
            "denied".into(),
        ));
    }
}

#[test]
fn a_pod_that_reserve_refuses_preempts_once_no_node_is_feasible() {
    let config = "{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: P, config: {refuses: [a], reads: ['pod:spec']}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    rig.apply([
        node("a", 1),
        node("b", 1),
        ranked("y", 2).on("b"),
        ranked("p", 5),
    ]);
    assert_eq!(preemptions(rig.run_for(Duration::from_secs(20))), [""; 0]);
    rig.apply([node("a", 1).spec(json!({"unschedulable": true}))]);
    assert_eq!(preemptions(rig.run()), ["preempt y on b for p"]);
}

fn attachment(volume: &str, node: &str) -> Value {
    let spec = json!({"nodeName": node, "source": {"persistentVolumeName": volume}});
    object(
        "storage.k8s.io/v1/VolumeAttachment",
        volume,
        json!({"spec": spec}),
    )
}

/// `p` has evicted `x` from `a` for its volume slot, and the attachment is still there.
fn awaiting_detachment() -> Rig {
    let mut rig = Rig::new();
    for name in ["x", "y", "p"] {
        let bound = json!({"metadata": {"namespace": "default"}, "spec": {"volumeName": name}});
        rig.apply([
            object("v1/PersistentVolumeClaim", name, bound)
                .annotation("pv.kubernetes.io/bind-completed", "yes"),
            object(
                "v1/PersistentVolume",
                name,
                json!({"spec": {"csi": {"driver": "disk", "volumeHandle": name}}}),
            ),
        ]);
    }
    for (name, user, priority) in [("a", "x", 1), ("b", "y", 2)] {
        let one_slot =
            json!({"spec": {"drivers": [{"name": "disk", "allocatable": {"count": 1}}]}});
        rig.apply([
            node(name, 9),
            object("storage.k8s.io/v1/CSINode", name, one_slot),
            attachment(user, name),
        ]);
        rig.apply([
            ranked(user, priority).mounting(user).on(name),
            ranked(&format!("beside-{user}"), 0).on(name),
        ]);
    }
    assert_eq!(
        preemptions(rig.apply([ranked("p", 5).mounting("p")]).run()),
        ["preempt x on a for p"]
    );

    let commands = rig.delete(ranked("x", 1)).run_for(Duration::from_secs(60));
    assert!(
        commands.len() == 1
            && commands[0].ends_with("room that is still being freed on the nominated node."),
        "{commands:?}"
    );
    rig
}

#[test]
fn a_volume_slot_is_won_by_preemption_and_waited_for_but_not_for_ever() {
    let mut rig = awaiting_detachment();
    assert_eq!(rig.delete(attachment("x", "a")).run(), ["bind p a"]);

    // With nobody left to evict, the slot is still kept from a pod that comes later.
    let mut rig = awaiting_detachment();
    rig.relist_pods([ranked("p", 5).mounting("p")]).run();
    rig.apply([ranked("x", 1).mounting("x")]).run();
    assert!(
        rig.delete(attachment("x", "a"))
            .run()
            .contains(&"bind p a".into())
    );

    let commands = awaiting_detachment().run_for(Duration::from_secs(75));
    assert_eq!(preemptions(commands), ["preempt y on b for p"]);
}
