//! Prefers nodes by how full the pod's claims would make their volumes, or their storage.

use std::collections::BTreeMap;

use berth_sdk::{BatchScore, Nodes, Pod, PreFilter, Result, host};

use crate::VolumeBinding;
use crate::claims::{Claims, Waiting};
use crate::plan::choose;
use crate::pool::Purpose;
use crate::provisioning;

/// What the claims of one class ask for on one node, and what they would get, in bytes.
#[derive(Default)]
struct Fullness {
    requested: f64,
    capacity: f64,
}

impl BatchScore for VolumeBinding {
    /// The claims that are not bound yet.
    type State = Vec<Waiting>;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>> {
        if !host::feature("StorageCapacityScoring") {
            return Ok(None);
        }
        Ok(Some(match Claims::of(pod)? {
            PreFilter::Proceed(claims) => claims.waiting,
            _ => Vec::new(),
        }))
    }

    fn score_batch(&self, waiting: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        if waiting.is_empty() {
            return Ok(vec![0.0; nodes.len()]);
        }
        let volumes = choose(waiting, nodes, Purpose::Score)?;
        let storage = waiting
            .iter()
            .map(|it| provisioning::capacities(&it.claim, nodes));
        let storage = storage.collect::<Result<Vec<_>>>()?;
        let score = |node: usize| {
            // Existing volumes alone count, if any claim takes one.
            let takes_volume = volumes.iter().any(|by_node| by_node[node].is_some());
            let mut by_class: BTreeMap<_, Fullness> = BTreeMap::new();
            for (position, Waiting { claim, .. }) in waiting.iter().enumerate() {
                let volume = volumes[position][node].as_ref().map(|volume| volume.bytes);
                let Some(bytes) = (if takes_volume {
                    volume
                } else {
                    storage[position][node]
                }) else {
                    continue;
                };
                let fullness = by_class.entry(claim.class()).or_default();
                fullness.requested += claim.bytes();
                // New volumes of a class all come out of the same storage.
                fullness.capacity = if takes_volume {
                    fullness.capacity + bytes
                } else {
                    bytes
                };
            }
            let total: f64 = by_class
                .values()
                .map(|fullness| self.score_of(fullness))
                .sum();
            total / by_class.len().max(1) as f64
        };
        Ok((0..nodes.len()).map(score).collect())
    }
}

impl VolumeBinding {
    fn score_of(
        &self,
        Fullness {
            requested,
            capacity,
        }: &Fullness,
    ) -> f64 {
        let percent = if requested < capacity {
            requested * 100.0 / capacity
        } else {
            100.0
        };
        if self.shape.is_empty() {
            100.0 - percent
        } else {
            self.shape.score(percent)
        }
    }
}
