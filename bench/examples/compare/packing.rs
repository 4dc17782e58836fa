//! The experiment of Weng et al. (USENIX ATC 2023) on Alibaba's openb trace.
//!
//! Pods arrive in a random order until they ask for 130% of the GPUs. None leaves or preempts.

use std::collections::HashSet;
use std::path::Path;

use berth_tests::objects::{Extend, node, pod};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::offline::Input;

const GPU: &str = "nvidia.com/gpu";
const MODEL: &str = "nvidia.com/gpu.product";

pub const MEASURES: [&str; 5] = [
    "% used at 100%",
    "% used at 120%",
    "% used at 130%",
    "8-GPU pods by 90%",
    "of those, unplaced",
];

#[derive(Deserialize)]
struct NodeRow {
    sn: String,
    cpu_milli: u64,
    memory_mib: u64,
    gpu: u64,
    model: String,
}

#[derive(Clone, Deserialize)]
struct PodRow {
    cpu_milli: u64,
    memory_mib: u64,
    num_gpu: u64,
    gpu_milli: u64,
    gpu_spec: String,
}

/// The folder has `nodes.csv` and `pods.csv`.
pub fn run(berth: &Path, trace: &Path, config: &str, seed: u64) -> [f64; 5] {
    let mut nodes: Vec<NodeRow> = rows(&trace.join("nodes.csv"));
    nodes.retain(|node| node.gpu > 0);
    let capacity: u64 = nodes.iter().map(|node| 1000 * node.gpu).sum();
    let pods = arrivals(rows(&trace.join("pods.csv")), capacity, seed);

    let manifests = pods
        .iter()
        .enumerate()
        .map(|(number, row)| row.manifest(number));
    let input = Input::with_cluster(berth, nodes.iter().map(NodeRow::manifest), manifests);
    let placements = input.placements(&[
        "--config",
        &input.config(config),
        "--seed",
        &seed.to_string(),
    ]);
    let placed = placements.iter().filter(|it| it["node"].is_string());
    let placed: HashSet<&str> = placed.filter_map(|it| it["pod"].as_str()).collect();

    let mut measures = [0.0; 5];
    let (mut arrived, mut allocated) = (0, 0);
    for (number, row) in pods.iter().enumerate() {
        let is_placed = placed.contains(&*format!("default/p{number}"));
        arrived += row.gpu();
        allocated += if is_placed { row.gpu() } else { 0 };
        for (measure, percent) in measures.iter_mut().zip([100, 120, 130]) {
            if 100 * arrived <= percent * capacity {
                *measure = 100.0 * allocated as f64 / capacity as f64;
            }
        }
        if row.num_gpu == 8 && 100 * arrived <= 90 * capacity {
            measures[3] += 1.0;
            measures[4] += f64::from(!is_placed);
        }
    }
    measures
}

/// The trace's pods, shuffled, and then more that are drawn from them.
fn arrivals(mut pods: Vec<PodRow>, capacity: u64, seed: u64) -> Vec<PodRow> {
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut pods);
    let count = pods.len();
    let mut requested: u64 = pods.iter().map(PodRow::gpu).sum();
    assert!(requested > 0, "the trace has no pod that asks for a GPU");
    while 100 * requested < 130 * capacity {
        let drawn = pods[random.usize(..count)].clone();
        requested += drawn.gpu();
        pods.push(drawn);
    }
    pods
}

fn rows<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    let rows = csv::Reader::from_path(path).and_then(|reader| reader.into_deserialize().collect());
    rows.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

impl NodeRow {
    fn manifest(&self) -> Value {
        let room = json!({"cpu": format!("{}m", self.cpu_milli), "memory": format!("{}Mi", self.memory_mib), GPU: self.gpu.to_string()});
        node(&self.sn, 0)
            .label(MODEL, &self.model)
            .with(json!({"status": {"capacity": room, "allocatable": room}}))
    }
}

impl PodRow {
    /// In thousandths.
    fn gpu(&self) -> u64 {
        self.num_gpu * self.gpu_milli
    }

    fn manifest(&self, number: usize) -> Value {
        let mut requests = json!({"memory": format!("{}Mi", self.memory_mib)});
        let mut pod = pod(&format!("p{number}"), &format!("{}m", self.cpu_milli));
        match self.gpu() {
            0 => {}
            share @ 1..1000 => pod = pod.annotation("berth.dev/gpu-share", &format!("{share}m")),
            _ => requests[GPU] = self.num_gpu.to_string().into(),
        }
        if !self.gpu_spec.is_empty() {
            let models = json!({"key": MODEL, "operator": "In", "values": Vec::from_iter(self.gpu_spec.split('|'))});
            let required = json!({"nodeSelectorTerms": [{"matchExpressions": [models]}]});
            pod = pod.spec(
                json!({"affinity": {"nodeAffinity": {berth_tests::objects::REQUIRED: required}}}),
            );
        }
        pod.spec(json!({"containers": [{"resources": {"requests": requests}}]}))
    }
}
