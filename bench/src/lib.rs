//! The cluster and the backlogs that every benchmark uses.

use berth_tests::objects::{Extend, HOSTNAME, ZONE, node, pod, pod_rule, spread};
use serde_json::{Value, json};

/// The usual number of nodes, and of pods in a backlog.
pub const SIZE: usize = 5000;
const APPLICATIONS: usize = 100;

/// A kind of backlog.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Workload {
    /// All alike
    Basic,
    /// Every pod's requests differ
    Unique,
    /// Hard zone spread within the application
    Spread,
    /// Required anti-affinity by host within the application
    Anti,
    /// A fifth each with spread, anti-affinity and a node selector
    Mixed,
}

impl std::fmt::Display for Workload {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Nodes of three sizes, in five zones and four pools.
pub fn nodes(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| {
        let cpus = [16, 32, 64][number % 3];
        let room = json!({"memory": format!("{}Gi", cpus * 4)});
        node(&format!("node-{number:05}"), cpus)
            .label(ZONE, &format!("zone-{}", number % 5))
            .label("pool", &format!("pool-{}", number % 4))
            .with(json!({"status": {"capacity": room, "allocatable": room}}))
    })
}

impl Workload {
    /// Pods of 100 applications, in a random order that is the same in every run.
    pub fn pods(self, count: usize) -> impl Iterator<Item = Value> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..count).map(move |number| {
            let application = random.usize(..APPLICATIONS);
            let app = format!("app-{application}");
            let (millicores, kibibytes) = match self {
                Self::Unique => (100 + number % 900, (256 << 10) + number),
                Self::Mixed => (100 + application * 10, (128 + application * 16) << 10),
                _ => (500, 1 << 20),
            };
            let rule = match (self, application % 5) {
                (Self::Spread, _) | (Self::Mixed, 0) => spread(&app, ZONE),
                (Self::Anti, _) | (Self::Mixed, 1) => pod_rule("podAntiAffinity", &app, HOSTNAME),
                (Self::Mixed, 2) => {
                    json!({"nodeSelector": {"pool": format!("pool-{}", application % 4)}})
                }
                _ => json!({}),
            };
            let requests = json!({"memory": format!("{kibibytes}Ki")});
            let container =
                json!({"image": format!("{app}:1"), "resources": {"requests": requests}});
            pod(&format!("pod-{number:06}"), &format!("{millicores}m"))
                .label("app", &app)
                .spec(json!({"containers": [container]}))
                .spec(rule)
        })
    }
}
