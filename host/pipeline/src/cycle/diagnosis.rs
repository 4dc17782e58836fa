use std::collections::BTreeMap;

use berth_cluster::{NodeId, Time};
use berth_plugin::Rejection;

/// The API server's limit on a condition's message.
const MAX_MESSAGE_BYTES: usize = 32 << 10;

/// Why nodes were ruled out. Each node has only its first rejection.
#[derive(Default)]
pub(crate) struct Diagnosis {
    pub groups: Vec<Group>,
    /// A PreFilter rejected the pod, whatever the node.
    pub is_outright: bool,
}

pub(crate) struct Group {
    pub slot: usize,
    pub rejection: Rejection,
    pub nodes: Vec<NodeId>,
}

impl Diagnosis {
    /// In kube-scheduler's words.
    pub fn message(&self, node_count: usize) -> String {
        if node_count == 0 {
            return "no nodes available to schedule pods".into();
        }
        match self.groups.first().filter(|_| self.is_outright) {
            Some(group) => {
                format!(
                    "0/{node_count} nodes are available: {}.",
                    group.rejection.reasons.join(", ")
                )
            }
            None => summary(node_count, self.reasons()),
        }
    }

    /// Each reason with a number of nodes. A reason may come more than once.
    pub fn reasons(&self) -> impl Iterator<Item = (&str, usize)> {
        let groups = self.groups.iter();
        groups.flat_map(|group| {
            group
                .rejection
                .reasons
                .iter()
                .map(|reason| (&**reason, group.nodes.len()))
        })
    }

    pub fn slots(&self) -> Vec<usize> {
        let mut slots: Vec<_> = self.groups.iter().map(|group| group.slot).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    /// The earliest time that a rejection named.
    pub fn retry_at(&self) -> Option<Time> {
        let times = self
            .groups
            .iter()
            .filter_map(|group| group.rejection.retry_at);
        times
            .min()
            .map(|millis| Time::from_millis(millis.max(0) as u64))
    }

    /// The nodes on which preemption may help, in order of id.
    pub fn resolvable_nodes(&self) -> Vec<NodeId> {
        let groups = self
            .groups
            .iter()
            .filter(|group| group.rejection.preemption_may_help);
        let mut nodes: Vec<_> = groups
            .flat_map(|group| group.nodes.iter().copied())
            .collect();
        nodes.sort_unstable();
        nodes
    }
}

pub(crate) fn summary<'a>(
    node_count: usize,
    reasons: impl Iterator<Item = (&'a str, usize)>,
) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    reasons
        .filter(|(_, nodes)| *nodes > 0)
        .for_each(|(reason, nodes)| *counts.entry(reason).or_default() += nodes);
    let mut items: Vec<_> = counts
        .iter()
        .map(|(reason, nodes)| format!("{nodes} {reason}"))
        .collect();
    // As strings, so that 10 comes before 2, as it does for kube-scheduler.
    items.sort_unstable();
    let list = items.join(", ");
    let kept = &list[..list.floor_char_boundary(MAX_MESSAGE_BYTES / 4)];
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
