//! A sample between Berth peers. Nodes that the scheduler's plugins cannot tell apart travel as one.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, Name, Node, NodeId, Path, Totals};
use berth_pipeline::Sample;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// What a Berth scheduler adds to its request.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wanted {
    /// The pod has an API server's defaults already, which spares each agent the work.
    pub defaulted: bool,
    /// The paths in the Node object that its plugins read. An empty one stands for all of it.
    pub parts: BTreeSet<String>,
    pub last_pod_added: bool,
    /// The scheduler has no use for more names of one group.
    pub most_names: Option<usize>,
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
    pub count: usize,
    /// Drawn at random, if fewer are wanted.
    pub names: Vec<Name>,
}

pub fn encode(
    sample: Sample,
    cluster: &Cluster,
    wanted: &Wanted,
    ticket: String,
) -> serde_json::Result<Reply> {
    let (mut alike, mut positions) = (
        Vec::<(f64, Vec<NodeId>)>::new(),
        foldhash::HashMap::default(),
    );
    for (id, score) in sample.nodes {
        let node = cluster.node(id);
        let part = |path: &String| {
            if path.is_empty() {
                Some(&*node.name)
            } else {
                node.raw_field(path)
            }
        };
        let (load, parts) = (
            cluster.load(id, wanted.last_pod_added),
            Vec::from_iter(wanted.parts.iter().map(part)),
        );
        let position = *positions
            .entry((score.to_bits(), &node.allocatable, load, parts))
            .or_insert(alike.len());
        match alike.get_mut(position) {
            Some((_, ids)) => ids.push(id),
            None => alike.push((score, vec![id])),
        }
    }
    let group = |(score, mut ids): (f64, Vec<NodeId>)| {
        let (first, count) = (ids[0], ids.len());
        let drawn = (0..wanted.most_names.map_or(count, |most| most.min(count)))
            .map(|_| ids.swap_remove(fastrand::usize(..ids.len())));
        let names = drawn.map(|id| cluster.node(id).name.clone()).collect();
        Ok(Group {
            node: excerpt(cluster.node(first), wanted)?,
            totals: cluster.totals(first),
            score,
            count,
            names,
        })
    };
    let groups = alike
        .into_iter()
        .map(group)
        .collect::<serde_json::Result<_>>()?;
    Ok(Reply {
        ticket,
        weights: sample.weights,
        message: sample.message,
        groups,
    })
}

fn excerpt(node: &Node, wanted: &Wanted) -> serde_json::Result<Box<RawValue>> {
    let mut sections = BTreeMap::<_, BTreeMap<_, &RawValue>>::new();
    for path in wanted
        .parts
        .iter()
        .map(String::as_str)
        .chain(["metadata.name", "status.allocatable"])
    {
        let mut segments = Path::new(path);
        let (Some(section), Some(key)) = (segments.next(), segments.next()) else {
            return RawValue::from_string(node.json().into());
        };
        if let Some(json) = node.raw_field(&format!("{section}[{key}]")) {
            sections
                .entry(section)
                .or_default()
                .insert(key, serde_json::from_str(json)?);
        }
    }
    to_raw_value(&sections)
}
