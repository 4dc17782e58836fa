//! What the API server and the controllers of volumes make of the input.

use berth_tests::objects::{Extend, ZONE, node, object, pod};
use serde_json::{Value, json};

use super::{quota, replica, simulate, workload};
use crate::support::placements;

fn default_class(name: &str, created: &str, mode: &str) -> Value {
    let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let metadata = json!({"annotations": annotations, "creationTimestamp": created});
    let rest =
        json!({"metadata": metadata, "provisioner": "disk.example.com", "volumeBindingMode": mode});
    object("storage.k8s.io/v1/StorageClass", name, rest)
}

fn classes() -> [Value; 2] {
    [
        default_class("current", "2026-06-01T00:00:00Z", "WaitForFirstConsumer"),
        default_class("legacy", "2020-01-01T00:00:00Z", "Immediate"),
    ]
}

fn claim() -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"metadata": {"name": "data"}, "spec": spec})
}

#[test]
fn copies_of_a_pod_with_one_uid_each_take_room() {
    let copy = |name| pod(name, "1").with(json!({"metadata": {"uid": "same"}}));
    let outcome = simulate([node("a", 2), copy("p"), copy("q"), copy("r")], &[]);
    assert_eq!(
        placements(&outcome),
        [
            "default/p a",
            "default/q a",
            "default/r: 0/1 nodes are available: 1 Insufficient cpu."
        ]
    );
}

#[test]
fn a_claim_gets_the_newest_default_class() {
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let pod = pod("p", "1").spec(json!({"volumes": [volume]}));
    let claim = object("v1/PersistentVolumeClaim", "data", claim());
    let outcome = simulate([node("a", 4), pod, claim].into_iter().chain(classes()), &[]);
    assert_eq!(placements(&outcome), ["default/p a"]);
}

/// The messages of the pods that are not placed, without their common start.
fn refusals(objects: impl IntoIterator<Item = Value>) -> Vec<String> {
    let lines = placements(&simulate(objects.into_iter().chain([node("a", 64)]), &[]));
    let causes = lines
        .iter()
        .filter_map(|it| it.split_once(": the API server refuses it: "));
    causes.map(|(_, cause)| cause.into()).collect()
}

fn sized(name: &str, resources: Value) -> Value {
    pod(name, "1").spec(json!({"containers": [{"resources": resources}]}))
}

#[test]
fn a_quota_refuses_what_it_has_no_room_for_and_counts_only_its_scope() {
    let three = workload("apps/v1/Deployment", "1", json!({"replicas": 3}));
    assert_eq!(
        refusals([
            quota(json!({"requests.cpu": "2500m"})),
            pod("p", "1").on("a"),
            three.clone()
        ]),
        ["exceeded quota: q, requested: requests.cpu=1, used: requests.cpu=2, limited: requests.cpu=2500m";
            2]
    );
    assert_eq!(
        refusals([quota(json!({"limits.memory": "1Gi"})), pod("p", "1")]),
        ["failed quota: q: must specify limits.memory for: main"]
    );
    let gpus = sized("p", json!({"limits": {"a.b/gpu": 2}}));
    assert_eq!(
        refusals([quota(json!({"requests.a.b/gpu": 1})), gpus]).len(),
        1
    );
    // The input may lack some of the pods that a stored quota has counted.
    let in_use = quota(json!({"pods": 5})).with(json!({"status": {"used": {"pods": "4"}}}));
    assert_eq!(refusals([in_use, three.clone()]).len(), 2);
    for (scope, refused) in [
        ("BestEffort", 0),
        ("NotBestEffort", 2),
        ("Terminating", 0),
        ("PriorityClass", 0),
    ] {
        let scoped = quota(json!({"pods": 1})).spec(json!({"scopes": [scope]}));
        assert_eq!(refusals([scoped, three.clone()]).len(), refused, "{scope}");
    }
}

#[test]
fn a_rollout_goes_on_as_its_old_pods_free_quota() {
    let upgrade = |unavailable| {
        let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": unavailable}});
        let web = workload(
            "apps/v1/Deployment",
            "2",
            json!({"replicas": 2, "strategy": strategy}),
        );
        let input = [
            node("a", 9),
            quota(json!({"pods": 2})),
            replica(0, "a"),
            replica(1, "a"),
            web,
        ];
        let stats = &simulate(input, &[]).json()["stats"];
        json!([stats["placed"], stats["unschedulable"]])
    };
    assert_eq!([upgrade(0), upgrade(1)], [json!([0, 1]), json!([2, 0])]);
}

#[test]
fn a_limit_range_refuses_what_is_outside_it() {
    let range = |limit| object("v1/LimitRange", "l", json!({"spec": {"limits": [limit]}}));
    let two = json!({"limits": {"cpu": 2}});
    for (limit, resources, expected) in [
        (
            json!({"type": "Container", "min": {"cpu": 2}}),
            json!({}),
            "minimum cpu usage per Container is 2, but request is 1",
        ),
        (
            json!({"type": "Pod", "max": {"cpu": 1}}),
            two.clone(),
            "maximum cpu usage per Pod is 1, but limit is 2",
        ),
        (
            json!({"type": "Pod", "max": {"cpu": 1}}),
            json!({}),
            "No limit is specified",
        ),
        (
            json!({"type": "Container", "maxLimitRequestRatio": {"cpu": 1.5}}),
            two,
            "provided ratio is 2.0",
        ),
        (
            json!({"type": "Container", "default": {"cpu": "500m"}}),
            json!({}),
            "less than or equal to cpu limit of 500m",
        ),
    ] {
        let refused = refusals([range(limit), sized("p", resources)]);
        assert!(
            refused.len() == 1 && refused[0].contains(expected),
            "{expected}: {refused:?}"
        );
    }
}

#[test]
fn a_claim_that_does_not_wait_takes_the_smallest_volume_that_suits_it() {
    let volume = |zone: &str, size| {
        let terms =
            json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]);
        object("v1/PersistentVolume", zone, json!({})).spec(json!({"capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"], "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}))
    };
    let nodes = ["x", "y", "z"].map(|zone| node(zone, 1).label(ZONE, zone));
    let volumes = [volume("x", "9Gi"), volume("y", "2Gi"), volume("z", "1Mi")];
    let user = [
        object("v1/PersistentVolumeClaim", "data", claim()),
        pod("p", "1").mounting("data"),
    ];
    assert_eq!(
        placements(&simulate([&nodes[..], &volumes, &user].concat(), &[])),
        ["default/p y"]
    );
}

#[test]
fn a_charts_claim_leaves_the_stored_one_bound() {
    let written = object("v1/PersistentVolumeClaim", "data", claim());
    let stored = written
        .clone()
        .annotation("pv.kubernetes.io/bind-completed", "yes");
    let stored =
        stored.with(json!({"metadata": {"resourceVersion": "3"}, "spec": {"volumeName": "v"}}));
    let volume = object(
        "v1/PersistentVolume",
        "v",
        json!({"status": {"phase": "Bound"}}),
    );
    let outcome = simulate(
        [
            node("a", 1),
            volume,
            stored,
            written,
            pod("p", "1").mounting("data"),
        ],
        &[],
    );
    assert_eq!(
        (placements(&outcome), &*outcome.stderr),
        (vec!["default/p a".into()], "")
    );
}
