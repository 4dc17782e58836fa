//! `simulate` models its input or names it, and `--fail-on` turns its findings into an exit status.

use berth_tests::guests;
use berth_tests::objects::{Extend, HOSTNAME, list, node, object, pod};
use serde_json::{Value, json};

use crate::support::{Folder, Outcome, placements};

fn simulate(objects: impl IntoIterator<Item = Value>, flags: &[&str]) -> Outcome {
    let args = [&["simulate", "-o=json", "-f=-"], flags].concat();
    Folder::new().berth_with_stdin(&args, list(objects))
}

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": pod("", "1")["spec"]})
}

fn workload(kind: &str, spec: Value) -> Value {
    let common = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template()});
    object(kind, "web", json!({"spec": common})).spec(spec)
}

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
fn what_makes_or_blocks_pods_and_is_not_modelled_is_named() {
    let running = pod("old", "1").label("app", "web").on("a");
    let cases = [
        (
            workload("apps/v1/DaemonSet", json!({})),
            "DaemonSet web: this kind is not simulated",
        ),
        (
            object(
                "batch/v1/CronJob",
                "c",
                json!({"spec": {"jobTemplate": {"spec": {"template": template()}}}}),
            ),
            "CronJob c: this kind is not simulated",
        ),
        (
            object(
                "kubeflow.org/v1/PyTorchJob",
                "t",
                json!({"spec": {"workers": [{"template": template()}]}}),
            ),
            "PyTorchJob t: this kind is not simulated",
        ),
        (
            object("v1/ResourceQuota", "q", json!({})),
            "pods are not checked against it",
        ),
        (
            pod("stray", "1").on("gone"),
            "nodes that the input lacks, such as gone",
        ),
        (
            workload("apps/v1/Deployment", json!({})),
            "rollouts and scaling down are not simulated",
        ),
    ];
    for (object, warning) in cases {
        let outcome = simulate([node("a", 4), running.clone(), object], &[]);
        outcome.success();
        assert!(outcome.stderr.contains(warning), "{}", outcome.stderr);
    }
    let stored = workload("apps/v1/Deployment", json!({}))
        .with(json!({"metadata": {"resourceVersion": "7"}}));
    let inert = object("v1/PodTemplate", "t", json!({"template": template()}));
    assert_eq!(
        simulate([node("a", 4), running, stored, inert], &[]).stderr,
        ""
    );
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

#[test]
fn a_claim_template_replaces_the_volume_of_its_name() {
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "missing"}});
    let spec =
        json!({"volumeClaimTemplates": [claim()], "template": {"spec": {"volumes": [volume]}}});
    let set = workload("apps/v1/StatefulSet", spec);
    let outcome = simulate([node("a", 4), set].into_iter().chain(classes()), &[]);
    assert_eq!(placements(&outcome), ["default/web-0 a"]);
}

#[test]
fn an_indexed_jobs_pods_have_their_index_as_a_label() {
    let second = json!({"matchLabels": {"batch.kubernetes.io/job-completion-index": "1"}});
    let terms = json!([{"topologyKey": HOSTNAME, "labelSelector": second}]);
    let affinity = json!({"podAffinity": {berth_tests::objects::REQUIRED: terms}});
    let job = workload(
        "batch/v1/Job",
        json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2}),
    );
    let follower = pod("follower", "1").spec(json!({"affinity": affinity}));
    assert_eq!(
        placements(&simulate([node("a", 4), job, follower], &[])),
        ["default/web-0 a", "default/web-1 a", "default/follower a"]
    );
}

#[test]
fn fail_on_gives_the_status_3_only_for_what_it_names_and_still_prints_the_result() {
    let crowded = || [node("a", 1), pod("p", "1"), pod("q", "1")];
    let failed = simulate(crowded(), &["--fail-on=plugin-failure,unschedulable"]);
    assert_eq!(failed.code, Some(3));
    assert_eq!(
        failed.stderr,
        "error: --fail-on found unschedulable pods: 1\n"
    );
    assert!(failed.stdout.contains("Insufficient cpu"));
    simulate(crowded(), &["--fail-on=plugin-failure"]).success();
    let refused = simulate(crowded(), &["--fail-on=moved"]);
    assert!(refused.failure().contains("--against"));

    let status = |other_node, finding| {
        let input = [node("a", 1), other_node, pod("p", "2").on("a")];
        simulate(input, &["--reschedule", "--fail-on", finding]).code
    };
    for (cpus, occurs, other) in [
        (2, "moved", "stopped-fitting"),
        (1, "stopped-fitting", "moved"),
    ] {
        assert_eq!(status(node("b", cpus), occurs), Some(3), "{occurs}");
        assert_eq!(status(node("b", cpus), other), Some(0), "{other}");
    }
}

#[test]
fn a_filter_that_panics_fails_the_check() {
    let folder = Folder::new();
    folder.write(
        "plugins/Broken.wasm",
        guests::handwritten("filter", "unreachable"),
    );
    folder.write("berth.yaml", "plugins: {extends: default, autoload: true}");
    folder.write("in.json", list([node("a", 4), pod("p", "1")]));
    let outcome = folder.berth(&[
        "simulate",
        "-f=in.json",
        "--config=berth.yaml",
        "--plugin-dir=plugins",
        "--fail-on=plugin-failure",
    ]);
    assert_eq!(outcome.code, Some(3), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("plugin failures: "));
}
