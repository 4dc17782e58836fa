//! The tests play the volume controller and the provisioner.

use berth_tests::eventually;
use berth_tests::objects::{Extend, HOSTNAME, ZONE, node, object, pod};
use serde_json::{Value, json};

use crate::site::Site;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

fn site(provisioner: &str) -> Site {
    let site = Site::new();
    let class = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    site.api().create_all([
        node("a", 4).label(ZONE, "x"),
        object("storage.k8s.io/v1/StorageClass", "disks", class),
    ]);
    site
}

pub fn claim(name: &str) -> Value {
    let spec = json!({"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1/PersistentVolumeClaim", name, json!({"spec": spec}))
}

pub fn volume(name: &str, size: &str, node: &str) -> Value {
    let terms =
        json!([{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}]);
    let spec = json!({"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size},
        "csi": {"driver": "disk", "volumeHandle": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
    object("v1/PersistentVolume", name, json!({"spec": spec}))
}

pub fn available(volume: Value) -> Value {
    volume.with(json!({"status": {"phase": "Available"}}))
}

pub fn complete(site: &Site, name: &str, volume: &str) {
    site.api().patch(&claim(name), json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": volume}}));
}

pub fn claimant(site: &Site, name: &str) -> String {
    let stored = || site.api().current(&volume(name, "0", "a"));
    eventually("a volume to be claimed", || {
        stored()?["spec"]["claimRef"]["name"]
            .as_str()
            .map(String::from)
    })
}

#[test]
fn each_claim_takes_the_smallest_volume_that_is_left_and_its_pod_waits_for_the_binding() {
    let site = site("kubernetes.io/no-provisioner");
    site.api().create_all(
        ["p", "q", "r"]
            .into_iter()
            .flat_map(|name| [claim(name), pod(name, "1").mounting(name)]),
    );
    site.api().create_all([
        available(volume("large", "9Gi", "a")),
        available(volume("small", "2Gi", "a")),
    ]);
    let _berth = site.start();
    assert_eq!(
        [claimant(&site, "small"), claimant(&site, "large")],
        ["p", "q"]
    );
    site.pending("r", "didn't find available persistent volumes to bind");
    assert!(site.pod("p")["spec"]["nodeName"].is_null());

    complete(&site, "p", "small");
    assert_eq!(site.bound("p"), "a");
    site.api().create(&available(volume("new", "1Gi", "a")));
    assert_eq!(claimant(&site, "new"), "r");
}

#[test]
fn a_provisioner_is_told_the_node_and_may_ask_for_another_try() {
    let site = site("disk");
    site.api()
        .create_all([claim("data"), pod("p", "1").mounting("data")]);
    let _berth = site.start();
    let selected = || {
        eventually("the annotation", || {
            site.api().current(&claim("data"))?["metadata"]["annotations"]
                .get(SELECTED_NODE)
                .cloned()
        })
    };
    assert_eq!(selected(), "a");
    site.api().patch(
        &claim("data"),
        json!({"metadata": {"annotations": {SELECTED_NODE: null}}}),
    );
    site.pending("p", "changed while the pod waited");
    assert_eq!(selected(), "a");

    site.api().create(&volume("made", "1Gi", "b"));
    complete(&site, "data", "made");
    site.pending("p", "didn't match PersistentVolume's node affinity");
    site.api().create(&node("b", 1));
    assert_eq!(site.bound("p"), "b");
}

#[test]
fn each_volume_plugins_rejected_pod_wakes() {
    let site = site("disk");
    let api = site.api();
    let limit = |count: u32| json!({"spec": {"drivers": [{"name": "disk", "nodeID": "a", "allocatable": {"count": count}}]}});
    let csi_node = object("storage.k8s.io/v1/CSINode", "a", limit(1));
    api.create_all([
        csi_node.clone(),
        volume("one", "1Gi", "a").label(ZONE, "y"),
        volume("two", "1Gi", "a"),
        claim("second"),
    ]);
    complete(&site, "second", "two");
    let _berth = site.start();

    api.create(&pod("p", "1").mounting("first"));
    site.pending("p", "persistentvolumeclaim \"first\" not found");
    api.create(
        &claim("first").spec(json!({"volumeName": "one", "accessModes": ["ReadWriteOncePod"]})),
    );
    site.pending("p", "pod has unbound immediate PersistentVolumeClaims");
    complete(&site, "first", "one");
    site.pending("p", "no available volume zone");
    api.patch(
        &volume("one", "1Gi", "a"),
        json!({"metadata": {"labels": {ZONE: "x"}}}),
    );
    assert_eq!(site.bound("p"), "a");

    api.create(&pod("rival", "1").mounting("first"));
    site.pending("rival", "ReadWriteOncePod");
    api.delete(&pod("p", "1"));
    assert_eq!(site.bound("rival"), "a");

    api.create(&pod("q", "1").mounting("second"));
    site.pending("q", "exceed max volume count");
    api.delete(&csi_node);
    assert_eq!(site.bound("q"), "a");
}
