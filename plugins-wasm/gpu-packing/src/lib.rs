//! Packs whole and shared GPUs, by fragmentation gradient descent (Weng et al., USENIX ATC 2023).
//!
//! A node's fragments are the free GPU that a typical pod could not use there. A pod goes where it
//! adds the fewest. What is typical is learned from the pods that the cluster runs.

mod workload;

use std::collections::BTreeMap;

use berth_sdk::gpus::{DEVICE, Gpus, SHARE, WHOLE, parse_share};
use berth_sdk::{BatchScore, Node, Nodes, Plugin, Pod, Reservation, Reserve, Reserved, Result};
use serde::Deserialize;

use self::workload::{Shape, Workload};

/// When nodes tie, this much free CPU counts as much as one free GPU.
const MILLICORES_FOR_GPU: f64 = 16_000.0;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GpuPacking {
    /// The extended resource that counts a node's devices.
    resource: String,
}

berth_sdk::export!(GpuPacking: BatchScore, Reserve);

impl Default for GpuPacking {
    fn default() -> Self {
        Self {
            resource: "nvidia.com/gpu".into(),
        }
    }
}

impl Plugin for GpuPacking {
    const READS: &[&str] = &[
        "pod:metadata.annotations[berth.dev/gpu-share]",
        "pod:nonZeroRequests[cpu]",
        "node:allocatable",
        "node:requested",
        "cluster:pods",
    ];

    fn reads(&self) -> Vec<String> {
        vec![format!("pod:requests[{}]", self.resource)]
    }
}

/// What a node has free.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Room {
    cpu: i64,
    gpus: Gpus,
}

/// The best way to put a pod on a node.
struct Fit {
    score: f64,
    /// For a pod that asks for a share.
    device: Option<i64>,
}

impl BatchScore for GpuPacking {
    type State = Shape;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Shape>> {
        Ok(Some(self.shape_of(pod)))
    }

    fn score_batch(&self, shape: &Shape, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let workload = Workload::of(nodes, &self.resource)?;
        // Most nodes are like some other, and empty ones most of all.
        let mut known = BTreeMap::new();
        let score = |node| {
            let entry = known.entry(self.room_on(node)?);
            Ok(*entry.or_insert_with_key(|room| best_fit(shape, room, &workload).score))
        };
        nodes.iter().map(score).collect()
    }
}

impl Reserve for GpuPacking {
    /// It runs after GpuShare, whose choice of device it replaces.
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved> {
        let shape = self.shape_of(pod);
        let mut reservation = Reservation::default();
        if shape.share > 0 {
            let workload = Workload::of(node.in_batch().0, &self.resource)?;
            if let Some(device) = best_fit(&shape, &self.room_on(node)?, &workload).device {
                reservation = reservation.annotate(DEVICE, device.to_string());
            }
        }
        Ok(Reserved::Accept(reservation))
    }
}

impl GpuPacking {
    fn shape_of(&self, pod: &Pod) -> Shape {
        Shape {
            cpu: pod.non_zero_request("cpu"),
            whole: pod.request(&self.resource),
            share: pod.annotation(SHARE).and_then(parse_share).unwrap_or(0),
        }
    }

    fn room_on(&self, node: Node) -> Result<Room> {
        Ok(Room {
            cpu: node.free("cpu"),
            gpus: Gpus::of(node, &self.resource)?,
        })
    }
}

impl Room {
    /// In GPUs.
    fn free_gpu(&self) -> f64 {
        self.gpus.unused().max(0) as f64 + self.gpus.remainders().sum::<u64>() as f64 / WHOLE as f64
    }
}

fn best_fit(shape: &Shape, before: &Room, workload: &Workload) -> Fit {
    let fragments = workload.fragments(before);
    let mut after = before.clone();
    after.cpu = after.cpu.saturating_sub(shape.cpu);
    after.gpus.take_whole(shape.whole);
    let score = |after: &Room| {
        // Rounding makes small differences into ties, and those go to the fullest node. The method
        // depends on that: with ties broken at random, it strands twice as many GPUs.
        let gain = fragments - workload.fragments(after);
        let left = after.free_gpu() + after.cpu.max(0) as f64 / MILLICORES_FOR_GPU;
        (100.0 / (1.0 + (-gain).exp())).floor().min(99.0) + 0.5 / (1.0 + left)
    };
    if shape.share == 0 {
        return Fit {
            score: score(&after),
            device: None,
        };
    }
    let mut best = Fit {
        score: 0.0,
        device: None,
    };
    for device in after.gpus.choices_for(shape.share) {
        let mut after = after.clone();
        after.gpus.take_share(device, shape.share);
        let score = score(&after);
        if score > best.score {
            best = Fit {
                score,
                device: Some(device),
            };
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, offering, requesting};
    use serde_json::Value;

    use super::*;

    fn node() -> Value {
        offering(json!({"cpu": 64, "nvidia.com/gpu": 2}))
    }

    fn sharing(share: &str, device: Option<&str>) -> Value {
        json!({"metadata": {"annotations": {SHARE: share, DEVICE: device}}})
    }

    /// Nodes that are full of pods which take half a GPU.
    fn with_halves(mut cluster: Cluster) -> Cluster {
        for name in ["x", "y", "z"] {
            cluster = cluster.node(name, node());
            for device in ["0", "0", "1", "1"] {
                cluster = cluster.pod_on(name, sharing("0.5", Some(device)));
            }
        }
        cluster
    }

    #[test]
    fn with_nothing_learned_the_fullest_node_wins() {
        let whole = || requesting(json!({"nvidia.com/gpu": 1}));
        let mut cluster = Cluster::new()
            .node("empty", node())
            .node("used", node())
            .pod_on("used", whole());
        let scores = cluster.score(&GpuPacking::default(), whole());
        assert!(scores[1] > scores[0], "{scores:?}");
    }

    #[test]
    fn a_share_goes_to_the_device_that_stays_useful_and_not_to_the_fullest() {
        let cluster = Cluster::new().node("a", node());
        let cluster = cluster
            .pod_on("a", sharing("0.5", Some("0")))
            .pod_on("a", sharing("0.3", Some("1")));
        let reserved =
            with_halves(cluster).reserve(&GpuPacking::default(), sharing("0.2", None), "a");
        let Reserved::Accept(reservation) = reserved else {
            panic!("it must accept");
        };
        assert_eq!(reservation.annotations(), [(DEVICE.into(), "1".into())]);
    }

    #[test]
    fn a_pod_without_gpus_keeps_off_the_cpu_that_gpus_need() {
        let trainer = || requesting(json!({"cpu": 32, "nvidia.com/gpu": 1}));
        let mut cluster = Cluster::new()
            .node("tight", node())
            .pod_on("tight", trainer())
            .node("plain", offering(json!({"cpu": 256})));
        let scores = cluster.score(&GpuPacking::default(), requesting(json!({"cpu": 8})));
        assert!(scores[1] > scores[0] + 1.0, "{scores:?}");
    }
}
