//! Seeded clusters that use every rule of the default profile, and that the API server accepts.

mod devices;
mod newer;
mod pods;
mod storage;

use serde_json::{Value, json};

pub use self::devices::Devices;
use crate::objects::{Extend, HOSTNAME, ZONE, object};

const NAMESPACES: [&str; 3] = ["default", "shop", "batch"];
const APPS: [&str; 4] = ["web", "db", "cache", "job"];
const ZONES: [&str; 3] = ["x", "y", "z"];
/// Each with its size in MiB.
const IMAGES: [(&str, u64); 4] = [
    ("small:1", 30),
    ("medium:latest", 400),
    ("large:2", 1500),
    ("huge:3", 4000),
];
/// Each with its value and its preemption policy.
const PRIORITIES: [(&str, i32, &str); 4] = [
    ("low", -5, "PreemptLowerPriority"),
    ("mid", 100, "PreemptLowerPriority"),
    ("high", 1000, "PreemptLowerPriority"),
    ("polite", 1000, "Never"),
];

pub struct Generator {
    random: fastrand::Rng,
    pub node_names: Vec<String>,
    /// Gives each running pod a start time of its own, so that preemption has no ties.
    started: u32,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            node_names: (0..random.usize(3..14))
                .map(|number| format!("node-{number}"))
                .collect(),
            random,
            started: 0,
        }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.random.usize(..limit)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn node_name(&mut self) -> String {
        self.node_names[self.random.usize(..self.node_names.len())].clone()
    }

    /// Null, which `with` leaves out, in the other cases.
    fn maybe(&mut self, percent: u32, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.chance(percent) {
            make(self)
        } else {
            Value::Null
        }
    }

    fn one_or_two(&mut self, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..if self.chance(25) { 2 } else { 1 })
            .map(|_| make(self))
            .collect()
    }

    pub fn node(&mut self, name: &str) -> Value {
        let room = json!({"cpu": self.pick(&["2", "4", "8", "3500m"]), "memory": self.pick(&["4Gi", "8Gi", "20G"]),
            "pods": self.pick(&["4", "110", "110", "110"])})
        .with(json!({"ephemeral-storage": self.maybe(70, |_| "20Gi".into()), "nvidia.com/gpu": self.maybe(40, |it| it.pick(&["1", "4"]).into())}));
        let labels = json!({HOSTNAME: name}).with(json!({
            ZONE: self.maybe(90, |it| it.pick(&ZONES).into()),
            "pool": self.maybe(80, |it| it.pick(&["general", "spot"]).into()),
            "gen": self.maybe(70, |it| it.pick(&["1", "2", "3", "new"]).into()),
        }));
        let taints = [
            ("dedicated", "NoSchedule", 12),
            ("draining", "NoExecute", 5),
            ("slow", "PreferNoSchedule", 25),
            ("old", "PreferNoSchedule", 15),
        ];
        let taints = taints
            .into_iter()
            .filter(|(_, _, percent)| self.chance(*percent));
        let taints: Vec<_> = taints
            .map(|(key, effect, _)| json!({"key": key, "value": "yes", "effect": effect}))
            .collect();
        let images = IMAGES.into_iter().filter(|_| self.chance(40));
        let images: Vec<_> = images
            .map(|(name, mib)| json!({"names": [name], "sizeBytes": mib << 20}))
            .collect();
        let spec = json!({"unschedulable": self.chance(7), "taints": taints});
        object(
            "v1/Node",
            name,
            json!({"metadata": {"labels": labels}, "spec": spec, "status": {"capacity": room, "allocatable": room, "images": images}}),
        )
    }

    /// What must exist before pods can. It is the same for every seed.
    pub fn foundation() -> Vec<Value> {
        let namespaces = NAMESPACES[1..]
            .iter()
            .map(|name| object("v1/Namespace", name, json!({})).label("team", name));
        let classes = PRIORITIES.map(|(name, value, policy)| {
            object(
                "scheduling.k8s.io/v1/PriorityClass",
                name,
                json!({"value": value, "preemptionPolicy": policy}),
            )
        });
        namespaces.chain(classes).collect()
    }

    /// Services, ReplicaSets, disruption budgets and storage. Each call draws on the same names.
    pub fn objects(&mut self) -> Vec<Value> {
        let mut objects = self.storage();
        for (namespace, app) in NAMESPACES
            .into_iter()
            .flat_map(|namespace| APPS.map(|app| (namespace, app)))
        {
            let (labels, selector) = (json!({"app": app}), json!({"matchLabels": {"app": app}}));
            let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "app"}]}});
            let status = json!({"disruptionsAllowed": self.below(2), "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
            for (kind, percent, rest) in [
                (
                    "v1/Service",
                    25,
                    json!({"spec": {"selector": labels, "clusterIP": "None"}}),
                ),
                (
                    "apps/v1/ReplicaSet",
                    40,
                    json!({"spec": {"selector": selector, "template": template}}),
                ),
                (
                    "policy/v1/PodDisruptionBudget",
                    30,
                    json!({"spec": {"selector": selector, "minAvailable": 1}, "status": status}),
                ),
            ] {
                if self.chance(percent) {
                    objects.push(
                        object(kind, app, rest).with(json!({"metadata": {"namespace": namespace}})),
                    );
                }
            }
        }
        objects
    }

    /// Nodes, running pods and other objects.
    pub fn cluster(&mut self) -> Vec<Value> {
        let mut cluster = self.objects();
        for name in self.node_names.clone() {
            cluster.push(self.node(&name));
            cluster.extend(
                (0..self.below(6))
                    .map(|number| self.running_pod(&format!("{name}-pod-{number}"), &name)),
            );
        }
        cluster
    }
}
