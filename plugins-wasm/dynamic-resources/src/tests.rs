//! The faults of kube-scheduler 1.34 that Berth does not share, and the writes that no differential test sees.

use berth_sdk::testing::{Cluster, configure};
use serde_json::{Value, json};

use super::*;

const CANNOT: &str = "cannot allocate all claims";

fn plugin() -> DynamicResources {
    configure(json!({})).unwrap()
}

fn cluster(version: &str) -> Cluster {
    let class = json!({"metadata": {"name": "gpu"}, "spec": {"config": [{"opaque": {"driver": "d", "parameters": {"of": "class"}}}]}});
    let cluster = Cluster::new().kubernetes(version);
    cluster
        .node("a", json!({}))
        .node("b", json!({}))
        .object("resource.k8s.io/v1/DeviceClass", class)
}

fn gpus(count: usize) -> Value {
    (0..count).map(|index| json!({"name": format!("gpu-{index}"), "attributes": {"index": {"int": index}}})).collect()
}

/// `pool` has its name and how many slices it should have.
fn with_slice(cluster: Cluster, node: &str, pool: (&str, usize), devices: Value) -> Cluster {
    let pool = json!({"name": pool.0, "generation": 1, "resourceSliceCount": pool.1});
    let spec = json!({"driver": "d", "nodeName": node, "pool": pool, "devices": devices});
    cluster.object(
        "resource.k8s.io/v1/ResourceSlice",
        json!({"metadata": {"name": node}, "spec": spec}),
    )
}

fn with_claim(cluster: Cluster, name: &str, devices: Value, status: Value) -> Cluster {
    let metadata = json!({"name": name, "namespace": "default", "finalizers": [claim::FINALIZER]});
    cluster.object(
        claim::CLAIM,
        json!({"metadata": metadata, "spec": {"devices": devices}, "status": status}),
    )
}

fn wanting(cluster: Cluster, mut exactly: Value) -> Cluster {
    exactly["deviceClassName"] = "gpu".into();
    with_claim(
        cluster,
        "c",
        json!({"requests": [{"name": "r", "exactly": exactly}]}),
        json!({}),
    )
}

fn holding(result: Value) -> Value {
    json!({"allocation": {"devices": {"results": [result]}}})
}

fn pod() -> Value {
    json!({"metadata": {"name": "p", "uid": "1"}, "spec": {"resourceClaims": [{"name": "x", "resourceClaimName": "c"}]}})
}

/// What Reserve writes as the allocation on node `a`.
fn allocation(cluster: &mut Cluster) -> Value {
    cluster.reserve(&plugin(), pod(), "a");
    let body = cluster.writes()[0].splitn(4, ' ').last().unwrap();
    serde_json::from_str::<Value>(body).unwrap()["status"]["allocation"].take()
}

fn devices(cluster: &mut Cluster) -> Vec<Value> {
    let allocation = allocation(cluster);
    let results = allocation["devices"]["results"].as_array().unwrap();
    results.iter().map(|it| it["device"].clone()).collect()
}

#[test]
fn asking_for_more_devices_than_there_are_is_refused_without_a_long_search() {
    let cluster = with_slice(cluster("1.34"), "a", ("a", 1), gpus(31));
    assert_eq!(
        wanting(cluster, json!({"count": 32})).filter(&plugin(), pod()),
        [CANNOT; 2]
    );
}

#[test]
fn all_in_a_later_alternative_gets_every_device() {
    let alternatives = json!([{"name": "many", "deviceClassName": "gpu", "count": 4},
        {"name": "all", "deviceClassName": "gpu", "allocationMode": "All"}]);
    let cluster = with_slice(cluster("1.34"), "a", ("a", 1), gpus(3));
    let requests = json!({"requests": [{"name": "r", "firstAvailable": alternatives}]});
    assert_eq!(
        devices(&mut with_claim(cluster, "c", requests, json!({}))),
        ["gpu-0", "gpu-1", "gpu-2"]
    );
}

#[test]
fn a_pool_that_spans_nodes_is_whole() {
    for version in ["1.34", "1.37"] {
        let cluster = with_slice(cluster(version), "a", ("both", 2), gpus(1));
        let cluster = with_slice(cluster, "b", ("both", 2), json!([{"name": "other"}]));
        assert_eq!(
            wanting(cluster, json!({"allocationMode": "All"})).filter(&plugin(), pod()),
            ["pass"; 2]
        );
    }
}

#[test]
fn an_incomplete_pool_stops_all_on_its_own_node_alone() {
    let cluster = with_slice(cluster("1.34"), "a", ("a", 2), gpus(1));
    let cluster = with_slice(cluster, "b", ("b", 1), gpus(1));
    let verdicts = wanting(cluster, json!({"allocationMode": "All"})).filter(&plugin(), pod());
    assert!(
        verdicts[0].ends_with("resource pool d/a is currently being updated"),
        "{verdicts:?}"
    );
    assert_eq!(verdicts[1], "pass");
}

#[test]
fn admin_access_takes_a_device_in_use_and_holds_none() {
    let held = |admin_access: bool| {
        let result = json!({"request": "r", "driver": "d", "pool": "a", "device": "gpu-0", "adminAccess": admin_access});
        let cluster = with_slice(cluster("1.34"), "a", ("a", 1), gpus(1));
        with_claim(cluster, "other", json!({}), holding(result))
    };
    assert_eq!(
        wanting(held(false), json!({})).filter(&plugin(), pod())[0],
        CANNOT
    );
    assert_eq!(
        wanting(held(true), json!({})).filter(&plugin(), pod())[0],
        "pass"
    );
    let allocation = allocation(&mut wanting(held(false), json!({"adminAccess": true})));
    assert_eq!(allocation["devices"]["results"][0]["adminAccess"], true);
}

#[test]
fn the_allocation_has_the_configuration_of_the_class_and_then_of_the_claim() {
    let opaque = |of| json!({"driver": "d", "parameters": {"of": of}});
    let spec = json!({"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}], "config": [{"opaque": opaque("claim")}]});
    let cluster = with_slice(cluster("1.34"), "a", ("a", 1), gpus(1));
    assert_eq!(
        allocation(&mut with_claim(cluster, "c", spec, json!({})))["devices"]["config"],
        json!([{"source": "FromClass", "requests": ["r"], "opaque": opaque("class")}, {"source": "FromClaim", "opaque": opaque("claim")}])
    );
}

#[test]
fn a_shared_device_is_given_out_in_rounded_amounts_while_it_lasts() {
    let policy = json!({"default": "2G", "validRange": {"min": "2G", "step": "2G"}});
    let nic = json!([{"name": "nic", "allowMultipleAllocations": true, "capacity": {"bandwidth": {"value": "10G", "requestPolicy": policy}}}]);
    let asking = |bandwidth: &str| {
        let result = json!({"request": "r", "driver": "d", "pool": "a", "device": "nic", "shareID": "1", "consumedCapacity": {"bandwidth": "6G"}});
        let cluster = with_slice(cluster("1.36"), "a", ("a", 1), nic.clone());
        let cluster = with_claim(cluster, "other", json!({}), holding(result));
        wanting(
            cluster,
            json!({"capacity": {"requests": {"bandwidth": bandwidth}}}),
        )
    };
    let result = allocation(&mut asking("3G"))["devices"]["results"][0].take();
    assert_eq!(result["consumedCapacity"], json!({"bandwidth": "4G"}));
    assert_eq!(result["shareID"].as_str().unwrap().len(), 36);
    assert_eq!(asking("4001M").filter(&plugin(), pod())[0], CANNOT);
}

#[test]
fn unreserve_takes_only_its_own_pod_out_of_the_claim() {
    let user = |uid| json!({"resource": "pods", "name": "p", "uid": uid});
    let status = json!({"allocation": {}, "reservedFor": [user("0"), user("1")]});
    let mut cluster = with_claim(cluster("1.34"), "c", json!({}), status);
    cluster.unreserve(&plugin(), pod(), "a");
    let patch = json!({"status": {"reservedFor": [user("0")]}});
    assert_eq!(
        cluster.writes(),
        [format!("patch-status {} default/c {patch}", claim::CLAIM)]
    );
}

#[test]
fn a_costly_selector_is_judged_over_several_attempts() {
    let mut cluster = cluster("1.37");
    for number in 0..80 {
        let name = format!("n{number}");
        cluster = with_slice(cluster.node(&name, json!({})), &name, (&name, 1), gpus(8));
    }
    let costly = "lists.range(60).all(it, it >= 0)";
    let mut cluster = wanting(
        cluster,
        json!({"selectors": [{"cel": {"expression": costly}}]}),
    );
    let plugin = plugin();
    let mut passing = || {
        cluster
            .filter(&plugin, pod())
            .iter()
            .filter(|it| *it == "pass")
            .count()
    };
    assert!((1..80).contains(&passing()));
    assert_eq!(passing(), 80);
}
