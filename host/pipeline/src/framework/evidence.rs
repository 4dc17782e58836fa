//! What is kept of an evaluation, so that people can ask later why a pod went where it did.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, Name, NodeId};
use berth_plugin::ExtensionPoint;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Framework;
use super::decision::Decision;
use super::diagnosis::{Diagnosis, RejectedNodes};
use crate::cycle::CycleContext;
use crate::policy::Profile;

const RUNNERS_UP: usize = 2;
const MAX_REJECTIONS: usize = 8;
const EXAMPLES: usize = 3;
/// A plugin chooses its reasons, and the record is bounded in bytes.
const MAX_REASON_BYTES: usize = 512;

/// The modules of one profile.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicySummary {
    pub profile: Name,
    /// The digest of each plugin's module.
    pub policy: BTreeMap<Name, Name>,
    /// Those of the Score plugins.
    pub weights: IndexMap<Name, i32>,
}

/// The best nodes of one evaluation, and the commonest reasons against the others.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// How many nodes passed the Filters.
    pub feasible: usize,
    /// How many of those were ranked. Sampling or a nomination may leave some out.
    pub ranked: usize,
    /// The first choice comes first.
    pub candidates: Vec<Candidate>,
    pub rejections: Vec<RuledOut>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub name: Name,
    pub total: f32,
    /// By plugin, normalised and not weighted. A node that had no rival is not scored.
    pub scores: IndexMap<Name, f32>,
}

/// The nodes that one plugin rejected for the same reasons.
#[derive(Clone, Serialize, Deserialize)]
pub struct RuledOut {
    pub plugin: Name,
    pub reason: String,
    pub nodes: usize,
    pub examples: Vec<Name>,
}

impl PolicySummary {
    pub(super) fn of(profile: &Profile) -> Self {
        let plugins = profile.plugins.iter().map(|spec| &spec.plugin);
        let scores = profile.lists[ExtensionPoint::Score].iter();
        Self {
            profile: profile.scheduler_name.clone(),
            policy: plugins
                .map(|it| (it.name().clone(), Arc::from(it.module().digest())))
                .collect(),
            weights: scores
                .map(|it| (profile.plugins[it.plugin].plugin.name().clone(), it.weight))
                .collect(),
        }
    }
}

impl Evidence {
    /// With the rejections alone.
    pub(crate) fn against(diagnosis: &Diagnosis, cluster: &Cluster) -> Self {
        let mut groups: Vec<_> = diagnosis.groups.iter().collect();
        groups.sort_by_key(|group| Reverse(group.nodes.len()));
        let groups = groups.into_iter().take(MAX_REJECTIONS);
        Self {
            rejections: groups.map(|group| RuledOut::of(group, cluster)).collect(),
            ..Self::default()
        }
    }

    /// Notes that Reserve has refused a node.
    pub(crate) fn add_refusal(&mut self, refusal: &RejectedNodes, cluster: &Cluster) {
        if self.rejections.len() < 2 * MAX_REJECTIONS {
            self.rejections.push(RuledOut::of(refusal, cluster));
        }
    }
}

impl RuledOut {
    fn of(group: &RejectedNodes, cluster: &Cluster) -> Self {
        let mut reason = group.rejection.message();
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        let examples = group.nodes.iter().take(EXAMPLES);
        Self {
            plugin: group.plugin_name.clone(),
            reason,
            nodes: group.nodes.len(),
            examples: examples
                .map(|node| cluster.node(*node).name.clone())
                .collect(),
        }
    }
}

impl Framework {
    /// It must follow `evaluate` at once, since it reads the scores where the plugins left them.
    ///
    /// `ties` are the random numbers that will pick the first choice.
    pub fn evidence(
        &self,
        cluster: &Cluster,
        cycle: &CycleContext,
        decision: &Decision,
        ties: &fastrand::Rng,
    ) -> Evidence {
        let ranking = &decision.ranking;
        let candidate = |position: usize| {
            let node: NodeId = ranking.nodes[position];
            let mut scores = IndexMap::new();
            let mut total = 0.0;
            for enabled in &self.lists[ExtensionPoint::Score] {
                let running = &self.plugins[enabled.plugin];
                if let Some(score) = running.last_score(cycle, node, position) {
                    scores.insert(running.name().clone(), score as f32);
                    total += f64::from(enabled.weight) * score;
                }
            }
            Candidate {
                name: cluster.node(node).name.clone(),
                total: total as f32,
                scores,
            }
        };
        let leaders = ranking.leaders(&mut ties.clone(), RUNNERS_UP);
        Evidence {
            feasible: decision.feasible.len(),
            ranked: ranking.nodes.len(),
            candidates: leaders.into_iter().map(candidate).collect(),
            ..Evidence::against(&decision.diagnosis, cluster)
        }
    }
}
