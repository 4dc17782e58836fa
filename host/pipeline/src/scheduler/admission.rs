//! What plugins say before a pod's attempt: its place in the queue, and whether it must wait.

use berth_cluster::Time;
use berth_plugin::ExtensionPoint;

use super::Scheduler;
use crate::framework::Sorter;
use crate::pod_state::{LastRejection, QueuedPod};

impl Scheduler {
    /// Brings the order of the queue up to date, if a plugin decides it.
    pub(crate) fn sort_queue(&mut self) {
        let Some((profile, plugin)) = self.core.profiles.sorter else {
            return;
        };
        let mut sorter = Sorter {
            framework: &mut self.core.profiles.frameworks[profile],
            plugin,
            cluster: &mut self.core.cache.cluster,
            cycles: &mut self.core.cycles,
        };
        for (uid, failure) in self.queue.sort(&mut sorter) {
            if let Some(queued) = self.queue.remove(&uid) {
                self.handle_error(queued, &failure);
            }
        }
    }

    /// Puts the pod back in the queue if a PreEnqueue plugin holds it, and otherwise returns it.
    pub(super) fn pre_enqueue(&mut self, mut queued: QueuedPod) -> Option<QueuedPod> {
        let Some(profile) = self.core.profiles.find(&queued.pod) else {
            return Some(queued);
        };
        let framework = &mut self.core.profiles.frameworks[profile];
        if framework.lists[ExtensionPoint::PreEnqueue].is_empty() {
            return Some(queued);
        }
        let cycle = self.core.cycles.start(&queued.pod);
        match framework.pre_enqueue(&mut self.core.cache.cluster, &cycle) {
            Ok(None) => return Some(queued),
            Err(failure) => self.handle_error(queued, &failure),
            Ok(Some((plugin, hold))) => {
                let message = framework.hold_message(plugin, &hold);
                // No room is kept for a pod that may not take it, and its status must say so.
                if self.nominations.node_of(&queued.pod.uid).is_some() {
                    self.drop_nomination(&queued.pod.uid);
                    queued.reported = None;
                }
                let since = self.core.cluster().generation();
                let mut rejection =
                    LastRejection::new(profile, ExtensionPoint::PreEnqueue, vec![plugin], since);
                rejection.retry_at = hold.retry_time().unwrap_or(Time::MAX);
                self.hold(queued, message, rejection);
            }
        }
        None
    }
}
