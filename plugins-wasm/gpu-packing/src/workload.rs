//! The shapes of pod that are common in the cluster, and how much of a node's GPU they cannot use.

use berth_sdk::gpus::{WHOLE, parse_share};
use berth_sdk::{Nodes, Result};
use serde_json::Value;

use crate::Room;

/// The rarest shapes, beyond this share of the pods, are noise.
const COVERAGE: f64 = 0.95;

/// A free GPU is starved if its node has less than this part of the usual CPU left for it.
const CPU_MARGIN: f64 = 0.8;
/// How much of a starved GPU counts as a fragment. Some pods need little CPU, and can still use it.
const WEIGHT_OF_STARVED: f64 = 0.5;

/// A pod's CPU, whole GPUs and share, as the host counts them.
type Row = (i64, Option<i64>, Value);

/// What a pod asks for, as far as packing goes.
pub struct Shape {
    /// In millicores.
    pub cpu: i64,
    pub whole: i64,
    /// In millionths of one GPU.
    pub share: u64,
}

impl Shape {
    fn gpus(&self) -> f64 {
        self.whole as f64 + self.share as f64 / WHOLE as f64
    }
}

pub struct Workload {
    /// Each with its weight. The weights add up to 1.
    shapes: Vec<(Shape, f64)>,
    /// The millicores that pods with GPUs request for each GPU, if there are such pods.
    cpu_for_gpu: Option<f64>,
}

impl Workload {
    pub fn of(nodes: &Nodes, resource: &str) -> Result<Self> {
        let census = format!(
            "census:nonZeroRequests[cpu],requests[{resource}],metadata.annotations[berth.dev/gpu-share]"
        );
        let census = nodes.iter().next().and_then(|node| node.field(&census));
        let rows: Vec<(f64, Row)> = serde_json::from_str(census.unwrap_or("[]"))?;
        let total: f64 = rows.iter().map(|(pods, _)| pods).sum();

        let mut shapes = Vec::new();
        let mut covered = 0.0;
        for (pods, (cpu, whole, share)) in rows {
            if covered >= COVERAGE * total {
                break;
            }
            covered += pods;
            let share = share.as_str().and_then(parse_share).unwrap_or(0);
            shapes.push((
                Shape {
                    cpu,
                    whole: whole.unwrap_or(0),
                    share,
                },
                pods,
            ));
        }
        for (_, weight) in &mut shapes {
            *weight /= covered;
        }
        let (mut cpu, mut gpus) = (0.0, 0.0);
        for (shape, weight) in shapes.iter().filter(|(shape, _)| shape.gpus() > 0.0) {
            cpu += weight * shape.cpu as f64;
            gpus += weight * shape.gpus();
        }
        let cpu_for_gpu = (cpu > 0.0).then(|| cpu / gpus);
        Ok(Self {
            shapes,
            cpu_for_gpu,
        })
    }

    /// In GPUs: how much of the room a pod that is drawn from the workload could not use.
    pub fn fragments(&self, room: &Room) -> f64 {
        let all = room.free_gpu();
        let unusable = |shape: &Shape| {
            let amount = if shape.share > 0 { shape.share } else { WHOLE };
            let has_device = room.gpus.unused() > shape.whole
                || room.gpus.remainders().any(|left| left >= amount);
            let fits = shape.cpu <= room.cpu
                && shape.whole <= room.gpus.unused()
                && (shape.share == 0 || has_device);
            if !fits || (shape.whole == 0 && shape.share == 0) {
                return all;
            }
            let too_small = room.gpus.remainders().filter(|left| *left < amount);
            too_small.sum::<u64>() as f64 / WHOLE as f64
        };
        let weighted = self
            .shapes
            .iter()
            .map(|(shape, weight)| weight * unusable(shape));
        weighted.sum::<f64>() + WEIGHT_OF_STARVED * self.starved(room)
    }

    /// The free GPUs for which no CPU will be left. The published method looks only one pod ahead,
    /// and so sees them too late.
    fn starved(&self, room: &Room) -> f64 {
        let Some(cpu_for_gpu) = self.cpu_for_gpu else {
            return 0.0;
        };
        let fed = (room.cpu as f64).max(0.0) / (CPU_MARGIN * cpu_for_gpu);
        (room.free_gpu() - fed).max(0.0)
    }
}
