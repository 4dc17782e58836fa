//! The questions that start with "what if": `simulate` models its input or names it.

mod admission;
mod capacity;
mod drain;
mod explain;
mod fail_on;
mod tables;
mod workloads;

use std::fs;

use berth_tests::objects::{Extend, list, node, object, pod};
use serde_json::{Value, json};

use crate::support::{Folder, Outcome, checkout};

fn berth(command: &str, objects: impl IntoIterator<Item = Value>, flags: &[&str]) -> Outcome {
    let args = [&[command, "-f=-"], flags].concat();
    Folder::new().berth_with_stdin(&args, list(objects))
}

fn simulate(objects: impl IntoIterator<Item = Value>, flags: &[&str]) -> Outcome {
    berth("simulate", objects, &[&["-o=json"], flags].concat())
}

fn template(cpu: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": pod("", cpu)["spec"]})
}

/// It is named `web`, and each of its pods requests this much CPU.
fn workload(kind: &str, cpu: &str, spec: Value) -> Value {
    let common = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template(cpu)});
    object(
        kind,
        "web",
        json!({"metadata": {"namespace": "default"}, "spec": common}),
    )
    .spec(spec)
}

/// A running pod of the Deployment `web`, as its template of one CPU makes it.
fn replica(number: usize, node: &str) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": "web-old", "controller": true});
    pod(&format!("web-old-{number}"), "1")
        .label("app", "web")
        .label("pod-template-hash", "old")
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
        .on(node)
}

fn daemon(name: &str, cpu: &str, node: &str) -> Value {
    let owner = json!({"kind": "DaemonSet", "name": "logs", "controller": true});
    pod(name, cpu)
        .on(node)
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn quota(hard: Value) -> Value {
    object("v1/ResourceQuota", "q", json!({"spec": {"hard": hard}}))
}

#[test]
fn each_recorded_case_comes_out_right() {
    let cases: Vec<_> = fs::read_dir(checkout("host/tests/cli/what_if/cases"))
        .unwrap()
        .flatten()
        .collect();
    assert_eq!(cases.len(), 18);
    for folder in cases.iter().map(|entry| entry.path()) {
        let case: Value = serde_json::from_slice(&fs::read(folder.join("case")).unwrap()).unwrap();
        let scratch = Folder::new();
        let mut command = scratch.command(&["simulate", "-o=json"]);
        let outcome = Outcome::of(
            command
                .args(case["simulate"].as_str().unwrap().split(' '))
                .current_dir(&folder),
        );
        let result = outcome.json();
        let placements = result["placements"].as_array().unwrap().iter();
        let victims: Vec<_> = placements
            .filter_map(|it| it["victims"].as_array())
            .flatten()
            .collect();
        for (key, expected) in case.as_object().unwrap() {
            let is_right = match &**key {
                "why" | "simulate" => true,
                "placed" | "unschedulable" => {
                    let found = &result["stats"][key];
                    found == expected || expected.as_array().is_some_and(|any| any.contains(found))
                }
                "victims" => json!(victims) == *expected,
                "warning" => outcome.stderr.contains(expected.as_str().unwrap()),
                "nodesInUse" => result["comparison"]["after"][key] == *expected,
                _ => result["comparison"][key] == *expected,
            };
            assert!(is_right, "{key} in {case}\n{result}\n{}", outcome.stderr);
        }
    }
}

#[test]
fn what_makes_changes_or_blocks_pods_and_is_not_modelled_is_named() {
    let named = |kind, rest| object(kind, "x", rest);
    let restricted = object("v1/Namespace", "default", json!({}))
        .label("pod-security.kubernetes.io/enforce", "restricted");
    let claims =
        json!({"spec": {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}}]}});
    let cases = [
        (
            named(
                "kubeflow.org/v1/PyTorchJob",
                json!({"spec": {"workers": [{"template": template("1")}]}}),
            ),
            "PyTorchJob x: this kind is not simulated",
        ),
        (
            named("autoscaling/v2/HorizontalPodAutoscaler", json!({})),
            "and no load",
        ),
        (
            named("autoscaling.k8s.io/v1/VerticalPodAutoscaler", json!({})),
            "changes no requests",
        ),
        (
            named(
                "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration",
                json!({}),
            ),
            "webhooks are not called",
        ),
        (
            named(
                "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy",
                json!({}),
            ),
            "refuses no pod",
        ),
        (
            named(
                "postgresql.cnpg.io/v1/Cluster",
                json!({"spec": {"instances": 3}}),
            ),
            "Cluster x: this kind is not simulated",
        ),
        (
            workload(
                "apps/v1/Deployment",
                "1",
                json!({"selector": {"matchLabels": {"app": "db"}}}),
            ),
            "a cluster refuses it",
        ),
        (
            workload(
                "apps/v1/Deployment",
                "9",
                json!({"template": {"spec": {"nodeName": "a"}}}),
            ),
            "the kubelet may refuse",
        ),
        (
            named(
                "v1/PersistentVolumeClaim",
                json!({"spec": {"storageClassName": "now"}}),
            ),
            "provisioners are not simulated",
        ),
        (pod("doomed", "1").on("down"), "try --drain down"),
        (restricted, "pod security level"),
        (
            quota(json!({"requests.storage": "1Gi"})),
            "only pods are checked",
        ),
        (named("v1/LimitRange", claims), "and no claims"),
        (
            pod("stray", "1").on("gone"),
            "nodes that the input lacks, such as gone",
        ),
        (
            pod("q", "1").spec(json!({"runtimeClassName": "vm"})),
            "no RuntimeClass vm",
        ),
        (
            pod("q", "1").spec(json!({"priorityClassName": "top"})),
            "no PriorityClass top",
        ),
    ];
    for (object, warning) in cases {
        let down =
            node("down", 4).spec(json!({"taints": [{"key": "down", "effect": "NoExecute"}]}));
        let outcome = simulate([node("a", 4), down, pod("p", "1"), object], &[]);
        outcome.success();
        assert!(
            outcome.stderr.contains(warning),
            "{warning}: {}",
            outcome.stderr
        );
    }
    let inert = object("v1/PodTemplate", "t", json!({"template": template("1")}));
    let modelled = [
        node("a", 4),
        workload("apps/v1/DaemonSet", "1", json!({})),
        quota(json!({"pods": 9})),
        inert,
    ];
    assert_eq!(simulate(modelled, &[]).stderr, "");
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let input = |priority, flag| {
        let pods = format!(
            "- {{apiVersion: v1, kind: Pod, metadata: {{name: first}}, spec: {{priority: 9, containers: [{{name: c}}]}}}}
- {{apiVersion: v1, kind: Pod, metadata: {{name: second}}, spec: {{priority: {priority}, containers: [{{name: c}}]}}}}
- {{apiVersion: v1, kind: Node, metadata: {{name: a}}, spec: {{unschedulable: {flag}}}, status: {{capacity: {{pods: 1}}}}}}"
        );
        let outcome = Folder::new().berth_with_stdin(&["simulate", "-o=json", "-f=-"], pods);
        let result = outcome.json();
        (
            result["placements"][0]["pod"].clone(),
            result["stats"]["placed"].clone(),
        )
    };
    assert_eq!(input("010", "off"), (json!("default/first"), json!(1)));
    assert_eq!(input("1_0", "No"), (json!("default/second"), json!(1)));
    assert_eq!(input("1.0", "y"), (json!("default/first"), json!(0)));
}
