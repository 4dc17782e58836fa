//! What `simulate` prints for people.

use berth_tests::objects::{Extend, node, object, pod};
use serde_json::json;

use super::{berth, workload};
use crate::support::checkout;

#[test]
fn the_summary_comes_first_and_the_rest_fits_a_screen() {
    let web = workload("apps/v1/Deployment", "1m", json!({"replicas": 60}));
    let singles = (0..30).map(|number| pod(&format!("p{number}"), "1m"));
    let cluster: Vec<_> = [node("a", 1), web]
        .into_iter()
        .chain(singles)
        .chain([pod("big", "2")])
        .collect();
    let outcome = berth("simulate", cluster.clone(), &[]);
    let lines: Vec<_> = outcome.success().lines().collect();
    assert!(lines[0].starts_with("90 placed, 1 unschedulable"));
    assert!(
        lines[3].starts_with("default/big ")
            && lines[4].starts_with("default/deployment/web (60 pods)"),
        "{lines:#?}"
    );
    assert_eq!(lines[23..], ["--all shows 12 more pods."]);
    assert_eq!(
        berth("simulate", cluster, &["--all"])
            .success()
            .lines()
            .count(),
        3 + 91
    );
}

#[test]
fn with_node_price_on_either_side_the_nodes_in_use_have_a_cost() {
    let sized = |name, cpus| node(name, cpus).label("node.kubernetes.io/instance-type", name);
    let prices = json!({"metadata": {"namespace": "kube-system"}, "data": {"small": "0.05", "large": "0.40"}});
    let cluster = [
        sized("small", 2),
        sized("large", 16),
        object("v1/ConfigMap", "node-prices", prices),
        pod("p", "1"),
    ];
    let config = checkout("config/node-prices.yaml");
    let alone = berth("simulate", cluster.clone(), &["--config", &config]);
    assert!(
        alone
            .success()
            .contains("Nodes in use: 1 of 2, at a cost of 0.05.")
    );
    let compared = berth(
        "simulate",
        cluster.clone(),
        &["--against", &config, "-o=json"],
    )
    .json();
    assert_eq!(
        ["before", "after"].map(|side| &compared["comparison"][side]["cost"]),
        [0.4, 0.05]
    );
    assert!(!berth("simulate", cluster, &[]).success().contains("cost"));
}
