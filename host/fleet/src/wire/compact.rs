//! A sample between Berth peers. Nodes that the scheduler's plugins cannot tell apart travel as one.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, Name, Node, Path, Totals};
use berth_pipeline::Sample;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// What the scheduler's plugins read.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wanted {
    /// Paths in the Node object. An empty one stands for all of it.
    pub parts: BTreeSet<String>,
    pub last_pod_added: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub ticket: String,
    /// Of the agent's Score plugins.
    pub weights: Vec<i32>,
    /// Why there are no nodes.
    pub message: Option<String>,
    pub groups: Vec<Group>,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    /// The first node, cut down to what is wanted.
    pub node: Box<RawValue>,
    pub totals: Totals,
    /// The sum of the weighted scores.
    pub score: f64,
    pub names: Vec<Name>,
}

pub fn encode(
    sample: Sample,
    cluster: &Cluster,
    wanted: &Wanted,
    ticket: String,
) -> serde_json::Result<Reply> {
    let (mut groups, mut positions) = (Vec::<Group>::new(), foldhash::HashMap::default());
    for (id, score) in sample.nodes {
        let (node, mut totals) = (cluster.node(id), cluster.totals(id));
        if !wanted.last_pod_added {
            totals.last_pod_added = 0;
        }
        let part = |path: &String| if path.is_empty() { Some(&*node.name) } else { node.raw_field(path) };
        let likeness =
            (score.to_bits(), &node.allocatable, totals, Vec::from_iter(wanted.parts.iter().map(part)));
        let position = *positions.entry(likeness).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.names.push(node.name.clone()),
            None => {
                let (totals, names) = (cluster.totals(id), vec![node.name.clone()]);
                groups.push(Group { node: excerpt(node, wanted)?, totals, score, names });
            }
        }
    }
    Ok(Reply { ticket, weights: sample.weights, message: sample.message, groups })
}

fn excerpt(node: &Node, wanted: &Wanted) -> serde_json::Result<Box<RawValue>> {
    let mut sections = BTreeMap::<_, BTreeMap<_, &RawValue>>::new();
    for path in wanted.parts.iter().map(String::as_str).chain(["metadata.name", "status.allocatable"]) {
        let mut segments = Path::new(path);
        let (Some(section), Some(key)) = (segments.next(), segments.next()) else {
            return RawValue::from_string(node.json().into());
        };
        if let Some(json) = node.raw_field(&format!("{section}[{key}]")) {
            sections.entry(section).or_default().insert(key, serde_json::from_str(json)?);
        }
    }
    to_raw_value(&sections)
}
