//! What `-f` takes.

use berth_tests::objects::{Extend, list, node, object, pod};
use serde_json::{Value, json};

use crate::support::{Folder, Outcome, placements};

const YAML: &str = "---
# Source: chart/templates/empty.yaml
---
apiVersion: v1
kind: Node
metadata: {name: a}
status: {capacity: {cpu: 1.5, memory: 1Gi}}
---
apiVersion: example.com/v1
kind: Unrelated
metadata: {name: x, labels: 3}
items: 7
---
apiVersion: v1
kind: Pod
metadata:
  name: p
  labels:
spec:
  nodeSelector:
  containers:
    - &limited {name: one, resources: {limits: {cpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata: {name: q, namespace: shop}
spec: {containers: [{name: one, resources: {limits: {cpu: 1}}}]}
";
const EXPECTED: [&str; 2] = [
    "default/p a",
    "shop/q: 0/1 nodes are available: 1 Insufficient cpu.",
];

fn simulate(input: impl AsRef<[u8]>) -> Outcome {
    Folder::new().berth_with_stdin(&["simulate", "-o", "json", "-f", "-"], input)
}

fn simulated(objects: impl IntoIterator<Item = Value>) -> Vec<String> {
    placements(&simulate(list(objects)))
}

#[test]
fn undefaulted_yaml_reads_the_same_in_every_encoding() {
    let utf16 = |bytes: fn(u16) -> [u8; 2], text: &str| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let windows = format!("\u{feff}{}", YAML.replace('\n', "\r\n"));
    for input in [
        YAML.into(),
        windows.clone().into_bytes(),
        utf16(u16::to_le_bytes, &windows),
        utf16(u16::to_be_bytes, &windows),
    ] {
        assert_eq!(placements(&simulate(input)), EXPECTED);
    }
    let unmarked = simulate(utf16(u16::to_be_bytes, YAML));
    assert!(
        unmarked
            .stderr
            .contains("standard input: it has NUL bytes; save it as UTF-8"),
        "{}",
        unmarked.stderr
    );
}

#[test]
fn folders_typed_lists_and_concatenated_json_add_up() {
    let folder = Folder::new();
    folder.write("in/deep/nodes.JSON", json!({"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"}, "status": node("a", 2)["status"]}]}).to_string());
    folder.write("in/values.yaml", "replicas: 3");
    folder.write("in/notes.txt", "}{");
    folder.write("in/.hidden/bad.yaml", "}{");
    folder.write(
        "pods",
        format!("{}\n{}", pod("p", "1"), list([pod("q", "1")])),
    );
    let outcome = folder.berth(&["simulate", "-o", "json", "-f", "in", "-f", "pods"]);
    assert_eq!(placements(&outcome), ["default/p a", "default/q a"]);
    assert!(
        outcome.stderr.contains("values.yaml:1: passed over"),
        "{}",
        outcome.stderr
    );
}

fn workload(kind: &str, name: &str, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod("", "1m")["spec"]});
    object(
        kind,
        name,
        json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}}),
    )
    .spec(spec)
}

fn owned(object: Value, kind: &str, owner: &str) -> Value {
    object
        .label("app", "web")
        .with(json!({"metadata": {"ownerReferences": [{"kind": kind, "name": owner, "controller": true}]}}))
}

#[test]
fn workloads_add_only_the_replicas_that_the_input_lacks() {
    let deployment = || workload("apps/v1/Deployment", "web", json!({"replicas": 3}));
    let set = || {
        owned(
            workload("apps/v1/ReplicaSet", "web-abc", json!({"replicas": 3})),
            "Deployment",
            "web",
        )
    };
    let running = |name: &str, kind: &str, owner: &str| owned(pod(name, "1m"), kind, owner).on("a");
    let replica = || running("web-abc-1", "ReplicaSet", "web-abc");
    let job = |spec| workload("batch/v1/Job", "job", spec);
    for (objects, expected) in [
        (vec![deployment()], &["web-0", "web-1", "web-2"][..]),
        (vec![set(), deployment(), replica()], &["web-0", "web-1"]),
        (
            vec![
                deployment(),
                replica(),
                pod("web-0", "1m").label("app", "web").on("a"),
            ],
            &["web-1"],
        ),
        (
            vec![
                set(),
                replica().with(json!({"status": {"phase": "Failed"}})),
            ],
            &["web-abc-0", "web-abc-2", "web-abc-3"],
        ),
        (
            vec![
                workload("apps/v1/StatefulSet", "db", json!({"replicas": 3})),
                running("db-1", "StatefulSet", "db"),
            ],
            &["db-0", "db-2"],
        ),
        (
            vec![
                job(json!({"parallelism": 5, "completions": 3}))
                    .with(json!({"status": {"succeeded": 1}})),
            ],
            &["job-0", "job-1"],
        ),
        (
            vec![
                job(json!({"suspend": true})),
                workload("apps/v1/Deployment", "off", json!({"replicas": 0})),
            ],
            &[],
        ),
    ] {
        let expected: Vec<_> = expected
            .iter()
            .map(|name| format!("default/{name} a"))
            .collect();
        assert_eq!(simulated([vec![node("a", 1)], objects].concat()), expected);
    }
}

#[test]
fn pods_get_what_the_api_server_would_add() {
    let on_host = |name| {
        pod(name, "0")
            .spec(json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": 80}]}]}))
    };
    let limits = json!({"spec": {"limits": [{"type": "Container", "default": {"memory": "9G"}}]}, "metadata": {"namespace": "capped"}});
    let placed = simulated([
        node("a", 1),
        object(
            "scheduling.k8s.io/v1/PriorityClass",
            "top",
            json!({"value": 5}),
        ),
        object(
            "node.k8s.io/v1/RuntimeClass",
            "heavy",
            json!({"overhead": {"podFixed": {"cpu": 1}}}),
        ),
        object("v1/LimitRange", "defaults", limits),
        on_host("second"),
        on_host("first").spec(json!({"priorityClassName": "top"})),
        pod("sandboxed", "1").spec(json!({"runtimeClassName": "heavy"})),
        pod("silent", "0").with(json!({"metadata": {"namespace": "capped"}})),
    ]);
    let causes = [
        "first a",
        "free ports",
        "Insufficient cpu",
        "Insufficient memory",
    ];
    assert!(
        placed.len() == 4
            && placed
                .iter()
                .zip(causes)
                .all(|(line, cause)| line.contains(cause)),
        "{placed:?}"
    );
}

#[test]
fn bad_input_names_the_file_the_place_and_the_cause() {
    let bomb: String = (1..12)
        .map(|level| {
            format!(
                "a{level}: &a{level} [{}]\n",
                format!("*a{},", level - 1).repeat(9)
            )
        })
        .collect();
    let replicas = |count: Value| {
        workload("apps/v1/Deployment", "web", json!({"replicas": count})).to_string()
    };
    for (input, expected) in [
        (
            YAML.replace("limits: {cpu: 1}}}]", "requests: {cpu: 1 core}}}]"),
            ":24: Pod shop/q: spec.containers[0].resources.requests.cpu: \"1 core\" is not a quantity",
        ),
        (
            YAML.replace("name: a}", "name: a, labels: {gen: 3}}"),
            ":4: Node a: metadata.labels.gen: invalid type: integer `3`",
        ),
        (
            YAML.replace("  name: p\n", ""),
            ":14: Pod: metadata.name is missing",
        ),
        (
            YAML.replace("  labels:\n", "\tlabels:\n"),
            ":17: while scanning a plain scalar, found a tab",
        ),
        (
            "{\"kind\": \"List\",\n \"items\": [1,,]}".into(),
            ":2: column 14: expected value",
        ),
        ("just words".into(), ":1: expected a Kubernetes object"),
        (
            replicas(json!("many")),
            ":1: Deployment default/web: spec.replicas: invalid type",
        ),
        (
            replicas(json!(2_000_000_000)),
            ":1: Deployment default/web: its 2000000000 replicas",
        ),
        (format!("a0: &a0 x\n{bomb}"), ":"),
        ("[".repeat(100_000), ":1: "),
    ] {
        let outcome = simulate(&input);
        assert!(
            outcome
                .failure()
                .starts_with(&format!("error: standard input{expected}")),
            "{}",
            outcome.stderr
        );
    }
    assert_eq!(
        simulate(b"a: 1\nb: \xff").failure(),
        "error: standard input: line 2 is not valid UTF-8"
    );
    assert!(
        Folder::new()
            .berth(&["explain", "-f", "nowhere.yaml"])
            .failure()
            .starts_with("error: nowhere.yaml: No such file")
    );
}

#[test]
fn an_empty_input_is_named() {
    let outcome = Folder::new().berth_with_stdin(&["simulate", "-f", "-"], "\n");
    assert!(
        outcome.stderr.contains("standard input is empty"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_kind_that_was_probably_mistyped_is_passed_over_with_a_warning() {
    let kinds = [
        "v1/Nodes",
        "apps/v1beta1/Deployment",
        "v1/Secret",
        "v1/ServiceAccount",
        "v1/Event",
    ];
    let outcome = simulate(list(kinds.map(|kind| object(kind, "x", json!({})))));
    assert!(placements(&outcome).is_empty() && outcome.stderr.contains("v1/Nodes is not v1/Node"));
    assert_eq!(
        outcome.stderr.matches("passed over").count(),
        2,
        "{}",
        outcome.stderr
    );
}
