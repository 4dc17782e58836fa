//! `--kubernetes`, and input that only a later version understands.

use berth_tests::objects::{Extend, node, pod};
use serde_json::{Value, json};

use crate::decisions::run;
use crate::support::placements;

fn restarting() -> Value {
    let rule =
        json!({"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}});
    pod("p", "1")
        .spec(json!({"containers": [{"restartPolicy": "Never", "restartPolicyRules": [rule]}]}))
}

#[test]
fn a_newer_rule_counts_from_its_version_and_gets_a_warning_before_it() {
    let simulate = |flags: &[&str]| {
        run(
            &[&["simulate", "-o", "json"], flags].concat(),
            [node("a", 4), restarting()],
        )
    };
    let unknown = simulate(&[]);
    assert_eq!(placements(&unknown), ["default/p a"]);
    let warning = "RestartAllContainers counts only from Kubernetes 1.36, and Berth is deciding as 1.34; add --kubernetes 1.36";
    assert!(unknown.stderr.contains(warning), "{}", unknown.stderr);

    let newer = simulate(&["--kubernetes=1.36"]);
    assert_eq!(
        placements(&newer),
        ["default/p: 0/1 nodes are available: 1 node(s) didn't match Pod's required features."]
    );
    assert_eq!(newer.stderr, "");
}

#[test]
fn a_pod_that_names_a_workload_waits_and_says_why() {
    let member = pod("p", "1").spec(json!({"workloadRef": {"name": "job", "podGroup": "workers"}}));
    let outcome = run(
        &["simulate", "-o", "json", "--kubernetes=1.35"],
        [node("a", 4), member],
    );
    assert_eq!(
        placements(&outcome),
        [
            "default/p: Scheduling is blocked: the pod has spec.workloadRef, which Berth does not support"
        ]
    );
}

#[test]
fn a_version_that_is_too_old_or_misspelt_is_refused() {
    for (version, cause) in [
        ("1.33", "older than 1.34"),
        ("latest", "write it like \"1.37\""),
    ] {
        let outcome = run(&["simulate", "--kubernetes", version], [node("a", 4)]);
        assert_eq!(outcome.code, Some(2));
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}
