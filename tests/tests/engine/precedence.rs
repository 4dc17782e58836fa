//! Freed room goes to the waiting pod of the highest priority, however waking is paced.

use std::time::Duration;

use berth_tests::objects::{Extend, node, pod};
use serde_json::{Value, json};

use crate::rig::Rig;

fn patient(name: &str, cpu: &str) -> Value {
    pod(name, cpu).spec(json!({"priority": 100, "preemptionPolicy": "Never"}))
}

fn bindings(commands: Vec<String>) -> Vec<String> {
    commands
        .into_iter()
        .filter(|it| it.starts_with("bind"))
        .collect()
}

#[test]
fn a_newcomer_does_not_take_freed_room_between_rounds_of_waking() {
    let [holder, crumb] = [pod("holder", "3").on("a"), pod("crumb", "1").on("a")];
    let mut rig = Rig::new();
    rig.apply([node("a", 4), holder.clone(), crumb.clone()]);
    let too_large = |number| patient(&format!("large-{number}"), &format!("{}m", 5000 + number));
    rig.apply((0..2500).map(too_large))
        .apply([patient("waiting", "4")]);
    rig.run_for(Duration::from_secs(20));

    // These rounds are costly, and use up the budget.
    for _ in 0..20 {
        assert!(bindings(rig.delete(crumb.clone()).run_for(Duration::ZERO)).is_empty());
        rig.apply([crumb.clone()]);
    }
    rig.delete(crumb);
    rig.delete(holder).apply([pod("newcomer", "4")]);
    assert!(rig.engine.next_deadline().unwrap() > rig.now);
    assert_eq!(bindings(rig.run_for(Duration::ZERO)), ["bind waiting a"]);
}

#[test]
fn a_newcomer_does_not_take_freed_room_from_a_pod_that_is_backing_off() {
    let holder = pod("holder", "4").on("a");
    let mut rig = Rig::new();
    rig.apply([node("a", 4), holder.clone(), patient("waiting", "4")])
        .run();
    rig.delete(holder).apply([pod("newcomer", "4")]);
    assert_eq!(bindings(rig.run()), ["bind waiting a"]);
}

#[test]
fn a_newcomer_takes_at_once_the_room_that_no_waiting_pod_can_use() {
    let holder = pod("holder", "4").on("a");
    let mut rig = Rig::new();
    rig.apply([node("a", 4), holder.clone(), patient("waiting", "5")])
        .run();
    rig.delete(holder).apply([pod("newcomer", "4")]);
    assert_eq!(bindings(rig.run_for(Duration::ZERO)), ["bind newcomer a"]);
    assert_eq!(rig.bindings["newcomer"].attempts, 1);
}

#[test]
fn a_waiting_pod_keeps_its_precedence_when_it_is_updated() {
    let holder = pod("holder", "4").on("a");
    let mut rig = Rig::new();
    rig.apply([node("a", 4), holder.clone(), patient("waiting", "4")])
        .run();
    rig.apply([patient("waiting", "4").label("new", "label")]);
    rig.delete(holder).apply([pod("newcomer", "4")]);
    assert_eq!(bindings(rig.run()), ["bind waiting a"]);
}
