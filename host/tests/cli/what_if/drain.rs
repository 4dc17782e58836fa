//! `simulate --drain`.

use berth_tests::objects::{Extend, ZONE, node, object, pod};
use serde_json::{Value, json};

use super::{berth, daemon, quota, replica, simulate, workload};
use crate::support::placements;

fn budget(name: &str, spec: Value) -> Value {
    let selector = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}});
    object("policy/v1/PodDisruptionBudget", name, selector).spec(spec)
}

#[test]
fn only_the_pods_of_the_named_nodes_move_and_they_go_before_pending_ones() {
    let cluster = [
        node("a1", 4).label(ZONE, "a"),
        node("a2", 4).label(ZONE, "a"),
        node("b", 3).label(ZONE, "b"),
        pod("waiting", "1").spec(json!({"nodeSelector": {ZONE: "b"}})),
        daemon("logs-1", "1", "a1"),
        replica(0, "a1"),
        replica(1, "a2"),
        replica(2, "b"),
    ];
    let by_zone = format!("--drain={ZONE}=a");
    for flags in [&[&*by_zone][..], &["--drain=a1", "--drain=a2"]] {
        let outcome = simulate(cluster.clone(), flags);
        let lines = placements(&outcome);
        assert_eq!(lines[..2], ["default/web-old-0 b", "default/web-old-1 b"]);
        assert!(
            lines.len() == 3 && lines[2].starts_with("default/waiting: 0/3"),
            "{lines:?}"
        );
        assert_eq!(
            outcome.json()["drain"],
            json!({"nodes": ["a1", "a2"], "budgets": [], "unmanaged": []})
        );
    }
    for target in ["a3", "pool=none", "a b"] {
        let outcome = simulate(cluster.clone(), &["--drain", target]);
        assert!(
            outcome
                .failure()
                .starts_with(&format!("error: --drain {target}: "))
        );
    }
}

#[test]
fn a_budget_blocks_only_if_replacements_cannot_make_up_for_its_evictions() {
    let verdicts = |spare_cpus: u32, budgets: &[Value]| {
        let cluster = [
            node("a", 2),
            node("b", 1 + spare_cpus),
            replica(0, "a"),
            replica(1, "a"),
            replica(2, "b"),
        ];
        let result = simulate([&cluster[..], budgets].concat(), &["--drain=a"]).json();
        let limits = result["drain"]["budgets"].as_array().unwrap().iter();
        Vec::from_iter(limits.map(|it| it["blocks"].as_bool().unwrap()))
    };
    let allowing = |count: u32| budget("web", json!({"maxUnavailable": count}));
    assert_eq!(verdicts(2, &[allowing(0)]), [true]);
    assert_eq!(verdicts(2, &[allowing(1)]), [false]);
    assert_eq!(verdicts(0, &[allowing(1)]), [true]);
    assert_eq!(verdicts(0, &[allowing(2)]), [false; 0]);
    assert_eq!(
        verdicts(2, &[budget("web", json!({"minAvailable": "90%"}))]),
        [true]
    );
    assert_eq!(
        verdicts(
            2,
            &[allowing(2).with(json!({"status": {"disruptionsAllowed": 0}}))]
        ),
        [true]
    );
    assert_eq!(
        verdicts(
            2,
            &[allowing(2), budget("second", json!({"minAvailable": 0}))]
        ),
        [true; 2]
    );
}

#[test]
fn a_replacement_goes_through_admission_and_its_workloads_template_of_today() {
    let range = object(
        "v1/LimitRange",
        "l",
        json!({"spec": {"limits": [{"type": "Container", "min": {"cpu": 2}}]}}),
    );
    let named =
        |kind, cpu, spec| workload(kind, cpu, spec).with(json!({"metadata": {"name": "web-old"}}));
    let stored = replica(0, "a").with(json!({"metadata": {"resourceVersion": "1"}}));
    for (object, expected) in [
        (quota(json!({"pods": 0})), "exceeded quota"),
        (range, "minimum cpu usage"),
        (
            named("apps/v1/ReplicaSet", "64", json!({})),
            "Insufficient cpu",
        ),
        (
            named(
                "apps/v1/ReplicaSet",
                "1",
                json!({"template": {"spec": {"nodeName": "a"}}}),
            ),
            "names the node a",
        ),
    ] {
        let result = simulate(
            [node("a", 4), node("b", 4), stored.clone(), object],
            &["--drain=a"],
        )
        .json();
        let stopped = &result["comparison"]["stoppedFitting"][0];
        assert!(
            stopped["message"]
                .as_str()
                .is_some_and(|it| it.contains(expected)),
            "{result}"
        );
    }

    let job = workload("batch/v1/Job", "1", json!({"backoffLimit": 0}));
    let worker = pod("web-x", "1")
        .label("app", "web")
        .with(json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "web"}]}}));
    let result = simulate(
        [node("a", 4), node("b", 4), job, worker.on("a")],
        &["--drain=a"],
    )
    .json();
    assert_eq!(result["drain"]["unmanaged"], json!(["default/web-x"]));
}

#[test]
fn a_drain_sees_what_a_chart_does_first() {
    let status = json!({"status": {"disruptionsAllowed": 1}});
    let cluster = [
        node("a", 4),
        node("b", 4),
        replica(0, "a"),
        replica(1, "b"),
        replica(2, "b"),
    ];
    let with = |objects: &[Value]| {
        berth("simulate", [&cluster[..], objects].concat(), &["--drain=a"]).stdout
    };
    let shrunk = with(&[
        budget("web", json!({"minAvailable": 2})).with(status),
        workload("apps/v1/Deployment", "1", json!({"replicas": 2})),
    ]);
    assert!(
        shrunk.contains("1 disruption budget would block it"),
        "{shrunk}"
    );
    let grown = with(&[workload(
        "apps/v1/Deployment",
        "64",
        json!({"replicas": 3, "strategy": {"type": "Recreate"}}),
    )]);
    assert!(
        grown.starts_with("Draining a: 3 new pods would be pending.")
            && grown.contains("Insufficient cpu"),
        "{grown}"
    );
}

#[test]
fn the_summary_and_the_exit_status_name_what_stands_in_the_way() {
    let cluster = [
        node("a", 9),
        node("b", 2),
        pod("bare", "1").on("a"),
        replica(0, "a"),
        replica(1, "a"),
        budget("web", json!({"minAvailable": 2})),
    ];
    let outcome = berth(
        "simulate",
        cluster,
        &[
            "--drain=a",
            "--fail-on=blocking-budget,unmanaged-pod,stopped-fitting",
        ],
    );
    assert_eq!(
        Vec::from_iter(outcome.stdout.lines().take(4)),
        [
            "Draining a: 1 pod would not fit, 1 disruption budget would block it, 1 pod would not come back.",
            "Pods that move: 2. Stop fitting: 1. Start fitting: 0. Unchanged: 0.",
            "The budget default/web blocks it: the drain needs 2 of its pods gone, and it allows 0.",
            "No controller would bring back default/bare.",
        ]
    );
    assert_eq!(
        (outcome.code, outcome.stderr.matches(": 1").count()),
        (Some(3), 3)
    );
}
