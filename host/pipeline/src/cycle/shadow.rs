//! What a pod's decision would have been with a shadow plugin enforced.

use std::mem::swap;
use std::time::Duration;

use berth_cluster::{NodeId, ReadLog, Time};
use berth_plugin::{Failure, Reserved, cpu_time};

use super::Cycle;
use crate::{Finding, NodeSet, Opinion, Shadow};

/// Totals that differ by less than this were only summed in another order.
const TIE: f64 = 1e-9;
/// Unused time is saved up for this long, so that a burst of pods is not skipped.
const SAVING_PERIOD: Duration = Duration::from_secs(5);

pub(crate) struct Trial {
    pub shadow: Shadow,
    /// Whether the kinds that it reads are listed. Nothing else waits for them.
    pub is_ready: bool,
    /// None in a simulation, whose results must not depend on the machine.
    budget: Option<Budget>,
}

/// The decision that the enforced plugins made.
pub(crate) struct Enforced<'a> {
    pub node: Option<NodeId>,
    /// The nodes that it was made among, if sampling or a nomination left out feasible ones.
    pub among: Option<&'a [NodeId]>,
}

struct Budget {
    share: f64,
    seconds: f64,
    counted_until: Time,
}

impl Trial {
    pub fn new(shadow: Shadow, simulation: bool) -> Self {
        let share = f64::from(shadow.percent_of_time) / 100.0;
        let budget = (!simulation).then_some(Budget {
            share,
            seconds: 0.0,
            counted_until: Time::ZERO,
        });
        Self {
            shadow,
            is_ready: false,
            budget,
        }
    }
}

impl Budget {
    fn has_time(&mut self, now: Time) -> bool {
        let earned = now.saturating_sub(self.counted_until).as_secs_f64() * self.share;
        self.seconds = (self.seconds + earned).min(SAVING_PERIOD.as_secs_f64() * self.share);
        self.counted_until = now;
        self.seconds > 0.0
    }
}

impl Cycle<'_> {
    pub fn try_shadows(&mut self, enforced: &Enforced) -> Vec<Finding> {
        let (mut trials, counts) = (
            std::mem::take(&mut self.pipeline.trials),
            (*self.cache_hits, self.trials),
        );
        let findings = trials.iter_mut().map(|trial| Finding {
            opinion: self.within_budget(trial, enforced),
            plugin: self.pipeline.name_of(trial.shadow.slot).clone(),
            pod: self.scene.pod.clone(),
            enforced: enforced
                .node
                .map(|node| self.scene.cluster.node(node).name.clone()),
        });
        let findings = findings.collect();
        self.pipeline.trials = trials;
        (*self.cache_hits, self.trials) = counts;
        findings
    }

    fn within_budget(&mut self, trial: &mut Trial, enforced: &Enforced) -> Opinion {
        let Trial {
            shadow,
            is_ready,
            budget,
        } = trial;
        if !*is_ready
            || budget
                .as_mut()
                .is_some_and(|budget| !budget.has_time(self.scene.now))
        {
            return Opinion::Skipped;
        }
        let started = cpu_time();
        self.swap_lists(shadow);
        let opinion = self.opinion(shadow, enforced);
        self.swap_lists(shadow);
        if let Some(budget) = budget {
            budget.seconds -= cpu_time().saturating_sub(started).as_secs_f64();
        }
        opinion.unwrap_or_else(|failure| Opinion::Fails(failure.to_string()))
    }

    fn swap_lists(&mut self, shadow: &mut Shadow) {
        swap(&mut self.pipeline.profile.filter, &mut shadow.filter);
        swap(&mut self.pipeline.profile.score, &mut shadow.score);
    }

    fn opinion(&mut self, shadow: &Shadow, enforced: &Enforced) -> Result<Opinion, Failure> {
        let (mut feasible, diagnosis) = self.find_feasible(true)?;
        let objection = match enforced.node {
            Some(node) if feasible.contains(node as usize) => self.refusal(shadow, node)?,
            Some(node) => {
                let group = diagnosis
                    .groups
                    .iter()
                    .find(|group| group.nodes.contains(&node));
                Some(
                    group
                        .map(|group| group.rejection.reasons.join(", "))
                        .unwrap_or_default(),
                )
            }
            None => None,
        };
        if let (Some(node), Some(_)) = (enforced.node, &objection) {
            feasible.remove(node as usize);
        } else if let Some(among) = enforced.among {
            feasible = self.scene.no_nodes();
            feasible.extend(
                among
                    .iter()
                    .chain(&enforced.node)
                    .map(|node| *node as usize),
            );
            diagnosis
                .groups
                .iter()
                .flat_map(|it| &it.nodes)
                .for_each(|node| feasible.remove(*node as usize));
        }
        let best = self.best_among(&feasible, enforced.node)?;
        if best == enforced.node {
            return Ok(Opinion::Agrees);
        }
        let reason = objection.unwrap_or_else(|| {
            if enforced.node.is_some() {
                "another node scores higher"
            } else {
                "the pod fits"
            }
            .into()
        });
        Ok(Opinion::Differs {
            node: best.map(|node| self.scene.cluster.node(node).name.clone()),
            reason,
        })
    }

    /// A tie goes to `favourite`, since chance is no difference between two policies.
    fn best_among(
        &mut self,
        nodes: &NodeSet,
        favourite: Option<NodeId>,
    ) -> Result<Option<NodeId>, Failure> {
        if nodes.count_ones(..) <= 1 {
            return Ok(nodes.ones().next().map(|node| node as NodeId));
        }
        let ranking = self.score(nodes, |_, _| {})?;
        let total = |(node, total): &(&NodeId, &f64)| {
            **total + if Some(**node) == favourite { TIE } else { 0.0 }
        };
        let best = ranking
            .nodes
            .iter()
            .zip(&ranking.totals)
            .max_by(|a, b| total(a).total_cmp(&total(b)));
        Ok(best.map(|(node, _)| *node))
    }

    /// Why the shadow's Reserve refuses the node. What it accepts is dropped at once.
    fn refusal(&mut self, shadow: &Shadow, node: NodeId) -> Result<Option<String>, Failure> {
        if !shadow.reserves {
            return Ok(None);
        }
        let plugin = &mut self.pipeline.slots[shadow.slot].plugin;
        match plugin.reserve(self.scene.call(&mut ReadLog::default()), node)? {
            Reserved::Reject(rejection) => Ok(Some(rejection.reasons.join(", "))),
            Reserved::Accept(_) => {
                let name = self.scene.cluster.node(node).name.clone();
                plugin
                    .unreserve(self.scene.call(&mut ReadLog::default()), &name)
                    .map(|()| None)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shadow_rests_until_its_share_of_time_has_paid_for_what_it_used() {
        let at = Duration::from_secs;
        let mut budget = Budget {
            share: 0.1,
            seconds: 0.0,
            counted_until: Time::ZERO,
        };
        assert!(budget.has_time(at(1000)));
        budget.seconds -= 1.0;
        assert!(!budget.has_time(at(1004)) && budget.has_time(at(1006)));
    }
}
