//! Device classes, slices and claims, with the features that version 1.`minor` has on.

use serde_json::{Value, json};

use super::newer::push;
use super::{Generator, ZONES};
use crate::objects::{Extend, ZONE, name_of, object};

const GPU: &str = "gpu.example.com";
const NIC: &str = "nic.example.com";
/// The extended resource that the class `gpu` backs.
const BACKED: &str = "example.com/accelerator";
const SELECTORS: [&str; 9] = [
    r#"device.attributes["gpu.example.com"].model == "a100""#,
    r#"device.attributes["gpu.example.com"].model.upperAscii().matches("^[AH]1")"#,
    r#"device.attributes["gpu.example.com"].model in ["t4", "h100"]"#,
    r#"device.capacity["gpu.example.com"].memory.compareTo(quantity("40Gi")) >= 0"#,
    r#"device.capacity["gpu.example.com"].memory.isLessThan(quantity("50G"))"#,
    r#"device.attributes["gpu.example.com"].firmware.isGreaterThan(semver("1.2.0"))"#,
    r#"device.attributes["gpu.example.com"].?ecc.orValue(false)"#,
    r#"has(device.attributes["gpu.example.com"].ecc) || device.attributes["example.com"].numa == 0"#,
    r#"cel.bind(gpu, device.attributes["gpu.example.com"], gpu.firmware.major() < 2 && gpu.model != "t4")"#,
];

/// Adds devices to one cluster, and claims to its pending pods.
pub struct Devices<'a> {
    generator: &'a mut Generator,
    minor: u16,
    /// Such a cluster gets no request for `All`, where Berth departs from kube-scheduler on purpose.
    has_incomplete_pools: bool,
    objects: Vec<Value>,
    /// The claims in the namespace `default` that have devices already.
    allocated: Vec<String>,
}

impl<'a> Devices<'a> {
    pub fn new(generator: &'a mut Generator, minor: u16) -> Self {
        let mut devices = Self {
            has_incomplete_pools: generator.chance(25),
            generator,
            minor,
            objects: Vec::new(),
            allocated: Vec::new(),
        };
        devices.add_classes();
        devices.add_network();
        for node in devices.generator.node_names.clone() {
            if devices.chance(80) {
                devices.add_gpus(&node);
            }
        }
        if devices.chance_since(37, 40) {
            let selector = json!({"driver": GPU, "device": "gpu-1"});
            let spec = json!({"deviceSelector": selector, "taint": {"key": "worn", "effect": "NoSchedule"}});
            devices.add("DeviceTaintRule", "worn", json!({"spec": spec}));
        }
        devices
    }

    pub fn into_objects(self) -> Vec<Value> {
        self.objects
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.generator.chance(percent)
    }

    fn chance_since(&mut self, minor: u16, percent: u32) -> bool {
        self.minor >= minor && self.chance(percent)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.generator.pick(choices)
    }

    fn add(&mut self, kind: &str, name: &str, rest: Value) {
        let kind = format!("resource.k8s.io/v1/{kind}");
        self.objects.push(object(&kind, name, rest));
    }

    fn add_classes(&mut self) {
        for (name, driver) in [("gpu", GPU), ("nic", NIC)] {
            let mut spec = json!({"selectors": [cel(&format!("device.driver == {driver:?}"))]});
            if name == "gpu" && self.minor >= 36 {
                spec["extendedResourceName"] = BACKED.into();
            }
            self.add("DeviceClass", name, json!({"spec": spec}));
        }
    }

    /// A pool that belongs to no one node.
    fn add_network(&mut self) {
        let zone = json!({"key": ZONE, "operator": "In", "values": [self.pick(&ZONES), self.pick(&ZONES)]});
        let selector = json!({"nodeSelectorTerms": [{"matchExpressions": [zone]}]});
        let reach = self.pick(&[json!({"allNodes": true}), json!({"nodeSelector": selector})]);
        let is_per_device = self.chance_since(36, 30);
        let mut devices = Vec::new();
        for number in 0..3 {
            let mut device = json!({"name": format!("nic-{number}"), "attributes": {"example.com/numa": {"int": number % 2}}});
            if is_per_device {
                let node = json!({"nodeName": self.generator.node_name()});
                device = device.with(self.pick(&[reach.clone(), node]));
            }
            if self.chance_since(36, 50) {
                let policy = self.pick(&[
                    Value::Null,
                    json!({"default": "2G", "validRange": {"min": "2G", "step": "2G"}}),
                    json!({"default": "1G", "validValues": ["1G", "5G"]}),
                ]);
                let bandwidth = json!({"value": "10G"}).with(json!({"requestPolicy": policy}));
                device = device.with(
                    json!({"allowMultipleAllocations": true, "capacity": {"bandwidth": bandwidth}}),
                );
            }
            devices.push(device);
        }
        let reach = if is_per_device {
            json!({"perDeviceNodeSelection": true})
        } else {
            reach
        };
        let pool = json!({"name": "network", "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": NIC, "pool": pool, "devices": devices}).with(reach);
        self.add("ResourceSlice", "network", json!({"spec": spec}));
    }

    fn add_gpus(&mut self, node: &str) {
        let is_partitioned = self.chance_since(36, 30);
        let gpus: Vec<_> = (0..1 + self.generator.below(5))
            .map(|number| self.gpu(number, is_partitioned))
            .collect();
        let mut contents: Vec<_> = gpus.chunks(3).map(|it| json!({"devices": it})).collect();
        if is_partitioned {
            let counters = json!([{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]);
            contents.push(json!({"sharedCounters": counters}));
        }
        let missing = usize::from(self.has_incomplete_pools && self.chance(30));
        let slice = |generation: u32, count: usize, content: Value| {
            let pool = json!({"name": node, "generation": generation, "resourceSliceCount": count});
            json!({"spec": {"driver": GPU, "nodeName": node, "pool": pool}}).spec(content)
        };
        let count = contents.len() + missing;
        for (number, content) in contents.into_iter().enumerate() {
            let name = format!("{node}-{number}");
            self.add("ResourceSlice", &name, slice(2, count, content));
        }
        if self.chance(15) {
            let outdated = slice(1, 1, json!({"devices": [self.gpu(9, false)]}));
            self.add("ResourceSlice", &format!("{node}-outdated"), outdated);
        }
        if self.chance(50) {
            let gpu = self.pick(&gpus);
            self.add_allocated(node, gpu["name"].as_str().unwrap());
        }
    }

    fn gpu(&mut self, number: usize, is_partition: bool) -> Value {
        let memory = json!({"memory": {"value": self.pick(&["16Gi", "40Gi", "80Gi"])}});
        let mut gpu = json!({"name": format!("gpu-{number}"), "capacity": memory, "attributes": {
            "model": {"string": self.pick(&["a100", "a100", "h100", "t4"])},
            "firmware": {"version": self.pick(&["1.2.0", "1.10.0", "2.0.0-rc.1"])},
            "example.com/numa": {"int": self.generator.below(2)}}});
        if self.chance(85) {
            gpu["attributes"]["ecc"] = json!({"bool": self.chance(70)});
        }
        if is_partition {
            gpu["consumesCounters"] = json!([{"counterSet": "card", "counters": memory}]);
        }
        if self.chance_since(36, 20) {
            let effect = self.pick(&["NoSchedule", "NoExecute", "None"]);
            gpu["taints"] = json!([{"key": "hot", "value": "yes", "effect": effect}]);
        }
        if self.chance_since(36, 10) {
            gpu = gpu.with(
                json!({"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}),
            );
        }
        gpu
    }

    /// Another pod has it reserved, so that no PostFilter frees it.
    fn add_allocated(&mut self, node: &str, device: &str) {
        let name = format!("held-on-{node}");
        let request = json!({"name": "r0", "exactly": {"deviceClassName": "gpu"}});
        let result = json!({"request": "r0", "driver": GPU, "pool": node, "device": device});
        let here = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        let allocation = json!({"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [here]}]}});
        let user = json!({"resource": "pods", "name": "user", "uid": "user"});
        let claim = json!({"metadata": {"namespace": "default"}, "spec": {"devices": {"requests": [request]}},
            "status": {"allocation": allocation, "reservedFor": [user]}});
        self.add("ResourceClaim", &name, claim);
        self.allocated.push(name);
    }

    /// Gives the pod new claims, a claim that others have, an extended resource, or nothing.
    pub fn claiming(&mut self, mut pod: Value) -> Value {
        let namespace = pod["metadata"]["namespace"].clone();
        let mut names = Vec::new();
        for number in 0..self.pick(&[0, 0, 0, 1, 1, 1, 2]) {
            let name = format!("{}-{number}", name_of(&pod));
            let claim =
                json!({"metadata": {"namespace": namespace}, "spec": {"devices": self.demands()}});
            self.add("ResourceClaim", &name, claim);
            names.push(name);
        }
        if namespace == "default" && !self.allocated.is_empty() && self.chance(10) {
            names.push(self.generator.pick(&self.allocated));
        }
        for name in names {
            let entry = json!({"name": name, "resourceClaimName": name});
            push(&mut pod["spec"]["resourceClaims"], entry);
        }
        if pod["spec"].get("resources").is_none() && self.chance_since(36, 15) {
            let resource = self.pick(&[BACKED, "deviceclass.resource.kubernetes.io/gpu"]);
            let amount = json!({resource: self.pick(&["1", "2"])});
            let resources = json!({"requests": amount, "limits": amount});
            pod = pod.spec(json!({"containers": [{"resources": resources}]}));
        }
        pod
    }

    fn demands(&mut self) -> Value {
        let mut requests = Vec::new();
        for number in 0..self.pick(&[1, 1, 2]) {
            let name = format!("r{number}");
            if self.chance(30) {
                let alternatives: Vec<_> = (0..self.pick(&[2, 3]))
                    .map(|number| self.request().with(json!({"name": format!("s{number}")})))
                    .collect();
                requests.push(json!({"name": name, "firstAvailable": alternatives}));
            } else {
                requests.push(json!({"name": name, "exactly": self.request()}));
            }
        }
        let mut demands = json!({"requests": requests});
        if self.chance(30) {
            let is_distinct = self.chance_since(36, 30);
            let rule = if is_distinct {
                "distinctAttribute"
            } else {
                "matchAttribute"
            };
            let attribute = self.pick(&["example.com/numa", "gpu.example.com/model"]);
            let covered = self.pick(&[json!([]), json!(["r0"])]);
            demands["constraints"] = json!([{rule: attribute, "requests": covered}]);
        } else if !self.has_incomplete_pools && self.chance(15) {
            let all = json!({"deviceClassName": "gpu", "allocationMode": "All", "selectors": [cel(self.pick(&SELECTORS))]});
            demands["requests"][0] = json!({"name": "r0", "exactly": all});
        }
        demands
    }

    fn request(&mut self) -> Value {
        let class = match self.generator.below(50) {
            0 => "absent",
            1..12 => "nic",
            _ => "gpu",
        };
        let mut request = json!({"deviceClassName": class, "count": self.pick(&[1, 1, 1, 2, 3])});
        if class == "gpu" && self.chance(55) {
            request["selectors"] = json!([cel(self.pick(&SELECTORS))]);
        }
        if self.chance_since(36, 30) {
            request["tolerations"] = self.pick(&[
                json!([{"key": "hot", "value": "yes", "effect": "NoSchedule"}]),
                json!([{"key": "worn", "operator": "Exists"}]),
                json!([{"operator": "Exists"}]),
            ]);
        }
        if class == "nic" && self.chance_since(36, 60) {
            request["capacity"] =
                json!({"requests": {"bandwidth": self.pick(&["1G", "3G", "7G"])}});
        }
        request
    }
}

fn cel(expression: &str) -> Value {
    json!({"cel": {"expression": expression}})
}
