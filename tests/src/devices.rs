//! Short ways to write the objects of dynamic resource allocation.

use serde_json::{Value, json};

use crate::objects::{Extend, object, pod};

pub const DRIVER: &str = "gpu.example.com";

/// The class `gpu`, which has every device of the driver.
pub fn class() -> Value {
    let spec = selecting(&format!("device.driver == {DRIVER:?}"));
    object(
        "resource.k8s.io/v1/DeviceClass",
        "gpu",
        json!({"spec": spec}),
    )
}

/// A node's whole pool, of the devices `gpu-0` and so on.
pub fn slice(node: &str, count: usize) -> Value {
    let device = |index: usize| {
        json!({"name": format!("gpu-{index}"), "capacity": {"memory": {"value": "80Gi"}}, "attributes": {
            "index": {"int": index}, "model": {"string": "NVIDIA H100 80GB HBM3"}, "driverVersion": {"version": "570.86.15"},
            "uuid": {"string": format!("GPU-{node}-{index}")}, "numa": {"int": index / 4}}})
    };
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let devices: Vec<_> = (0..count).map(device).collect();
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
    object(
        "resource.k8s.io/v1/ResourceSlice",
        node,
        json!({"spec": spec}),
    )
}

/// What a class or a request has to select by this CEL expression.
pub fn selecting(expression: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": expression}}]})
}

/// A claim with one request, named `gpu`, for so many of the class `gpu`.
pub fn claim(name: &str, count: usize) -> Value {
    claim_for(name, json!({"count": count}))
}

/// As `claim`, with any keys of the request's `exactly`.
pub fn claim_for(name: &str, exactly: Value) -> Value {
    let request =
        json!({"name": "gpu", "exactly": json!({"deviceClassName": "gpu"}).with(exactly)});
    let rest =
        json!({"metadata": {"namespace": "default"}, "spec": {"devices": {"requests": [request]}}});
    object("resource.k8s.io/v1/ResourceClaim", name, rest)
}

/// The template that makes claims like this one.
pub fn template(mut claim: Value) -> Value {
    claim["spec"] = json!({"spec": claim["spec"]});
    claim.with(json!({"kind": "ResourceClaimTemplate"}))
}

/// A pod's spec that uses a claim.
pub fn using(claim: &str) -> Value {
    json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]})
}

/// A pod's spec that gets a claim of its own from a template.
pub fn using_template(template: &str) -> Value {
    json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]})
}

/// The devices of a claim, each as `POOL/DEVICE`.
pub fn allocated_to(claim: &Value) -> Vec<String> {
    let results = claim["status"]["allocation"]["devices"]["results"].as_array();
    let name = |it: &Value| format!("{}/{}", it["pool"], it["device"]).replace('"', "");
    results.into_iter().flatten().map(name).collect()
}

/// A claim that cannot be met, which a search of 31 devices finds out only at its last request.
pub fn exploding_claim(name: &str) -> Value {
    let request = |number: usize, exactly: Value| json!({"name": format!("r{number}"), "exactly": json!({"deviceClassName": "gpu"}).with(exactly)});
    let mut requests: Vec<_> = (0..10)
        .map(|number| request(number, json!({"count": 2})))
        .collect();
    let few =
        selecting(&format!("device.attributes[{DRIVER:?}].index < 4")).with(json!({"count": 3}));
    requests.extend([request(10, few.clone()), request(11, few)]);

    claim(name, 1).spec(json!({"devices": {"requests": requests}}))
}

/// The class `gpu`, standing for the extended resource `example.com/gpu`.
pub fn backing_class() -> Value {
    class().spec(json!({"extendedResourceName": "example.com/gpu"}))
}

/// A pod that asks for so many of `example.com/gpu`.
pub fn asking(name: &str, count: &str) -> Value {
    let amount = json!({"example.com/gpu": count});
    pod(name, "1")
        .spec(json!({"containers": [{"resources": {"requests": amount, "limits": amount}}]}))
}
