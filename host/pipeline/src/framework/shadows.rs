//! What a pod's decision would have been with a shadow plugin enforced.

use std::collections::BTreeSet;

use berth_cluster::{Cluster, Kind, NodeId, ReadLog};
use berth_plugin::{ExtensionPoint, Failure, Rejection, Reserved, cpu_time};

use super::evaluate::{Detail, Nodes, Request, Shortlist};
use super::ranking::Ranking;
use super::{Framework, RunningShadow};
use crate::cycle::CycleContext;
use crate::messages::{Finding, Opinion};
use crate::node_set::NodeSet;
use crate::nominations::Nominations;

/// Totals that differ by less than this were only summed in another order.
const TIE: f64 = 1e-9;

/// The decision that the enforced plugins made.
pub(crate) struct Enforced<'a> {
    pub node: Option<NodeId>,
    /// The nodes that it was made among, if sampling or a nomination left out feasible ones.
    pub among: Option<Vec<NodeId>>,
    pub nominations: &'a Nominations,
}

impl Framework {
    pub fn has_shadows(&self) -> bool {
        !self.shadows.is_empty()
    }

    /// Lets each shadow start once the kinds that it reads are listed.
    pub fn ready_shadows(&mut self, listed: &BTreeSet<Kind>) {
        for shadow in &mut self.shadows {
            let kinds = &self.plugins[shadow.plugin].plugin.declared().kinds;
            shadow.is_ready = kinds.iter().all(|kind| listed.contains(kind));
        }
    }

    /// Asks each shadow for its opinion of a decision.
    pub fn run_shadows(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        enforced: &Enforced,
    ) -> Vec<Finding> {
        // The work of shadows must neither delay the pod's next attempt nor show in the statistics.
        let reads = std::mem::take(&mut cycle.reads);
        let cache_hits: Vec<_> = self
            .plugins
            .iter()
            .map(|plugin| plugin.cache_hits)
            .collect();

        let mut shadows = std::mem::take(&mut self.shadows);
        let mut findings = Vec::new();
        for shadow in &mut shadows {
            findings.push(Finding {
                opinion: self.opinion_within_budget(cluster, cycle, shadow, enforced),
                plugin: self.name_of(shadow.plugin).clone(),
                pod: cycle.pod.clone(),
                enforced: enforced.node.map(|node| cluster.node(node).name.clone()),
            });
        }
        self.shadows = shadows;

        cycle.reads = reads;
        for (plugin, hits) in self.plugins.iter_mut().zip(cache_hits) {
            plugin.cache_hits = hits;
        }
        findings
    }

    fn opinion_within_budget(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        shadow: &mut RunningShadow,
        enforced: &Enforced,
    ) -> Opinion {
        if !shadow.is_ready {
            return Opinion::Skipped;
        }
        if let Some(budget) = &mut shadow.budget
            && !budget.has_time(cycle.now)
        {
            return Opinion::Skipped;
        }
        let started = cpu_time();
        let opinion = self.opinion(cluster, cycle, shadow, enforced);
        if let Some(budget) = &mut shadow.budget {
            budget.spend(cpu_time().saturating_sub(started));
        }
        opinion.unwrap_or_else(|failure| Opinion::Fails(failure.to_string()))
    }

    fn opinion(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        shadow: &RunningShadow,
        enforced: &Enforced,
    ) -> Result<Opinion, Failure> {
        let refusal = self.shadow_refusal(cluster, cycle, shadow, enforced)?;
        let request = Request {
            plugins: &shadow.lists,
            nodes: Nodes::All,
            nominations: Some(enforced.nominations),
            detail: Detail::Rejections,
        };
        let decision = self.evaluate(cluster, cycle, request, |_, feasible| {
            let candidates = enforced.candidates(feasible, refusal.is_some());
            match candidates.to_vec()[..] {
                [] => Shortlist::Nothing,
                [only] => Shortlist::Only(only),
                _ => Shortlist::Among(candidates),
            }
        })?;
        let best = best_of(&decision.ranking, enforced.node);
        if best == enforced.node {
            return Ok(Opinion::Agrees);
        }
        let reason = match enforced.node {
            None => "the pod fits".into(),
            Some(node) => match refusal.as_ref().or(decision.diagnosis.rejection_of(node)) {
                Some(rejection) => rejection.message(),
                None => "another node scores higher".into(),
            },
        };
        let node = best.map(|node| cluster.node(node).name.clone());
        Ok(Opinion::Differs { node, reason })
    }

    /// Why the shadow's Reserve refuses the enforced node. What it accepts is dropped at once.
    fn shadow_refusal(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        shadow: &RunningShadow,
        enforced: &Enforced,
    ) -> Result<Option<Rejection>, Failure> {
        let reserves = shadow
            .lists
            .at(ExtensionPoint::Reserve)
            .any(|plugin| plugin == shadow.plugin);
        let Some(node) = enforced.node.filter(|_| reserves) else {
            return Ok(None);
        };
        // Reserve is only ever asked about a node that has passed the Filters.
        let nominations = Some(enforced.nominations);
        if self
            .check_node(cluster, cycle, &shadow.lists, nominations, node)?
            .is_some()
        {
            return Ok(None);
        }
        let plugin = &mut self.plugins[shadow.plugin].plugin;
        let mut reads = ReadLog::default();
        match plugin.reserve(cycle.call(cluster, &mut reads), node)? {
            Reserved::Reject(rejection) => Ok(Some(rejection)),
            Reserved::Accept(_) => {
                let name = cluster.node(node).name.clone();
                plugin.unreserve(cycle.call(cluster, &mut reads), &name)?;
                Ok(None)
            }
        }
    }
}

impl Enforced<'_> {
    /// The nodes that a shadow chooses among, of those that are `feasible` with it enforced.
    fn candidates(&self, feasible: &NodeSet, is_refused: bool) -> NodeSet {
        let mut candidates = feasible.clone();
        if let Some(node) = self.node
            && (is_refused || !feasible.contains(node))
        {
            candidates.remove(node);
        } else if let Some(among) = &self.among {
            // A better node that sampling happened to leave out is not the shadow's doing.
            let compared = among.iter().chain(&self.node).copied();
            candidates = NodeSet::of(
                feasible.node_count(),
                compared.filter(|node| feasible.contains(*node)),
            );
        }
        candidates
    }
}

/// A tie goes to `favourite`, since chance is no difference between two policies.
fn best_of(ranking: &Ranking, favourite: Option<NodeId>) -> Option<NodeId> {
    let merit = |(node, total): &(NodeId, f64)| {
        if Some(*node) == favourite {
            total + TIE
        } else {
            *total
        }
    };
    let (best, _) = ranking
        .iter()
        .max_by(|a, b| merit(a).total_cmp(&merit(b)))?;
    Some(best)
}
