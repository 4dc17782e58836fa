//! Counts the engine's work, so that a cost which grows too fast fails without any timing.

use std::time::Duration;

use berth_cluster::Work;
use berth_pipeline::Engine;
use berth_tests::cases::{self, Case};
use berth_tests::objects::{Extend, name_of, pod};
use serde_json::{Value, json};

use crate::rig::Rig;

const SMALL: usize = 20;
const LARGE: usize = 10 * SMALL;

fn rig_with(case: &Case, nodes: usize) -> Rig {
    let mut rig = Rig::new();
    rig.apply((case.cluster)(nodes)).run();
    rig
}

fn work_of(rig: &mut Rig, action: impl FnOnce(&mut Rig)) -> Work {
    let before = rig.engine.core().cluster().work;
    action(rig);
    rig.engine.core().cluster().work - before
}

/// The work for a case's first pod, which builds the indexes, and for its second.
fn first_and_second(case: &Case, nodes: usize, command: &str) -> [Work; 2] {
    let mut rig = rig_with(case, nodes);
    [0, 1].map(|number| {
        work_of(&mut rig, |rig| {
            let commands = rig.apply((case.arrival)(number)).run();
            assert!(
                commands.iter().any(|it| it.starts_with(command)),
                "{}: {commands:?}",
                case.name
            );
        })
    })
}

#[test]
fn no_case_costs_more_than_its_cluster_grows() {
    let cases = [
        (cases::PREEMPT_SPREAD, "preempt"),
        (cases::BUDGETS, "preempt"),
        (cases::ZONAL, "reject"),
        (cases::CSI, "write"),
        (cases::LOCAL, "write"),
        (cases::CAPACITY, "write"),
        (cases::SERVICES, "bind"),
    ];
    for (case, command) in cases {
        let [[small, _], [large, _]] =
            [SMALL, LARGE].map(|nodes| first_and_second(&case, nodes, command));
        assert!(
            large.cost() <= small.cost() * 11,
            "{}: {small:?} became {large:?}",
            case.name
        );
    }
}

#[test]
fn once_the_indexes_are_built_a_pod_visits_no_more_objects_on_a_larger_cluster() {
    for (case, command) in [
        (cases::CSI, "write"),
        (cases::LOCAL, "write"),
        (cases::CAPACITY, "write"),
        (cases::SERVICES, "bind"),
    ] {
        let [[_, small], [_, large]] =
            [SMALL, LARGE].map(|nodes| first_and_second(&case, nodes, command));
        assert_eq!(
            large.objects_visited, small.objects_visited,
            "{}",
            case.name
        );
        assert!(
            large.bytes_read < 100 * LARGE as u64 + 10_000,
            "{}: {large:?}",
            case.name
        );
    }
}

#[test]
fn pods_that_are_alike_share_a_search_for_victims() {
    for (case, command) in [(cases::BUDGETS, "preempt"), (cases::ZONAL, "reject")] {
        let [first, second] = first_and_second(&case, LARGE, command);
        assert!(
            first.pods_moved >= 60 * LARGE as u64,
            "{}: {first:?}",
            case.name
        );
        assert!(
            second.pods_moved < first.pods_moved / 50,
            "{}: {second:?}",
            case.name
        );
    }
}

#[test]
fn a_node_of_thirty_pods_takes_few_checks_to_find_two_victims() {
    let [first, _] = first_and_second(&cases::PREEMPT, SMALL, "preempt");
    assert!(first.passes <= 10 * SMALL as u64, "{first:?}");
}

/// Pods come and go and nodes report in, for ten seconds. Each pod must be bound at once.
fn churn(rig: &mut Rig, nodes: &[Value]) {
    for number in 0..50 {
        let name = format!("ordinary-{number}");
        let beat = json!({"status": {"conditions": [{"type": "Ready", "message": name}]}});
        rig.apply([
            nodes[number % nodes.len()].clone().with(beat),
            pod(&name, "100m"),
        ]);
        let commands = rig.run_for(Duration::ZERO);
        assert!(
            commands
                .iter()
                .any(|it| it.starts_with(&format!("bind {name} "))),
            "{commands:?}"
        );
        let bound = rig.confirm(&name);
        rig.run();
        rig.delete(bound).run();
    }
}

fn nodes_of(case: &Case) -> Vec<Value> {
    (case.cluster)(LARGE)
        .filter(|it| it["kind"] == "Node")
        .collect()
}

#[test]
fn ordinary_pods_make_stuck_ones_search_only_the_nodes_that_they_touch() {
    let mut rig = rig_with(&cases::ZONAL, LARGE);
    rig.apply(cases::ZONAL.arrivals(50))
        .run_for(Duration::from_secs(20));
    let nodes = nodes_of(&cases::ZONAL);
    let work = work_of(&mut rig, |rig| churn(rig, &nodes));
    // Each of the 150 events changes one node, whose 30 pods are taken off and put back once.
    assert!(work.pods_moved <= 150 * 64, "{work:?}");
}

#[test]
fn searches_that_cannot_be_shared_keep_to_their_budget() {
    let mut rig = rig_with(&cases::ZONAL, LARGE);
    let unlike = |(number, pod): (usize, Value)| pod.label("replica", &number.to_string());
    rig.apply(cases::ZONAL.arrivals(40).enumerate().map(unlike))
        .run();
    let twin = (cases::ZONAL.cluster)(3)
        .find(|it| name_of(it) == "first-0")
        .unwrap();
    let twin = twin.with(json!({"metadata": {"name": "twin"}}));

    // Each time, every stuck pod has reason to search every node again.
    let work = work_of(&mut rig, |rig| {
        for _ in 0..50 {
            rig.apply([twin.clone()]).run();
            rig.delete(twin.clone()).run();
        }
    });
    assert!(work.pods_moved > 60 * LARGE as u64, "{work:?}");
    assert!(work.cost() < Duration::from_secs(10) / 8, "{work:?}");
}
