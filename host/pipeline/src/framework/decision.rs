//! What an evaluation found, by node id for the engine and by name for people.

use berth_cluster::{Cluster, Name, NodeId};
use indexmap::IndexMap;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::diagnosis::Diagnosis;
use super::ranking::Ranking;
use crate::node_set::NodeSet;

/// The result of [`Framework::evaluate`](super::Framework::evaluate).
pub(crate) struct Decision {
    /// The nodes that pass every Filter.
    pub feasible: NodeSet,
    /// Why the others do not.
    pub diagnosis: Diagnosis,
    /// The shortlisted nodes with their totals.
    pub ranking: Ranking,
    /// Empty unless the request asked for everything.
    pub scores: Vec<PluginScores>,
}

/// One plugin's normalised scores, in the order of the ranking's nodes.
pub(crate) struct PluginScores {
    pub plugin: Name,
    pub scores: Vec<f64>,
}

/// One node's part of a decision. It serialises as an item of `nodes` in `berth explain -o json`.
#[derive(Debug, PartialEq, Deserialize)]
pub struct NodeVerdict {
    pub name: Name,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// What the plugins made of one node.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Verdict {
    Feasible {
        /// By plugin. They are normalised, and not weighted.
        scores: IndexMap<Name, f64>,
        total: f64,
    },
    Rejected {
        #[serde(rename = "rejectedBy")]
        by: Name,
        reasons: Vec<String>,
    },
}

impl Decision {
    pub(super) fn unscored(feasible: NodeSet, diagnosis: Diagnosis) -> Self {
        Self {
            feasible,
            diagnosis,
            ranking: Ranking::default(),
            scores: Vec::new(),
        }
    }

    /// Puts the nodes on which the pod has failed behind the others. The latest failure comes last.
    pub fn demote(&mut self, failed: &[NodeId]) {
        let failed = Vec::from_iter(failed.iter().filter(|node| self.feasible.contains(**node)));
        // If every node has failed, the one that failed longest ago gets its turn.
        let spared = usize::from(failed.len() == self.feasible.len());
        for node in failed.into_iter().skip(spared) {
            self.ranking.demote(*node);
        }
    }

    /// The decision in a form that can be serialised, and that outlasts changes to the cluster.
    pub fn verdicts(&self, cluster: &Cluster) -> Vec<NodeVerdict> {
        let mut verdicts: Vec<(NodeId, Verdict)> = Vec::new();
        for group in &self.diagnosis.groups {
            for node in &group.nodes {
                let by = group.plugin_name.clone();
                let reasons = group.rejection.reasons.clone();
                verdicts.push((*node, Verdict::Rejected { by, reasons }));
            }
        }
        for (position, (node, total)) in self.ranking.iter().enumerate() {
            let score = |it: &PluginScores| (it.plugin.clone(), it.scores[position]);
            let scores = self.scores.iter().map(score).collect();
            verdicts.push((node, Verdict::Feasible { scores, total }));
        }
        verdicts.sort_by_key(|(node, _)| *node);
        let named = |(node, verdict)| NodeVerdict {
            name: cluster.node(node).name.clone(),
            verdict,
        };
        verdicts.into_iter().map(named).collect()
    }
}

impl Serialize for NodeVerdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(4))?;
        map.serialize_entry("name", &self.name)?;
        match &self.verdict {
            Verdict::Feasible { scores, total } => {
                map.serialize_entry("feasible", &true)?;
                map.serialize_entry("scores", scores)?;
                map.serialize_entry("total", total)?;
            }
            Verdict::Rejected { by, reasons } => {
                map.serialize_entry("feasible", &false)?;
                map.serialize_entry("rejectedBy", by)?;
                map.serialize_entry("reasons", reasons)?;
            }
        }
        map.end()
    }
}
