//! A sample as a Berth agent writes it for a Berth scheduler.
//!
//! The scheduler says which parts of a node its plugins read. Nodes that are alike in those parts
//! travel as one group, so the size of a sample follows the kinds of node and not their number.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, Name, Node, NodeId, Path, Totals};
use berth_pipeline::Sample;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// What a Berth scheduler adds to its request for a sample.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SampleOptions {
    /// The pod has an API server's defaults already, which spares each agent the work.
    pub defaulted: bool,
    /// The paths in the Node object that its plugins read. An empty one stands for all of it.
    pub parts: BTreeSet<String>,
    /// Whether its plugins read when a node last got a pod.
    pub last_pod_added: bool,
    /// The scheduler has no use for more names of one group.
    pub most_names: Option<usize>,
}

/// An agent's answer, under the key `berth`.
#[derive(Serialize, Deserialize)]
pub struct CompactSample {
    /// Good for one commit to each of the nodes.
    pub ticket: String,
    /// The weights of the agent's Score plugins.
    pub weights: Vec<i32>,
    /// Why there are no nodes.
    pub message: Option<String>,
    pub groups: Vec<NodeGroup>,
}

/// Nodes that the scheduler's plugins cannot tell apart.
#[derive(Serialize, Deserialize)]
pub struct NodeGroup {
    /// The first node, cut down to the parts that were asked for.
    pub node: Box<RawValue>,
    pub totals: Totals,
    /// The sum of the weighted scores.
    pub score: f64,
    /// How many nodes the group has.
    pub count: usize,
    /// Their names. If fewer were asked for, these are drawn at random.
    pub names: Vec<Name>,
}

/// Groups the sampled nodes, and keeps of each group only what `options` asks for.
pub fn encode(
    sample: Sample,
    cluster: &Cluster,
    options: &SampleOptions,
    ticket: String,
) -> serde_json::Result<CompactSample> {
    let mut groups = Vec::new();
    for (score, ids) in group_alike(sample.nodes, cluster, options) {
        let first = ids[0];
        groups.push(NodeGroup {
            node: excerpt(cluster.node(first), options)?,
            totals: cluster.totals(first),
            score,
            count: ids.len(),
            names: draw_names(ids, cluster, options),
        });
    }
    Ok(CompactSample {
        ticket,
        weights: sample.weights,
        message: sample.message,
        groups,
    })
}

/// Returns each group's score and nodes.
fn group_alike(
    nodes: Vec<(NodeId, f64)>,
    cluster: &Cluster,
    options: &SampleOptions,
) -> Vec<(f64, Vec<NodeId>)> {
    let mut groups: Vec<(f64, Vec<NodeId>)> = Vec::new();
    let mut positions = foldhash::HashMap::default();
    for (id, score) in nodes {
        let node = cluster.node(id);
        let load = cluster.load(id, options.last_pod_added);
        let parts: Vec<_> = options.parts.iter().map(|path| part(node, path)).collect();
        let likeness = (score.to_bits(), &node.allocatable, load, parts);
        let position = *positions.entry(likeness).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, ids)) => ids.push(id),
            None => groups.push((score, vec![id])),
        }
    }
    groups
}

/// What to compare nodes by at one path. No two whole nodes are alike, so there the name will do.
fn part<'a>(node: &'a Node, path: &str) -> Option<&'a str> {
    if path.is_empty() {
        Some(&node.name)
    } else {
        node.raw_field(path)
    }
}

fn draw_names(mut ids: Vec<NodeId>, cluster: &Cluster, options: &SampleOptions) -> Vec<Name> {
    let count = options.most_names.unwrap_or(usize::MAX).min(ids.len());
    let mut names = Vec::with_capacity(count);
    for _ in 0..count {
        let id = ids.swap_remove(fastrand::usize(..ids.len()));
        names.push(cluster.node(id).name.clone());
    }
    names
}

/// The node with only the fields that hold the parts asked for, and those that any node needs.
fn excerpt(node: &Node, options: &SampleOptions) -> serde_json::Result<Box<RawValue>> {
    let mut sections = BTreeMap::<_, BTreeMap<_, &RawValue>>::new();
    let asked_for = options.parts.iter().map(String::as_str);
    for path in asked_for.chain(["metadata.name", "status.allocatable"]) {
        let mut segments = Path::new(path);
        let (Some(section), Some(key)) = (segments.next(), segments.next()) else {
            // A whole section or more is asked for, so there is little to leave out.
            return RawValue::from_string(node.json().into());
        };
        if let Some(json) = node.raw_field(&format!("{section}[{key}]")) {
            let fields = sections.entry(section).or_default();
            fields.insert(key, serde_json::from_str(json)?);
        }
    }
    to_raw_value(&sections)
}
