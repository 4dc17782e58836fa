//! Every plugin's view of one pod, with nothing placed.

use std::sync::Arc;

use berth_cluster::{Name, Pod, Time};
use berth_plugin::Failure;
use foldhash::HashSet;

use super::Engine;
use crate::Preemption;
use crate::cycle::{Cycle, Preempted};

/// The API server's message for a pod with scheduling gates.
pub const GATED: &str = "Scheduling is blocked due to non-empty scheduling gates";

#[derive(Default)]
pub struct Explanation {
    pub node: Option<Name>,
    /// Why there is no node.
    pub message: Option<String>,
    /// Empty if a plugin failed.
    pub nodes: Vec<NodeVerdict>,
    /// What would make room for a pod that fits nowhere.
    pub preemption: Option<Preemption>,
}

#[derive(Debug, PartialEq)]
pub struct NodeVerdict {
    pub name: Name,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The scores are normalised, and before weights.
    Feasible {
        scores: Vec<(Name, f64)>,
        total: f64,
    },
    Rejected {
        by: Name,
        reasons: Vec<String>,
    },
}

impl Engine {
    pub fn explain(&mut self, pod: &Arc<Pod>, now: Time) -> Explanation {
        self.now = self.now.max(now);
        let unplaced = |message: String| Explanation {
            message: Some(message),
            ..Explanation::default()
        };
        let Some(pipeline) = self.pipeline_of(pod) else {
            return unplaced(format!(
                "no profile has the schedulerName {}",
                pod.scheduler_name
            ));
        };
        let mut random = self.random.fork();
        let (mut cycle, doomed) = self.cycle(pipeline, pod);
        match cycle.explain(doomed, &mut random) {
            Err(failure) => unplaced(failure.to_string()),
            Ok(judged) if pod.gates.is_empty() => judged,
            Ok(judged) => Explanation {
                nodes: judged.nodes,
                ..unplaced(GATED.into())
            },
        }
    }
}

impl Cycle<'_> {
    fn explain(
        &mut self,
        doomed: &HashSet<Name>,
        random: &mut fastrand::Rng,
    ) -> Result<Explanation, Failure> {
        let (feasible, diagnosis) = self.find_feasible(true)?;
        let mut explanation = Explanation::default();
        let mut verdicts = Vec::new();
        for group in &diagnosis.groups {
            let (by, reasons) = (
                self.pipeline.name_of(group.slot).clone(),
                group.rejection.reasons.clone(),
            );
            let verdict = Verdict::Rejected { by, reasons };
            verdicts.extend(group.nodes.iter().map(|node| (*node, verdict.clone())));
        }

        if feasible.is_clear() {
            let message = explanation
                .message
                .insert(diagnosis.message(feasible.len()));
            match self.preempt(&diagnosis, doomed, random)? {
                Preempted::Ineligible(ending) => *message += ending,
                Preempted::Nowhere(ending, _) => *message += &ending,
                Preempted::Found(found) => {
                    let (pod, node) = (
                        self.scene.pod.clone(),
                        self.scene.cluster.node(found.node).name.clone(),
                    );
                    explanation.preemption = Some(Preemption {
                        pod,
                        node,
                        victims: found.victims,
                    });
                }
            }
        } else {
            let mut columns = Vec::new();
            let mut ranking = self.score(&feasible, |slot, scores| {
                columns.push((slot, scores.to_vec()))
            })?;
            for (position, (node, total)) in ranking.nodes.iter().zip(&ranking.totals).enumerate() {
                let scores = columns
                    .iter()
                    .map(|(slot, scores)| (self.pipeline.name_of(*slot).clone(), scores[position]));
                verdicts.push((
                    *node,
                    Verdict::Feasible {
                        scores: scores.collect(),
                        total: *total,
                    },
                ));
            }
            explanation.node = ranking
                .take_best(random)
                .map(|node| self.scene.cluster.node(node).name.clone());
        }

        verdicts.sort_by_key(|(node, _)| *node);
        let named = |(node, verdict)| NodeVerdict {
            name: self.scene.cluster.node(node).name.clone(),
            verdict,
        };
        explanation.nodes = verdicts.into_iter().map(named).collect();
        Ok(explanation)
    }
}
