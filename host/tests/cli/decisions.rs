//! What `simulate` and `explain` print.

use berth_tests::objects::{Extend, HOSTNAME, list, node, object, pod, pod_rule};
use serde_json::{Value, json};

use crate::support::{Folder, Outcome, checkout, placements};

pub fn run(args: &[&str], objects: impl IntoIterator<Item = Value>) -> Outcome {
    Folder::new().berth_with_stdin(&[args, &["-f", "-"]].concat(), list(objects))
}

#[test]
fn explain_judges_each_pod_alone() {
    let asking = |name| {
        pod(name, "1500m")
            .spec(json!({"containers": [{"resources": {"requests": {"memory": "3G"}}}]}))
    };
    let objects = || {
        [
            node("a", 4),
            node("b", 1),
            asking("p"),
            asking("q"),
            pod("big", "5"),
        ]
    };
    let explained = run(&["explain", "-o", "json"], objects()).json();
    let scores = json!({"TaintToleration": 100.0, "NodeResourcesFit": 62.5, "NodeResourcesBalancedAllocation": 100.0, "ImageLocality": 0.0});
    let nodes = json!([
        {"name": "a", "feasible": true, "scores": scores, "total": 462.5},
        {"name": "b", "feasible": false, "rejectedBy": "NodeResourcesFit", "reasons": ["Insufficient cpu"]}]);
    assert_eq!(
        explained[0],
        json!({"pod": "default/p", "node": "a", "nodes": nodes})
    );
    assert_eq!(explained[1]["nodes"], nodes);
    assert_eq!(
        (&explained[2]["node"], &explained[2]["message"]),
        (
            &Value::Null,
            &json!("0/2 nodes are available: 2 Insufficient cpu.")
        )
    );

    let table = run(&["explain"], objects());
    assert!(
        ["default/p goes to a.", "462.5", "a, b", "Insufficient cpu"]
            .iter()
            .all(|text| table.success().contains(text))
    );
}

#[test]
fn the_classic_priorities_follow_their_formulas() {
    let asking = pod("p", "1500m")
        .spec(json!({"containers": [{"resources": {"requests": {"memory": "3G"}}}]}));
    let explained = run(
        &[
            "explain",
            "-o",
            "json",
            "--config",
            &checkout("config/classic.yaml"),
        ],
        [node("a", 4), asking],
    )
    .json();
    let scores = json!({"LeastRequestedPriority": 62.5, "BalancedResourceAllocation": 100.0, "DumbSpreadingPriority": 90.0, "ServiceSpreadingPriority": 100.0});
    assert_eq!(
        explained[0]["nodes"][0],
        json!({"name": "a", "feasible": true, "scores": scores, "total": 442.5})
    );
}

#[test]
fn a_seed_fixes_the_placements_with_or_without_the_cache() {
    let objects = || {
        (0..9).flat_map(|number| {
            [
                node(&format!("n{number}"), 4),
                pod(&format!("p{number}"), "1"),
            ]
        })
    };
    let [first, uncached, other] = [
        &["--seed=1"][..],
        &["--seed=1", "--no-result-cache"],
        &["--seed=2"],
    ]
    .map(|flags| run(&[&["simulate", "-o", "json"], flags].concat(), objects()));
    assert_eq!(placements(&first), placements(&uncached));
    assert_ne!(placements(&first), placements(&other));
    let stats = |outcome: &Outcome| outcome.json()["stats"].take();
    assert_eq!(
        (&stats(&first)["placed"], &stats(&uncached)["cacheHits"]),
        (&json!(9), &json!(0))
    );
    assert!(stats(&first)["cacheHits"].as_u64().unwrap() > 0);
}

#[test]
fn every_pending_pod_is_listed_once_in_the_order_first_decided() {
    let placed = placements(&run(
        &["simulate", "-o", "json"],
        [
            node("a", 4),
            pod("gated", "1").spec(json!({"schedulingGates": [{"name": "x"}]})),
            pod("follower", "1").spec(pod_rule("podAffinity", "db", HOSTNAME)),
            pod("db", "1")
                .label("app", "db")
                .spec(json!({"schedulerName": "another"})),
            pod("devices", "1")
                .spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]})),
        ],
    ));
    assert_eq!(
        placed,
        [
            "default/follower a",
            "default/db a",
            "default/devices: Scheduling is blocked by DynamicResources: could not find ResourceClaim \"default/c\"",
            "default/gated: Scheduling is blocked due to non-empty scheduling gates",
        ]
    );
}

#[test]
fn both_commands_show_the_victims() {
    let objects = || {
        [
            node("a", 1),
            pod("low", "1").on("a"),
            pod("p", "1").spec(json!({"priority": 1})),
        ]
    };
    let simulated = run(&["simulate", "-o", "json"], objects()).json();
    assert_eq!(
        simulated["placements"],
        json!([{"pod": "default/p", "node": "a", "victims": ["default/low"]}])
    );
    let explained = run(&["explain", "-o", "json"], objects()).json();
    assert_eq!(
        (&explained[0]["nominatedNode"], &explained[0]["victims"]),
        (&json!("a"), &json!(["default/low"]))
    );
    assert!(
        run(&["simulate"], objects())
            .success()
            .contains("preempts default/low")
    );
    assert!(
        run(&["explain"], objects())
            .success()
            .contains("It would preempt default/low on a.")
    );
}

#[test]
fn each_pod_goes_to_the_profile_of_its_scheduler_name() {
    let objects = [
        node("busy", 4),
        node("idle", 4),
        pod("x", "2").on("busy"),
        pod("spread", "1"),
        pod("packed", "1").spec(json!({"schedulerName": "berth-packed"})),
    ];
    let outcome = run(
        &[
            "simulate",
            "-o",
            "json",
            "--config",
            &checkout("config/kube-scheduler.yaml"),
        ],
        objects,
    );
    assert_eq!(
        placements(&outcome),
        ["default/spread idle", "default/packed busy"]
    );
}

#[test]
fn names_cannot_steer_the_terminal() {
    for command in ["simulate", "explain"] {
        let outcome = run(&[command], [node("a\u{1b}[2J", 1), pod("p\nforged", "1")]);
        assert!(
            !outcome.success().contains('\u{1b}') && !outcome.stdout.contains("\nforged"),
            "{}",
            outcome.stdout
        );
    }
}

#[test]
fn simulate_detaches_a_victims_volume_and_gives_the_slot_to_its_preemptor() {
    let one_slot = json!({"spec": {"drivers": [{"name": "disk", "allocatable": {"count": 1}}]}});
    let attached = json!({"spec": {"nodeName": "a", "source": {"persistentVolumeName": "low"}}});
    let mut objects = vec![
        node("a", 9),
        object("storage.k8s.io/v1/CSINode", "a", one_slot),
        object("storage.k8s.io/v1/VolumeAttachment", "low", attached),
        pod("low", "1").mounting("low").on("a"),
        pod("high", "1")
            .mounting("high")
            .spec(json!({"priority": 9})),
    ];
    for name in ["low", "high"] {
        let bound = json!({"metadata": {"namespace": "default"}, "spec": {"volumeName": name}});
        objects.push(
            object("v1/PersistentVolumeClaim", name, bound)
                .annotation("pv.kubernetes.io/bind-completed", "yes"),
        );
        objects.push(object(
            "v1/PersistentVolume",
            name,
            json!({"spec": {"csi": {"driver": "disk", "volumeHandle": name}}}),
        ));
    }
    let outcome = run(&["simulate", "-o", "json"], objects);
    assert_eq!(placements(&outcome), ["default/high a"]);
    assert_eq!(
        outcome.json()["placements"][0]["victims"],
        json!(["default/low"])
    );
}
