use berth_sdk::{BatchScore, Nodes, Normalize, Pod, Result, normalize};

use crate::constraint::{HOSTNAME, When};
use crate::{Constraints, PodTopologySpread};

/// The raw score of a node that lacks a label, and so takes no part.
const IGNORED: f64 = -1.0;

pub struct Counted {
    constraints: Constraints,
    /// For each constraint, the pods in each domain. None by hostname, where each node counts its own.
    pods: Vec<Option<Vec<u32>>>,
}

impl BatchScore for PodTopologySpread {
    type State = Counted;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Counted>> {
        let Some(constraints) = self.constraints(pod, When::ScheduleAnyway)? else {
            return Ok(None);
        };
        let all = Nodes::all();
        let keyed = constraints.keyed(&all);
        let pods = constraints.list.iter().map(|constraint| {
            (constraint.topology_key != HOSTNAME)
                .then(|| Ok(constraint.count_domains(pod, &all, &keyed)?.pods))
                .transpose()
        });
        Ok(Some(Counted {
            pods: pods.collect::<Result<_>>()?,
            constraints,
        }))
    }

    fn score_batch(
        &self,
        Counted { constraints, pods }: &Counted,
        pod: &Pod,
        nodes: &Nodes,
    ) -> Result<Vec<f64>> {
        let keyed = constraints.keyed(nodes);
        let mut scores = vec![0.0; nodes.len()];
        for (constraint, by_domain) in constraints.list.iter().zip(pods) {
            let ids = nodes.label(&constraint.topology_key).ids();
            let (pods, domains) = match by_domain {
                None => (
                    constraint.count_pods(pod, nodes),
                    keyed.iter().filter(|keyed| **keyed).count(),
                ),
                Some(by_domain) => {
                    let mut seen = vec![false; by_domain.len()];
                    ids.iter()
                        .zip(&keyed)
                        .filter(|(_, keyed)| **keyed)
                        .for_each(|(id, _)| seen[*id as usize] = true);
                    (
                        ids.iter().map(|id| by_domain[*id as usize]).collect(),
                        seen.iter().filter(|seen| **seen).count(),
                    )
                }
            };
            // A pod counts for more where there are more domains to choose from.
            let weight = (domains as f64 + 2.0).ln();
            let slack = f64::from(constraint.max_skew.saturating_sub(1));
            for ((score, id), pods) in scores.iter_mut().zip(ids).zip(pods) {
                *score += if *id == 0 {
                    0.0
                } else {
                    f64::from(pods) * weight + slack
                };
            }
        }
        scores.iter_mut().zip(keyed).for_each(|(score, keyed)| {
            *score = if keyed {
                (*score + 0.5).floor()
            } else {
                IGNORED
            }
        });
        Ok(scores)
    }
}

impl Normalize for PodTopologySpread {
    fn normalize(&self, scores: &mut [f64]) {
        let (mut low, high) = normalize::range(scores);
        if low == IGNORED {
            low = scores
                .iter()
                .copied()
                .filter(|score| *score != IGNORED)
                .fold(high, f64::min);
        }
        for score in scores {
            let normal = if high > 0.0 {
                (high + low - *score) / high * 100.0
            } else {
                100.0
            };
            *score = if *score == IGNORED { 0.0 } else { normal };
        }
    }
}
