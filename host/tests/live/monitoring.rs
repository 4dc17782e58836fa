//! The chart's alert rules and dashboard.

use std::collections::BTreeSet;

use berth_tests::guests::{REJECT_ALL, handwritten};
use berth_tests::objects::{node, pod};
use serde_json::{Value, json};

use crate::chart::{of_kind, render};
use crate::site::Site;

/// The words of a text that are the names of metrics.
fn metrics_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words
        .filter(|word| {
            ["berth_", "scheduler_", "leader_"]
                .iter()
                .any(|prefix| word.starts_with(prefix))
        })
        .collect()
}

#[test]
fn every_metric_that_the_alerts_the_dashboard_and_the_docs_name_exists() {
    let on = json!({"enabled": true});
    let objects = render(
        json!({"monitoring": {"serviceMonitor": on, "alerts": on, "dashboard": on}}),
        &[],
    )
    .unwrap();
    let service = of_kind(&objects, "Service");
    let monitor = &of_kind(&objects, "ServiceMonitor")["spec"];
    assert_eq!(
        monitor["selector"]["matchLabels"],
        service["metadata"]["labels"]
    );
    assert_eq!(
        monitor["endpoints"][0]["port"],
        service["spec"]["ports"][0]["name"]
    );
    let rules = of_kind(&objects, "PrometheusRule")["spec"].to_string();
    let dashboard = objects
        .iter()
        .find_map(|it| it["data"]["berth.json"].as_str())
        .unwrap();
    assert!(serde_json::from_str::<Value>(dashboard).unwrap()["panels"].is_array());
    let docs = include_str!("../../../docs/operating.md");

    // Some series exist only once there has been something to count.
    let site = Site::new();
    site.install("Closed", &handwritten("filter", REJECT_ALL));
    site.install("Broken", &handwritten("score", "unreachable"));
    site.configure(
        "profiles:
- {schedulerName: berth, plugins: {extends: default, score: [{name: Broken}], filter: [{name: Closed}]}, pluginsConfig: [{name: Closed, mode: shadow}]}
- {schedulerName: closed, plugins: {extends: default, filter: [{name: Closed}]}}",
    );
    let berth = site.replica(&site.plane.admin_kubeconfig(), &["--leader-elect"]);
    let mut blocked = pod("q", "1");
    blocked["spec"]["schedulerName"] = "closed".into();
    site.api().create_all([node("a", 9), node("b", 9)]);
    site.settle();
    site.api().create_all([pod("p", "1"), blocked]);
    site.event("Scheduled", "p");
    berth.wait_for_metric(
        r#"berth_pods_blocked_by_plugin{plugin="Closed",profile="closed"}"#,
        1.0,
    );

    let page = berth.get("/metrics").text;
    let series = page.lines().filter(|line| !line.starts_with('#'));
    let served: BTreeSet<_> = series
        .filter_map(|line| line.split(['{', ' ']).next())
        .collect();
    for (text, fewest) in [(&*rules, 8), (dashboard, 12), (docs, 2)] {
        let named = metrics_in(text);
        assert!(named.len() >= fewest, "{named:?}");
        assert_eq!(named.difference(&served).collect::<Vec<_>>(), [&""; 0]);
    }
}
