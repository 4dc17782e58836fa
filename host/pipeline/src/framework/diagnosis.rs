//! Why nodes were ruled out, and the message that says so in kube-scheduler's words.

use std::collections::BTreeMap;

use berth_cluster::{Name, NodeId, Time};
use berth_plugin::Rejection;

use crate::policy::PluginId;

/// A quarter of the API server's limit on a condition's message, which may hold two summaries.
const MAX_SUMMARY_BYTES: usize = 8 << 10;

/// Why nodes were ruled out. Each node has only its first rejection.
#[derive(Default)]
pub(crate) struct Diagnosis {
    pub groups: Vec<RejectedNodes>,
    /// A PreFilter rejected the pod, whatever the node.
    pub is_outright: bool,
}

/// The nodes that one plugin rejected for the same reasons.
#[derive(Clone)]
pub(crate) struct RejectedNodes {
    pub plugin: PluginId,
    pub plugin_name: Name,
    pub rejection: Rejection,
    pub nodes: Vec<NodeId>,
}

impl Diagnosis {
    /// The message of a pod that fits nowhere.
    pub fn message(&self, node_count: usize) -> String {
        if node_count == 0 {
            return "no nodes available to schedule pods".into();
        }
        match self.groups.first() {
            Some(group) if self.is_outright => {
                let reasons = group.rejection.message();
                format!("0/{node_count} nodes are available: {reasons}.")
            }
            _ => summary(node_count, self.reasons()),
        }
    }

    /// Each reason with a number of nodes. A reason may come more than once.
    pub fn reasons(&self) -> impl Iterator<Item = (&str, usize)> {
        self.groups.iter().flat_map(|group| {
            let reasons = group.rejection.reasons.iter();
            reasons.map(|reason| (reason.as_str(), group.nodes.len()))
        })
    }

    /// Why this node was ruled out.
    pub fn rejection_of(&self, node: NodeId) -> Option<&Rejection> {
        let group = self
            .groups
            .iter()
            .find(|group| group.nodes.contains(&node))?;
        Some(&group.rejection)
    }

    /// The plugins that rejected any node, once each.
    pub fn plugins(&self) -> Vec<PluginId> {
        let mut plugins: Vec<_> = self.groups.iter().map(|group| group.plugin).collect();
        plugins.sort_unstable();
        plugins.dedup();
        plugins
    }

    /// The earliest time that a rejection named for another attempt.
    pub fn retry_at(&self) -> Option<Time> {
        self.groups
            .iter()
            .filter_map(|group| group.rejection.retry_time())
            .min()
    }

    /// The nodes on which preemption may help, in order of id.
    pub fn resolvable_nodes(&self) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for group in &self.groups {
            if group.rejection.preemption_may_help {
                nodes.extend(&group.nodes);
            }
        }
        nodes.sort_unstable();
        nodes
    }
}

/// Adds up equal reasons, as in "0/3 nodes are available: 3 Insufficient cpu."
pub(crate) fn summary<'a>(
    node_count: usize,
    reasons: impl Iterator<Item = (&'a str, usize)>,
) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for (reason, nodes) in reasons.filter(|(_, nodes)| *nodes > 0) {
        *counts.entry(reason).or_default() += nodes;
    }
    let mut items: Vec<_> = counts
        .iter()
        .map(|(reason, nodes)| format!("{nodes} {reason}"))
        .collect();
    // As strings, so that 10 comes before 2, as it does for kube-scheduler.
    items.sort_unstable();
    let list = items.join(", ");
    let kept = &list[..list.floor_char_boundary(MAX_SUMMARY_BYTES)];
    let end = if kept.len() < list.len() { " ..." } else { "." };
    format!("0/{node_count} nodes are available: {kept}{end}")
}

#[cfg(test)]
mod tests {
    use super::summary;

    #[test]
    fn equal_reasons_add_up_and_items_sort_as_strings() {
        let reasons = [("a", 2), ("b", 4), ("c", 0), ("b", 6)];
        assert_eq!(
            summary(12, reasons.into_iter()),
            "0/12 nodes are available: 10 b, 2 a."
        );
    }
}
