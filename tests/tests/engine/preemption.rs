use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Pod;
use berth_pipeline::{Engine, Event, Preemption};
use berth_tests::guests::probe;
use berth_tests::objects::{Extend, node, object, pod};
use serde_json::{Value, json};

use crate::rig::{Files, Rig};

fn ranked(name: &str, cpu: &str, priority: i32) -> Value {
    pod(name, cpu).spec(json!({"priority": priority}))
}

#[test]
fn a_disruption_budget_outweighs_a_lower_priority() {
    let budget = object(
        "policy/v1/PodDisruptionBudget",
        "db",
        json!({"metadata": {"namespace": "default"}, "spec": {"selector": {"matchLabels": {"app": "db"}}}}),
    );
    for (allowed, expected) in [(1, "preempt db on a for p"), (0, "preempt web on b for p")] {
        let mut rig = Rig::new();
        rig.apply([
            node("a", 1),
            node("b", 1),
            ranked("db", "1", 1).label("app", "db").on("a"),
            ranked("web", "1", 2).on("b"),
        ]);
        rig.apply([
            budget
                .clone()
                .with(json!({"status": {"disruptionsAllowed": allowed}})),
            ranked("p", "1", 9),
        ]);
        assert_eq!(rig.run()[0], expected);
    }
}

#[test]
fn a_users_filter_rules_out_nodes_for_preemption_too() {
    let config = "{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: P, config: {only: b}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    rig.apply([
        node("a", 1),
        node("b", 1),
        ranked("least", "1", 1).on("a"),
        ranked("more", "1", 2).on("b"),
    ]);
    assert_eq!(
        rig.apply([ranked("p", "1", 9)]).run()[0],
        "preempt more on b for p"
    );
}

/// `p` has been nominated to `a`, where `x` and `y` must go.
fn nominated() -> Rig {
    let mut rig = Rig::new();
    rig.apply([
        node("a", 2),
        ranked("x", "1", 1).on("a"),
        ranked("y", "1", 1).on("a"),
        ranked("p", "2", 5),
    ]);
    assert_eq!(
        rig.run(),
        [
            "preempt x,y on a for p",
            "reject p: 0/1 nodes are available: 1 Insufficient cpu."
        ]
    );
    rig
}

#[test]
fn freed_room_is_kept_for_the_nominee_and_victims_are_chosen_once() {
    let mut rig = nominated();
    let commands = rig
        .delete(pod("x", "1"))
        .apply([ranked("small", "1", 1)])
        .run_for(Duration::from_secs(20));
    assert!(
        commands.iter().all(|command| command.starts_with("reject")),
        "{commands:?}"
    );
    assert_eq!(rig.delete(pod("y", "1")).run(), ["bind p a"]);
}

#[test]
fn room_that_was_kept_for_a_deleted_nominee_goes_to_others() {
    let mut rig = nominated();
    rig.delete(pod("x", "1"))
        .apply([ranked("small", "1", 1)])
        .run();
    assert_eq!(rig.delete(pod("p", "2")).run(), ["bind small a"]);
}

#[test]
fn a_more_important_pod_takes_over_a_nomination() {
    let commands = nominated().apply([ranked("q", "2", 9)]).run();
    assert_eq!(commands[..2], ["clear p", "preempt x,y on a for q"]);
}

#[test]
fn a_failed_preemption_is_tried_again_after_a_backoff() {
    let mut rig = nominated();
    let parse = |pod: Value| Arc::new(Pod::parse(&pod.to_string()).unwrap());
    let victims = vec![parse(pod("x", "1")), parse(pod("y", "1"))];
    rig.send(Event::PreemptionFailed(
        Preemption {
            pod: parse(pod("p", "2")),
            node: "a".into(),
            victims,
        },
        "denied".into(),
    ));
    assert_eq!(rig.run(), ["fail p: denied"]);
    assert_eq!(
        rig.run_for(Duration::from_secs(1))[0],
        "preempt x,y on a for p"
    );
}

#[test]
fn a_pod_preempts_once_an_equal_has_left_enough_to_take() {
    let mut rig = Rig::new();
    rig.apply([
        node("a", 2),
        ranked("equal", "1", 5).on("a"),
        ranked("low", "1", 1).on("a"),
        ranked("p", "2", 5),
    ]);
    assert!(rig.run()[0].ends_with("preemption: 0/1 nodes are available: 1 Insufficient cpu."));
    assert_eq!(
        rig.delete(pod("equal", "1")).run()[0],
        "preempt low on a for p"
    );
}

#[test]
fn a_victim_that_only_waits_for_its_binding_gives_its_room_back_at_once() {
    let config = "{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: P,
        config: {usesLedger: true, reads: ['objects:v1/ConfigMap']}, access: {write: [v1/ConfigMap]}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    let ledger = object(
        "v1/ConfigMap",
        "ledger",
        json!({"metadata": {"namespace": "default"}}),
    );
    rig.apply([node("a", 1), ledger, ranked("low", "1", 1)])
        .run();
    let commands = rig.apply([ranked("p", "1", 9)]).run();
    assert_eq!(
        commands[..2],
        ["fail low: preempted by default/p", "preempt  on a for p"]
    );
    assert!(
        rig.engine.core().cluster().placement("default/p").is_some(),
        "{commands:?}"
    );
}

#[test]
fn another_schedulers_nomination_holds_room_only_while_it_stands() {
    let foreign = || pod("foreign", "1").spec(json!({"schedulerName": "other"}));
    let mut rig = Rig::new();
    rig.apply([
        node("a", 1),
        foreign(),
        foreign().with(json!({"status": {"nominatedNodeName": "a"}})),
    ]);
    assert_eq!(
        rig.apply([pod("p", "1")]).run(),
        ["reject p: 0/1 nodes are available: 1 Insufficient cpu."]
    );
    assert_eq!(rig.apply([foreign()]).run(), ["bind p a"]);
}

#[test]
fn a_fruitless_search_for_victims_is_not_repeated_at_every_change() {
    let config = "{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: P, config: {only: none}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    for name in (0..20).map(|number| format!("n{number}")) {
        rig.apply([node(&name, 4), ranked(&name, "1", 1).on(&name)]);
    }
    rig.apply([ranked("p", "1", 9)]).run_for(Duration::ZERO);
    let calls = |rig: &Rig| rig.engine.core().cluster().work.calls;
    let causes_calls = |rig: &mut Rig, version: u32| {
        let before = calls(rig);
        let other = ranked("other", "0", 9).label("version", &version.to_string());
        rig.apply([other.on("n0")]).run_for(Duration::ZERO);
        calls(rig) > before
    };
    // A quiet scheduler has saved enough for some thousand searches of this size.
    assert!((0..50_000).any(|version| !causes_calls(&mut rig, version)));
    assert!((0..8).all(|version| !causes_calls(&mut rig, version)));

    let before = calls(&rig);
    rig.run_for(Duration::from_secs(1));
    assert!(calls(&rig) > before, "the changes are not forgotten");
}

#[test]
fn a_standby_follows_the_leaders_nominations_and_honours_them_when_it_takes_over() {
    let mut rig = Rig::new();
    let leaving = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"},
        "status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}});
    rig.apply([
        node("a", 1),
        node("b", 1),
        ranked("x", "1", 1).on("a").with(leaving),
        ranked("y", "1", 0).on("b"),
    ]);
    rig.apply([
        ranked("p", "1", 9),
        ranked("p", "1", 9).with(json!({"status": {"nominatedNodeName": "a"}})),
    ]);
    let commands = rig.run();
    assert!(
        commands.len() == 1 && commands[0].contains("terminating pod on the nominated node"),
        "{commands:?}"
    );
}

#[test]
fn a_shared_search_follows_a_change_to_a_budget() {
    let budget = |app: &str, allowed: u32| {
        let rest = json!({"metadata": {"namespace": "default"}, "spec": {"selector": {"matchLabels": {"app": app}}}, "status": {"disruptionsAllowed": allowed}});
        object("policy/v1/PodDisruptionBudget", app, rest)
    };
    let mut rig = Rig::new();
    for (name, priority) in [("a", 1), ("b", 2), ("c", 3)] {
        rig.apply([
            node(name, 1),
            ranked(name, "1", priority).label("app", name).on(name),
            budget(name, 1),
        ]);
    }
    assert_eq!(
        rig.apply([ranked("p", "1", 9)]).run()[0],
        "preempt a on a for p"
    );
    assert_eq!(
        rig.apply([budget("b", 0), ranked("q", "1", 9)]).run()[0],
        "preempt c on c for q"
    );
}

#[test]
fn a_pod_and_its_replacement_never_count_together_during_a_list() {
    let [stays, old, new] = ["stays", "old", "new"].map(|name| ranked(name, "1", 1).on("a"));
    let mut rig = Rig::new();
    rig.apply([node("a", 3), stays.clone(), old]);
    let pods = [stays, new]
        .map(|pod| Pod::parse(&pod.to_string()).unwrap())
        .into();
    rig.send(Event::PodPage {
        pods,
        is_first: true,
    });
    assert_eq!(rig.apply([ranked("p", "1", 9)]).run(), ["bind p a"]);

    let pods = vec![Pod::parse(&ranked("p", "1", 9).to_string()).unwrap()];
    rig.send(Event::PodPage {
        pods,
        is_first: false,
    });
    rig.send(Event::PodsListed);
    assert_eq!(rig.cpu_on("a"), 3000);
    assert!(
        rig.engine
            .core()
            .cluster()
            .placement("default/old")
            .is_none()
    );
    assert!(
        rig.engine
            .core()
            .cluster()
            .placement("default/new")
            .is_some()
    );
}
