//! What searches for victims leave for later ones.
//!
//! Pods that are alike get the same dry run on a node, until the node changes or something else that
//! the Filters read does. The replicas of a workload therefore pay for one search between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, Facet, Generation, NodeId, Pod, ReadLog};
use foldhash::HashMap;

use super::budgets::Budgets;
use super::dry_run::DryRun;
use crate::gangs::Key;
use crate::profiles::ProfileId;

const MAX_CLASSES: usize = 16;
/// If more budgets have changed, finding their pods costs more than the dry runs that it saves.
const MAX_BUDGETS_TRACED: usize = 16;

#[derive(Default)]
pub(crate) struct Memory {
    pub(super) budgets: Budgets,
    /// The one that was used last is last.
    classes: Vec<DryRuns>,
}

/// The dry runs of one class of pods.
#[derive(Default)]
pub(super) struct DryRuns {
    /// None if no other pod may use them.
    class: Option<(ProfileId, Vec<u8>)>,
    pub by_node: HashMap<NodeId, Arc<DryRun>>,
    /// Whether all of a gang may be evicted. It holds for one search.
    pub may_go_whole: BTreeMap<Key, bool>,
    pub reads: ReadLog,
    synced: Generation,
}

impl Memory {
    /// Takes out those of a class's dry runs that still hold. `put_back` returns them.
    pub(super) fn take(
        &mut self,
        class: Option<(ProfileId, Vec<u8>)>,
        cluster: &Cluster,
    ) -> DryRuns {
        self.follow_budgets(cluster);
        let position = self.classes.iter().position(|known| known.class == class);
        let known = position.map(|position| self.classes.remove(position));
        let synced = cluster.generation();
        let Some(mut known) = known.filter(|it| !it.reads.is_outdated(cluster, it.synced)) else {
            return DryRuns {
                class,
                synced,
                ..DryRuns::default()
            };
        };
        let facets = known.reads.local | Facet::Pods | Facet::Identity;
        cluster.changed_nodes(facets, known.synced, |node| _ = known.by_node.remove(&node));
        DryRuns {
            synced,
            may_go_whole: BTreeMap::new(),
            ..known
        }
    }

    /// Forgets the choices of victims that a changed budget may bear on.
    fn follow_budgets(&mut self, cluster: &Cluster) {
        let changed = self.budgets.refresh(cluster);
        if changed.is_empty() {
            return;
        }
        let is_touched = |node: NodeId| {
            let is_covered = |pod: &Arc<Pod>| changed.iter().any(|budget| budget.covers(pod));
            changed.len() > MAX_BUDGETS_TRACED
                || node as usize >= cluster.node_count()
                || cluster.pods_on(node).iter().any(is_covered)
        };
        for known in &mut self.classes {
            known.by_node.retain(|node, dry_run| {
                !matches!(**dry_run, DryRun::Fits(_)) || !is_touched(*node)
            });
        }
    }

    pub(super) fn put_back(&mut self, dry_runs: DryRuns) {
        if dry_runs.class.is_none() {
            return;
        }
        if self.classes.len() == MAX_CLASSES {
            self.classes.remove(0);
        }
        self.classes.push(dry_runs);
    }
}
