//! What `simulate` and `explain` say of devices.

use std::collections::BTreeMap;

use berth_tests::devices::{claim, class, slice, template, using, using_template};
use berth_tests::objects::{Extend, list, node, object, pod};
use berth_tests::{Devices, Generator, seeds};
use serde_json::{Value, json};

use crate::decisions::run;
use crate::support::{Folder, placements};

fn cluster() -> Vec<Value> {
    vec![
        class(),
        node("a", 8),
        slice("a", 3),
        node("b", 8),
        slice("b", 1),
    ]
}

#[test]
fn each_replica_gets_a_claim_from_its_template_until_the_devices_run_out() {
    let spec = pod("", "1").spec(using_template("one"))["spec"].take();
    let deployment = object(
        "apps/v1/Deployment",
        "web",
        json!({"spec": {"replicas": 5, "template": {"spec": spec}}}),
    );
    let objects = [cluster(), vec![template(claim("one", 1)), deployment]].concat();
    let placements = run(&["simulate", "-o", "json"], objects).json()["placements"].take();
    let placements = placements.as_array().unwrap();

    let device =
        |it: &Value| format!("{}/{}", it["node"], it["devices"][0]["device"]).replace('"', "");
    let mut devices: Vec<_> = placements[..4].iter().map(device).collect();
    devices.sort();
    assert_eq!(devices, ["a/gpu-0", "a/gpu-1", "a/gpu-2", "b/gpu-0"]);
    let lacking = &placements[4]["deviceRequests"][0];
    assert_eq!(
        (&lacking["wants"], &lacking["nodes"]),
        (&json!("1 of gpu"), &json!(0))
    );
}

#[test]
fn explain_names_the_devices_or_the_request_that_no_node_meets() {
    let both = json!({"resourceClaims": [{"name": "x", "resourceClaimName": "two"}, {"name": "y", "resourceClaimName": "four"}]});
    let pods = vec![
        claim("two", 2),
        claim("four", 4),
        pod("fits", "1").spec(using("two")),
        pod("large", "1").spec(both),
    ];
    let objects = [cluster(), pods].concat();
    let explained = run(&["explain", "-o", "json"], objects.clone()).json();
    let device = |name| json!({"claim": "two", "request": "gpu", "driver": "gpu.example.com", "pool": "a", "device": name});
    assert_eq!(
        explained[0]["devices"],
        json!([device("gpu-0"), device("gpu-1")])
    );
    assert_eq!(
        explained[1]["deviceRequests"],
        json!([{"claim": "two", "request": "gpu", "wants": "2 of gpu", "nodes": 1},
               {"claim": "four", "request": "gpu", "wants": "4 of gpu", "nodes": 0}])
    );
    let table = run(&["explain"], objects);
    for text in [
        "gpu.example.com/a/gpu-1",
        "4 of gpu (claim four, request gpu)",
    ] {
        assert!(table.success().contains(text), "{text}");
    }
}

#[test]
fn the_result_cache_changes_no_allocation_and_no_gpu_is_given_twice() {
    let mut given = 0;
    for seed in seeds(4) {
        let mut generator = Generator::new(seed);
        let mut objects: Vec<_> = generator
            .node_names
            .iter()
            .map(|name| node(name, 64))
            .collect();
        let mut devices = Devices::new(&mut generator, 37);
        objects.extend((0..60).map(|number| devices.claiming(pod(&format!("p{number}"), "1"))));
        objects.extend(devices.into_objects());
        let simulate = ["simulate", "-o", "json", "--kubernetes=1.37"];
        let [cached, fresh] = [&[][..], &["--no-result-cache"]].map(|flags| {
            run(&[&simulate, flags].concat(), objects.clone()).json()["placements"].take()
        });
        assert_eq!(cached, fresh, "seed {seed}");

        let mut holders = BTreeMap::new();
        let placements = cached.as_array().unwrap().iter();
        let devices = placements.flat_map(|it| it["devices"].as_array().into_iter().flatten());
        for device in devices.filter(|it| it["driver"] == "gpu.example.com") {
            let holder = holders.entry(format!("{}/{}", device["pool"], device["device"]));
            assert_eq!(
                *holder.or_insert(&device["claim"]),
                &device["claim"],
                "seed {seed}"
            );
        }
        given += holders.len();
    }
    assert!(given > 20, "only {given} devices were given");
}

#[test]
fn a_profile_without_the_plugin_binds_no_pod_that_needs_devices() {
    let folder = Folder::new();
    folder.write(
        "berth.yaml",
        "plugins: {filter: [{name: NodeResourcesFit}]}",
    );
    let objects = [
        cluster(),
        vec![claim("c", 1), pod("p", "1").spec(using("c"))],
    ]
    .concat();
    let outcome = folder.berth_with_stdin(
        &["simulate", "-o", "json", "--config=berth.yaml", "-f", "-"],
        list(objects),
    );
    assert_eq!(
        placements(&outcome),
        [
            "default/p: Scheduling is blocked: the pod needs devices, and its profile lacks DynamicResources"
        ]
    );
}
