//! What controllers do beyond the cases that `live/controllers` compares with the real ones.

use berth_tests::objects::{Extend, HOSTNAME, node, object, pod};
use serde_json::{Value, json};

use super::{replica, simulate, template, workload};
use crate::support::placements;

const DEPLOYMENT: &str = "apps/v1/Deployment";

fn stored(object: Value) -> Value {
    object.with(json!({"metadata": {"resourceVersion": "7"}}))
}

#[test]
fn an_indexed_jobs_pods_have_their_index_as_a_label() {
    let second = json!({"matchLabels": {"batch.kubernetes.io/job-completion-index": "1"}});
    let terms = json!([{"topologyKey": HOSTNAME, "labelSelector": second}]);
    let affinity = json!({"podAffinity": {berth_tests::objects::REQUIRED: terms}});
    let job = workload(
        "batch/v1/Job",
        "1",
        json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2}),
    );
    let follower = pod("follower", "1").spec(json!({"affinity": affinity}));
    assert_eq!(
        placements(&simulate([node("a", 4), job, follower], &[])),
        ["default/web-0 a", "default/web-1 a", "default/follower a"]
    );
}

#[test]
fn a_job_under_way_runs_the_lowest_indexes_that_are_not_done() {
    let spec = json!({"completionMode": "Indexed", "completions": 8, "parallelism": 3});
    let job = workload("batch/v1/Job", "1", spec)
        .with(json!({"status": {"succeeded": 3, "completedIndexes": "0-1,3"}}));
    let running = pod("web-6-x", "1")
        .annotation("batch.kubernetes.io/job-completion-index", "6")
        .with(json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "web"}]}}));
    let outcome = simulate([node("a", 4), job, running.on("a")], &[]);
    assert_eq!(placements(&outcome), ["default/web-2 a", "default/web-4 a"]);
}

#[test]
fn a_stuck_rollout_is_named_with_how_far_it_got() {
    let web = workload(DEPLOYMENT, "2", json!({"replicas": 3}));
    let result = simulate(
        [
            node("a", 5),
            replica(0, "a"),
            replica(1, "a"),
            replica(2, "a"),
            web,
        ],
        &[],
    )
    .json();
    let message = "its rollout sticks with 1 of 3 new pods placed, and 2 old left";
    assert_eq!(
        result["stuck"],
        json!([{"workload": "default/deployment/web", "message": message}])
    );
    assert_eq!(result["deleted"], json!(["default/web-old-2"]));
}

#[test]
fn a_snapshots_pods_show_which_changes_start_a_rollout() {
    let set = object(
        "apps/v1/ReplicaSet",
        "web-old",
        json!({"spec": {"replicas": 0, "selector": {}}}),
    );
    let set =
        set.with(json!({"metadata": {"ownerReferences": [{"kind": "Deployment", "name": "web"}]}}));
    let running = replica(0, "a").spec(json!({"nodeSelector": {HOSTNAME: "a"}}));
    let snapshot = [node("a", 4), stored(set), stored(running)];
    assert_eq!(
        simulate(snapshot.clone(), &[]).json()["deleted"],
        Value::Null
    );

    let same = workload(
        DEPLOYMENT,
        "1000m",
        json!({"template": {"spec": {"nodeSelector": {HOSTNAME: "a"}}}}),
    );
    let with = |change: Value| same.clone().spec(json!({"template": change}));
    let in_container = |change: Value| with(json!({"spec": {"containers": [change]}}));
    for (web, new_pods, is_guess) in [
        (same.clone(), 0, false),
        (
            in_container(json!({"env": [{"name": "A", "value": "1"}]})),
            0,
            true,
        ),
        (in_container(json!({"image": "app:2"})), 1, false),
        (
            in_container(json!({"resources": {"requests": {"memory": "1Mi"}}})),
            1,
            false,
        ),
        (
            with(json!({"metadata": {"labels": {"tier": "front"}}})),
            1,
            false,
        ),
        (
            with(json!({"spec": {"tolerations": [{"operator": "Exists"}]}})),
            1,
            false,
        ),
        (workload(DEPLOYMENT, "1", json!({})), 1, false),
    ] {
        let outcome = simulate([&snapshot[..], std::slice::from_ref(&web)].concat(), &[]);
        assert_eq!(outcome.json()["stats"]["placed"], new_pods, "{web}");
        assert_eq!(
            outcome.stderr.contains("it counts as unchanged"),
            is_guess,
            "{web}"
        );
    }
}

#[test]
fn taking_something_out_of_a_template_is_a_change_and_leaving_out_a_default_is_none() {
    let new_pods = |old: Value, is_in_set: bool| {
        let mut objects = vec![node("a", 4), stored(replica(0, "a").spec(old.clone()))];
        if is_in_set {
            let set = workload(
                "apps/v1/ReplicaSet",
                "1",
                json!({"template": {"spec": old}}),
            );
            let owner = json!([{"kind": "Deployment", "name": "web"}]);
            objects.push(stored(set.with(
                json!({"metadata": {"name": "web-old", "ownerReferences": owner}}),
            )));
        }
        objects.push(workload(DEPLOYMENT, "1", json!({})));
        simulate(objects, &[]).json()["stats"]["placed"].clone()
    };
    let of_placement = [
        json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
        json!({"priorityClassName": "high", "priority": 9}),
        json!({"containers": [{"ports": [{"containerPort": 80, "hostPort": 80}]}]}),
    ];
    for old in of_placement {
        assert_eq!([new_pods(old.clone(), false), new_pods(old, true)], [1, 1]);
    }
    assert_eq!(
        new_pods(
            json!({"containers": [{"livenessProbe": {"tcpSocket": {"port": 80}}}]}),
            true
        ),
        1
    );
    assert_eq!(
        new_pods(
            json!({"dnsPolicy": "ClusterFirst", "securityContext": {}}),
            true
        ),
        0
    );
}

#[test]
fn a_rollout_that_waits_for_an_unready_pod_fails_the_check() {
    let unready = json!({"metadata": {"ownerReferences": [{"kind": "StatefulSet", "name": "web"}]},
        "status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let input = [
        node("a", 4),
        pod("web-0", "1").on("a").with(unready),
        workload("apps/v1/StatefulSet", "2", json!({})),
    ];
    let outcome = simulate(input, &["--fail-on=unschedulable"]);
    assert_eq!(
        (outcome.code, &*outcome.stderr),
        (Some(3), "error: --fail-on found stuck workloads: 1\n")
    );
}

#[test]
fn a_victim_is_replaced_if_its_workload_is_in_the_input() {
    let urgent = pod("urgent", "1").spec(json!({"priority": 9}));
    let cluster = [node("a", 1), replica(0, "a"), urgent];
    assert_eq!(
        placements(&simulate(cluster.clone(), &[])),
        ["default/urgent a"]
    );
    let of_snapshot = stored(object(
        "apps/v1/ReplicaSet",
        "web-old",
        json!({"spec": {"replicas": 0}}),
    ));
    for owner in [workload(DEPLOYMENT, "1", json!({})), of_snapshot] {
        let lines = placements(&simulate([&cluster[..], &[owner]].concat(), &[]));
        assert!(
            lines.len() == 2 && lines[1].contains("Insufficient cpu"),
            "{lines:?}"
        );
    }
}

#[test]
fn a_workload_makes_again_the_pods_of_a_node_that_is_gone() {
    let web = workload(DEPLOYMENT, "1", json!({"replicas": 2}));
    let outcome = simulate(
        [node("a", 4), replica(0, "a"), replica(1, "gone"), web],
        &[],
    );
    assert_eq!(placements(&outcome), ["default/web-0 a"]);
    assert!(outcome.stderr.contains("such as gone"));
}

#[test]
fn an_autoscaler_bounds_the_replicas_and_a_workload_without_a_number_keeps_its_own() {
    let target = json!({"minReplicas": 3, "scaleTargetRef": {"kind": "Deployment", "name": "web"}});
    let autoscaler = object(
        "autoscaling/v2/HorizontalPodAutoscaler",
        "web",
        json!({"spec": target}),
    );
    let cluster = [
        node("a", 4),
        replica(0, "a"),
        replica(1, "a"),
        workload(DEPLOYMENT, "1", json!({})),
    ];
    let result = simulate(cluster.clone(), &[]).json();
    assert_eq!(
        [&result["placements"], &result["deleted"]],
        [&json!([]), &Value::Null]
    );
    assert_eq!(
        placements(&simulate([&cluster[..], &[autoscaler]].concat(), &[])).len(),
        1
    );
}

#[test]
fn a_change_that_rolls_nothing_out_is_named() {
    let job =
        json!({"spec": {"suspend": true, "jobTemplate": {"spec": {"template": template("1")}}}});
    for (object, warning) in [
        (
            workload(DEPLOYMENT, "2", json!({"paused": true})),
            "keep their old template, since it is paused",
        ),
        (
            object("batch/v1/CronJob", "nightly", job),
            "it is suspended",
        ),
    ] {
        let outcome = simulate([node("a", 4), replica(0, "a"), object], &[]);
        assert_eq!(placements(&outcome), [""; 0]);
        assert!(outcome.stderr.contains(warning), "{}", outcome.stderr);
    }
}

#[test]
fn manifests_without_a_namespace_go_to_that_of_the_flag() {
    let web = object(
        DEPLOYMENT,
        "web",
        json!({"spec": {"template": template("1")}}),
    );
    assert_eq!(
        placements(&simulate([node("a", 1), web], &["-n", "shop"])),
        ["shop/web-0 a"]
    );
}
