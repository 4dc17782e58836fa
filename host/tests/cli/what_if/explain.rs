//! What `explain` takes, and what it leaves unsaid.

use berth_tests::objects::{Extend, node, pod};
use serde_json::json;

use super::{berth, quota, workload};

#[test]
fn a_missing_claim_and_a_gate_are_each_said_once() {
    let gated =
        pod("gated", "1").spec(json!({"schedulingGates": [{"name": "example.com/budget"}]}));
    let cluster = [
        node("a", 4),
        node("b", 4),
        pod("db", "1").mounting("data"),
        gated,
    ];
    let outcome = berth("explain", cluster.clone(), &["-n=default", "db"]);
    assert_eq!(
        Vec::from_iter(outcome.success().lines().skip(1).take(2)),
        [
            "Whatever the node, create the claim data in the namespace default.",
            ""
        ]
    );
    assert_eq!(outcome.stdout.lines().count(), 4, "{}", outcome.stdout);
    assert!(outcome.stdout.contains("This is the default policy."));
    let outcome = berth("explain", cluster, &["-n=default", "gated"]);
    assert_eq!(outcome.success().matches("example.com/budget").count(), 1);
}

#[test]
fn one_replica_stands_for_its_like_and_no_row_is_about_a_filter_that_passes() {
    let web = workload("apps/v1/Deployment", "9", json!({"replicas": 3}));
    let cluster = [node("a", 4), web, pod("other", "1")];
    let outcome = berth("explain", cluster.clone(), &["-o=table", "deploy/web"]);
    let text = outcome.success();
    assert!(
        text.contains("It stands for 3 pods of default/deployment/web."),
        "{text}"
    );
    assert_eq!(text.matches("stays pending").count(), 1);
    assert!(
        !text.contains("other") && !text.contains("TaintToleration"),
        "{text}"
    );
    let all = berth("explain", cluster.clone(), &["--all"]);
    assert!(
        all.success().starts_with("4 pods are pending.")
            && all.stdout.matches("stays pending").count() == 3
    );
    let missing = berth("explain", cluster, &["-o=table", "sts/web"]);
    assert_eq!(
        missing.failure(),
        "error: there is no unfinished pod of statefulset/web"
    );
}

#[test]
fn a_pod_that_admission_refuses_gets_no_node() {
    let item = &berth(
        "explain",
        [node("a", 4), quota(json!({"pods": 0})), pod("p", "1")],
        &["-o=json"],
    )
    .json()[0];
    assert!(
        item["node"].is_null() && item["message"].as_str().unwrap().contains("exceeded quota"),
        "{item}"
    );
}
