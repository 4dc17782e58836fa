//! Full clusters on which a scheduler is at its worst, for benchmarks and for tests of counted work.

mod devices;
mod realistic;
mod storage;

use serde_json::{Value, json};

use crate::objects::{Extend, HOSTNAME, REQUIRED, ZONE, node, object, pod, pod_rule, spread};

pub type Objects = Box<dyn Iterator<Item = Value>>;

/// A cluster of any size, and pods to schedule on it.
pub struct Case {
    pub name: &'static str,
    /// The size at which it is benchmarked.
    pub nodes: usize,
    /// All that exists beforehand, given the number of nodes.
    pub cluster: fn(usize) -> Objects,
    /// The pending pod with this number, after any claim of its own.
    pub arrival: fn(usize) -> Vec<Value>,
}

const PODS_A_NODE: usize = 30;

pub const PLAIN: Case = Case {
    name: "plain",
    nodes: 5000,
    cluster: |count| Box::new(nodes(count, 32)),
    arrival: |number| vec![pod(&format!("plain-{number}"), "100m")],
};

/// Every node is full, and each pod needs two victims.
pub const PREEMPT: Case = Case {
    name: "preempt",
    nodes: 1000,
    cluster: |count| Box::new(running(count, PODS_A_NODE)),
    arrival: |number| vec![urgent("urgent", number, "2")],
};

pub const PREEMPT_SPREAD: Case = Case {
    name: "preempt-spread",
    arrival: |number| vec![urgent("urgent", number, "2").spec(spread("urgent", ZONE))],
    ..PREEMPT
};

/// No budget allows a disruption, so the search for victims goes through every node.
pub const BUDGETS: Case = Case {
    name: "budgets",
    nodes: 3000,
    cluster: |count| Box::new(running(count, PODS_A_NODE).chain(budgets(count, 0))),
    ..PREEMPT
};

/// There is room, but each zone already has the one replica that anti-affinity allows.
pub const ZONAL: Case = Case {
    name: "zonal",
    nodes: 500,
    cluster: |count| {
        let placed = (0..3).map(|number| zonal("first", number).on(&node_name(number)));
        Box::new(running(count, 2 * PODS_A_NODE).chain(placed))
    },
    arrival: |number| vec![zonal("zonal", number)],
};

/// Node affinity with a term for each of 5,000 hosts.
pub const TERMS: Case = Case {
    name: "terms",
    arrival: |number| {
        let term = |host| json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node_name(host)]}]});
        let terms: Vec<_> = (number..number + 5000).map(term).collect();
        let affinity =
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
        vec![pod(&format!("picky-{number}"), "100m").spec(affinity)]
    },
    ..PLAIN
};

pub use devices::DEVICES;
pub use realistic::{CEILING, REALISTIC, SERVICES};
pub use storage::{CAPACITY, CSI, LOCAL};

impl Case {
    pub fn arrivals(&self, count: usize) -> impl Iterator<Item = Value> + use<> {
        (0..count).flat_map(self.arrival)
    }
}

fn node_name(number: usize) -> String {
    format!("node-{number}")
}

fn zone_name(node: usize) -> String {
    format!("zone-{}", node % 3)
}

fn nodes(count: usize, cpus: usize) -> impl Iterator<Item = Value> {
    let room = json!({"memory": "128Gi"});
    (0..count).map(move |number| {
        node(&node_name(number), cpus as u32)
            .label(ZONE, &zone_name(number))
            .with(json!({"status": {"capacity": room, "allocatable": room}}))
    })
}

/// Nodes with one-CPU pods, whose labels all differ. There are as many applications as nodes.
fn running(count: usize, cpus: usize) -> impl Iterator<Item = Value> {
    let class = object(
        "scheduling.k8s.io/v1/PriorityClass",
        "high",
        json!({"value": 1000}),
    );
    let pods = (0..count * PODS_A_NODE).map(move |number| {
        pod(&format!("running-{number}"), "1")
            .label("app", &format!("app-{}", number % count))
            .label("index", &number.to_string())
            // No kubelet is there to end a graceful deletion.
            .spec(json!({"terminationGracePeriodSeconds": 0}))
            .on(&node_name(number / PODS_A_NODE))
    });
    [class].into_iter().chain(nodes(count, cpus)).chain(pods)
}

fn budgets(applications: usize, allowed: usize) -> impl Iterator<Item = Value> {
    (0..applications).map(move |number| {
        let app = format!("app-{number}");
        let rest = json!({
            "metadata": {"namespace": "default"},
            "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}},
            "status": {"disruptionsAllowed": allowed},
        });
        object("policy/v1/PodDisruptionBudget", &app, rest)
    })
}

fn urgent(app: &str, number: usize, cpu: &str) -> Value {
    pod(&format!("{app}-{number}"), cpu)
        .label("app", app)
        .spec(json!({"priorityClassName": "high", "priority": 1000}))
}

fn zonal(prefix: &str, number: usize) -> Value {
    urgent(prefix, number, "1")
        .label("app", "zonal")
        .spec(pod_rule("podAntiAffinity", "zonal", ZONE))
}
