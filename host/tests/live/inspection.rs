//! `snapshot`, `explain POD`, metrics and logs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use berth_tests::guests::{REJECT_ALL, handwritten};
use berth_tests::objects::{Extend, node, object, pod};
use berth_tests::{Generator, Proxy, eventually, free_port, web};
use serde_json::{Value, json};

use crate::site::{Site, succeed};

#[test]
fn a_snapshot_has_no_secret_and_is_judged_as_the_live_cluster_is() {
    let (site, mut generator) = (Site::new(), Generator::new(3));
    site.api().create_all(Generator::foundation());
    site.api().create_all(generator.cluster());
    site.api()
        .create_all((0..8).map(|number| generator.pod(&format!("new-{number}"))));
    let probe =
        json!({"httpGet": {"port": 80, "httpHeaders": [{"name": "a", "value": "hunter2"}]}});
    let container = json!({"name": "main", "image": "app", "command": ["hunter2"], "args": ["hunter2"],
        "env": [{"name": "A", "value": "hunter2"}], "livenessProbe": probe, "lifecycle": {"preStop": {"exec": {"command": ["hunter2"]}}}});
    let leaky = pod("leaky", "1")
        .spec(json!({"containers": [container], "volumes": [{"name": "v", "csi": {"driver": "d", "volumeAttributes": {"a": "hunter2"}}}]}))
        .annotation("kubectl.kubernetes.io/last-applied-configuration", "{\"env\":\"hunter2\"}")
        .annotation("example.com/api-token", "hunter2")
        .annotation("berth.dev/gpu-share", "0.5");
    let template =
        json!({"metadata": {"labels": {"app": "set"}}, "spec": {"containers": [container]}});
    let set = json!({"spec": {"replicas": 3, "selector": {"matchLabels": {"app": "set"}}, "template": template}});
    site.api().create_all([
        leaky,
        object("apps/v1/ReplicaSet", "set", set),
        object("v1/Secret", "s", json!({"stringData": {"a": "b"}})),
    ]);

    let snapshot = site.output(&["snapshot"]);
    assert!(
        !snapshot.contains("hunter2")
            && !snapshot.contains("\"Secret\"")
            && snapshot.contains("gpu-share")
    );
    fs::write(site.path("cluster.json"), snapshot).unwrap();
    let offline = site.json(&["explain", "-f", "cluster.json"]);
    assert_eq!(offline.as_array().unwrap().len(), 9);
    for item in offline.as_array().unwrap() {
        let live = site.json(&["explain", item["pod"].as_str().unwrap()]);
        assert_eq!(
            (&live[0]["nodes"], &live[0]["message"]),
            (&item["nodes"], &item["message"]),
            "{}",
            item["pod"]
        );
    }
}

#[test]
fn explaining_a_live_pod_only_reads() {
    let site = Site::new();
    site.api().create_all([
        node("a", 4),
        node("b", 1),
        pod("running", "3").on("a"),
        pod("p", "2"),
    ]);
    let proxy = Proxy::start(&site.plane);
    let explain = |pod| {
        succeed(
            site.berth(&["explain", pod, "-n", "default"])
                .env("KUBECONFIG", &proxy.kubeconfig),
        )
    };
    let pending = explain("p");
    assert!(
        pending.contains("free 1 of cpu on the node, or request at most 1 of cpu"),
        "{pending}"
    );
    assert!(explain("running").starts_with(
        "default/running is on a. If it were pending now:\ndefault/running goes to a."
    ));
    assert!(
        proxy
            .seen("/")
            .iter()
            .all(|request| request.method == "GET")
    );
    let missing = site
        .berth(&["explain", "p", "-n", "other"])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&missing.stderr),
        "error: there is no unfinished pod other/p\n"
    );
}

/// For each name that has samples, its labels and its buckets.
fn shapes(metrics: &str) -> BTreeMap<&str, BTreeSet<String>> {
    let mut shapes = BTreeMap::<_, BTreeSet<_>>::new();
    for sample in metrics
        .lines()
        .filter(|line| line.starts_with("scheduler_"))
    {
        let (name, labels) = sample.split_at(sample.find(['{', ' ']).unwrap());
        let labels = labels
            .split('}')
            .next()
            .unwrap()
            .split(['{', ','])
            .filter_map(|label| label.split_once('='));
        shapes
            .entry(name)
            .or_default()
            .extend(labels.map(|(key, value)| match key {
                "le" => format!("{:.6e}", value.trim_matches('"').parse::<f64>().unwrap()),
                key => key.into(),
            }));
    }
    shapes
}

#[test]
fn the_metrics_have_kube_schedulers_names_labels_and_buckets() {
    let site = Site::new();
    let high = object(
        "scheduling.k8s.io/v1/PriorityClass",
        "high",
        json!({"value": 9}),
    );
    site.api().create_all([node("a", 1), node("b", 1), high]);
    let (kubeconfig, port) = (site.plane.scheduler_kubeconfig(), free_port());
    let flags = [
        &*format!("--secure-port={port}"),
        "--bind-address=127.0.0.1",
        "--authorization-always-allow-paths=/metrics",
    ];
    let _reference = site.plane.kube_scheduler(&kubeconfig, json!({}), &flags);
    let berth = site.replica(&kubeconfig, &[]);
    for scheduler in ["default-scheduler", "berth"] {
        // kube-scheduler times the plugins in a tenth of its attempts.
        let named = |name: &str, cpu| {
            pod(&format!("{scheduler}-{name}"), cpu).spec(json!({"schedulerName": scheduler}))
        };
        site.api()
            .create_all((0..100).map(|number| named(&number.to_string(), "0")));
        site.api().create(&named("huge", "9"));
        site.pending(&format!("{scheduler}-huge"), "Insufficient cpu");
    }
    site.api()
        .create(&pod("gated", "1").spec(json!({"schedulingGates": [{"name": "wait"}]})));
    berth.wait_for_metric("scheduler_pending_pods{queue=\"gated\"}", 1.0);
    berth.wait_for_metric(
        "scheduler_unschedulable_pods{plugin=\"NodeResourcesFit\",profile=\"berth\"}",
        1.0,
    );
    berth.wait_for_metric(
        "scheduler_pod_scheduling_sli_duration_seconds_count{attempts=\"1\"}",
        100.0,
    );
    assert!(berth.metric("berth_plugin_cache_hits_total{plugin=\"NodeResourcesFit\"}") > Some(0.0));

    let (ours, client) = (
        berth.get("/metrics").text,
        web::client()
            .tls_danger_accept_invalid_certs(true)
            .build()
            .unwrap(),
    );
    let ours = shapes(&ours);
    assert!(ours.len() > 25, "{ours:?}");
    let theirs = eventually("kube-scheduler's metrics", || {
        let text = web::send(client.get(format!("https://127.0.0.1:{port}/metrics")))?.text;
        text.contains("scheduler_plugin_execution_duration_seconds_count")
            .then_some(text)
    });
    let theirs = shapes(&theirs);
    ours.iter()
        .for_each(|(name, shape)| assert_eq!(Some(shape), theirs.get(name), "{name}"));
}

#[test]
fn a_pod_that_only_a_custom_plugin_blocks_has_its_own_event_and_metric() {
    let site = Site::new();
    site.install("Odd\"Rule", &handwritten("filter", REJECT_ALL));
    site.api()
        .create_all([node("a", 1), pod("small", "1"), pod("huge", "9")]);
    let berth = site.replica(&site.plane.scheduler_kubeconfig(), &["--log-format=json"]);
    assert!(
        site.event("BlockedByPlugin", "small")["note"]
            .as_str()
            .unwrap()
            .starts_with("Only Odd\"Rule keeps")
    );
    site.event("FailedScheduling", "huge");
    let blocked = r#"berth_pods_blocked_by_plugin{plugin="Odd\"Rule",profile="berth"}"#;
    berth.wait_for_metric(blocked, 1.0);
    site.install("Odd\"Rule", &handwritten("filter", ""));
    berth.wait_for_metric(blocked, 0.0);
    assert_eq!(site.events("BlockedByPlugin").len(), 1);

    let log = berth.process.log();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .any(|line| line["pod"] == "default/huge" && line["message"] == "cannot schedule"),
        "{log}"
    );
}
