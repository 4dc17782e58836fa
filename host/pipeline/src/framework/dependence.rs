//! What the Filters' verdicts depend on, for those who would rather not ask for them again.

use berth_cluster::{Cluster, Facets, Generation, Pod};
use berth_plugin::ExtensionPoint;

use super::Framework;
use super::running_plugin::write_class;
use crate::policy::PluginId;

impl Framework {
    /// Pods with the same key get the same verdicts. None if some Filter could tell any two apart.
    pub fn filter_class(&self, cluster: &Cluster, pod: &Pod) -> Option<Vec<u8>> {
        // Priority decides which nominees a pod must leave room for, and whom it may evict.
        let mut key = pod.priority.to_le_bytes().to_vec();
        for plugin in self.lists.at(ExtensionPoint::Filter) {
            let declared = self.declared(plugin);
            if declared.everything {
                return None;
            }
            write_class(&mut key, declared, cluster, pod);
        }
        Some(key)
    }

    /// Whether the outcome of a dry run may be kept for other pods of its class.
    pub fn shares_dry_runs(&self) -> bool {
        // What the plugins that choose victims read is not followed.
        self.victim_choosers.is_empty()
            && self
                .lists
                .at(ExtensionPoint::Filter)
                .all(|plugin| self.plugins[plugin].is_cacheable())
    }

    /// Whether a Filter might pass the node that it last judged only because `other` is on it.
    pub fn could_be_helped_by(&self, other: &Pod, cluster: &Cluster) -> bool {
        self.lists.at(ExtensionPoint::Filter).any(|plugin| {
            let reads = &self.plugins[plugin].verdicts().table.reads;
            self.declared(plugin).could_be_helped(Facets::PODS, false)
                && reads.depends_on(other, cluster)
        })
    }

    /// Whether a Filter's last verdicts rest on something beyond their nodes that changed after `since`.
    pub fn rests_on_change(&self, plugin: PluginId, cluster: &Cluster, since: Generation) -> bool {
        let reads = &self.plugins[plugin].verdicts().table.reads;
        !reads.is_volatile() && reads.is_outdated(cluster, since)
    }
}
