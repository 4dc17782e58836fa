//! QueueSort and PreEnqueue: the calls that come before a pod's attempt.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, Generation, Pod, ReadLog, Time};
use berth_plugin::{ExtensionPoint, Failure, Rejection};
use ordered_float::OrderedFloat;

use super::Framework;
use super::filter::for_lack_of_rights;
use crate::cycle::{CycleContext, Cycles};
use crate::policy::PluginId;

/// How long a key is kept that failed, or that depends on the time or on a random number.
const LIFE_OF_UNSTEADY_KEY: Duration = Duration::from_secs(1);

/// A pod's place in the queue, as the QueueSort plugin gave it. The lowest goes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SortKey {
    Given(Arc<[OrderedFloat<f64>]>),
    Failed,
}

/// A key, with what it was worked out from.
pub(crate) struct Keyed {
    pub key: SortKey,
    /// Set if the plugin failed, and its `onFailure` ends the attempt.
    pub failure: Option<Failure>,
    reads: ReadLog,
    since: Generation,
    time: Time,
}

/// The QueueSort plugin, with what its calls need.
pub(crate) struct Sorter<'a> {
    pub framework: &'a mut Framework,
    pub plugin: PluginId,
    pub cluster: &'a mut Cluster,
    pub cycles: &'a mut Cycles,
}

impl Keyed {
    /// False if it depends on the pod alone.
    pub fn can_go_stale(&self) -> bool {
        self.key == SortKey::Failed || self.reads.can_be_outdated()
    }
}

impl Sorter<'_> {
    /// Pods of one class have one key.
    pub fn class_of(&self, pod: &Pod) -> Arc<[u8]> {
        self.framework.plugins[self.plugin].class_of(self.cluster, pod)
    }

    pub fn key_of(&mut self, pod: &Arc<Pod>) -> Keyed {
        let running = &mut self.framework.plugins[self.plugin];
        let cycle = self.cycles.start(pod);
        let mut reads = ReadLog::default();
        let (key, failure) = match running
            .plugin
            .queue_sort(cycle.call(self.cluster, &mut reads))
        {
            Ok(key) => (
                SortKey::Given(key.into_iter().map(OrderedFloat).collect()),
                None,
            ),
            Err(failure) => (SortKey::Failed, running.tolerate(failure, &cycle).err()),
        };
        Keyed {
            key,
            failure,
            reads,
            since: self.cluster.generation(),
            time: cycle.now,
        }
    }

    pub fn is_stale(&self, keyed: &Keyed) -> bool {
        if keyed.key == SortKey::Failed || keyed.reads.is_volatile() {
            return self.cycles.now() >= keyed.time + LIFE_OF_UNSTEADY_KEY;
        }
        keyed.reads.is_outdated(self.cluster, keyed.since)
    }
}

impl Framework {
    /// The first plugin that holds the pod back, with its reason.
    pub fn pre_enqueue(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
    ) -> Result<Option<(PluginId, Rejection)>, Failure> {
        for plugin in self.lists.at(ExtensionPoint::PreEnqueue) {
            let running = &mut self.plugins[plugin];
            let mut reads = ReadLog::default();
            match running.plugin.pre_enqueue(cycle.call(cluster, &mut reads)) {
                Ok(hold) => {
                    if let Some(hold) = for_lack_of_rights(&reads, cluster).or(hold) {
                        return Ok(Some((plugin, hold)));
                    }
                }
                Err(failure) => running.tolerate(failure, cycle)?,
            }
        }
        Ok(None)
    }

    /// The message of a pod that this plugin holds back.
    pub fn hold_message(&self, plugin: PluginId, hold: &Rejection) -> String {
        format!(
            "Scheduling is blocked by {}: {}",
            self.name_of(plugin),
            hold.message()
        )
    }
}
