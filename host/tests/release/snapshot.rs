//! A snapshot that a release took of a real control plane.

use berth_cluster::Kind;
use berth_manifests::Manifests;
use berth_tests::ControlPlane;
use berth_tests::fleet::Binary;
use berth_tests::objects::{Extend, REQUIRED, ZONE, kind_of, node, object, pod};
use serde_json::{Value, json};

use crate::TODAY;
use crate::release::{Facts, Release, command};
use crate::support::{Folder, Outcome};

const SNAPSHOT: &str = "snapshot/cluster.json";
const RECORD: &str = "snapshot/expected.txt";

#[test]
fn every_object_is_read() {
    for release in Release::all() {
        let items = release.json(SNAPSHOT)["items"].take();
        let items = items.as_array().unwrap();
        assert!(!items.is_empty());
        let read = Manifests::read(&[release.path(SNAPSHOT)]).unwrap();
        for kind in items.iter().map(kind_of) {
            let count = match &*kind {
                "v1/Node" => read.nodes.len(),
                "v1/Pod" => read.pods.len(),
                other => read.objects(&Kind::parse(other).unwrap()).unwrap().len(),
            };
            let stored = items.iter().filter(|item| kind_of(item) == kind);
            assert_eq!(count, stored.count(), "{kind} in {}", release.name);
        }
    }
}

#[test]
fn its_pods_go_where_the_release_put_them() {
    for release in Release::all() {
        assert_eq!(simulate(&release, TODAY), release.facts(RECORD));
    }
}

pub fn record(release: &Release, binary: Binary) {
    let plane = ControlPlane::start();
    for object in cluster() {
        plane.api.create(&object);
    }
    let runtime = object(
        "node.k8s.io/v1/RuntimeClass",
        "sandboxed",
        json!({"handler": "sandboxed", "scheduling": {"nodeSelector": {ZONE: "west"}}}),
    );
    plane
        .api
        .try_post("/apis/node.k8s.io/v1/runtimeclasses", &runtime)
        .unwrap();
    let mut snapshot = command(binary, &["snapshot", "--kubeconfig"]);
    let outcome = Outcome::of(snapshot.arg(plane.admin_kubeconfig()));
    release.write(SNAPSHOT, outcome.success());
    release.write_facts(RECORD, &simulate(release, binary));
}

/// Each pending pod with its node and its victims.
fn simulate(release: &Release, binary: Binary) -> Facts {
    // No API server has seen this pod, so its node selector comes from the stored RuntimeClass.
    let folder = Folder::new();
    let newcomer = pod("newcomer", "0").spec(json!({"runtimeClassName": "sandboxed"}));
    let outcome = Outcome::of(
        command(binary, &["simulate", "-o", "json", "-f"])
            .arg(release.path(SNAPSHOT))
            .arg(folder.write("newcomer.json", newcomer.to_string())),
    );
    let describe = |it: &Value| {
        let victims = it["victims"].as_array().cloned().unwrap_or_default();
        json!([it["pod"], it["node"], victims]).to_string()
    };
    let placements = outcome.json()["placements"].take();
    placements
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

/// Each pending pod has one right outcome, which rests on another part of the snapshot.
fn cluster() -> Vec<Value> {
    let in_default = json!({"metadata": {"namespace": "default"}});
    let in_east =
        json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["east"]}]}]);
    let storage = json!({"storage": "1Gi"});
    let guarded = json!({"matchLabels": {"app": "guarded"}});
    let beside_db = json!({
        "topologyKey": ZONE,
        "labelSelector": {"matchLabels": {"app": "db"}},
        "namespaceSelector": {"matchLabels": {"team": "data"}},
    });
    let volume = object("v1/PersistentVolume", "disk", json!({})).spec(json!({
        "capacity": storage,
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "local",
        "local": {"path": "/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": in_east}},
    }));
    let claim = object("v1/PersistentVolumeClaim", "data", in_default.clone()).spec(json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "local",
        "resources": {"requests": storage},
    }));
    let objects = vec![
        node("east", 1).label(ZONE, "east"),
        node("west", 4).label(ZONE, "west"),
        node("tainted", 64).spec(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]})),
        object("v1/Namespace", "data", json!({})).label("team", "data"),
        object(
            "scheduling.k8s.io/v1/PriorityClass",
            "high",
            json!({"value": 1000}),
        ),
        object(
            "storage.k8s.io/v1/StorageClass",
            "local",
            json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}),
        ),
        volume.with(json!({"status": {"phase": "Available"}})),
        claim,
        object("policy/v1/PodDisruptionBudget", "guard", in_default)
            .spec(json!({"minAvailable": 1, "selector": guarded})),
    ];
    let bound = [
        pod("db", "0")
            .with(json!({"metadata": {"namespace": "data"}}))
            .label("app", "db"),
        pod("expendable", "2"),
        pod("guarded", "2").label("app", "guarded"),
    ];
    let pending = [
        pod("beside-db", "0").spec(json!({"affinity": {"podAffinity": {REQUIRED: [beside_db]}}})),
        pod("too-big", "3"),
        pod("tolerant", "32").spec(json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]})),
        pod("urgent", "2").spec(json!({"priorityClassName": "high"})),
        pod("with-volume", "0").mounting("data"),
    ];
    let bound = bound.into_iter().map(|pod| pod.on("west"));
    objects.into_iter().chain(bound).chain(pending).collect()
}
