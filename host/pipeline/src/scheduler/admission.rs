//! What plugins say before a pod's attempt: its place in the queue, and whether it must wait.

use std::time::Duration;

use berth_cluster::{Pod, Time};
use berth_plugin::ExtensionPoint;

use super::Scheduler;
use crate::devices;
use crate::framework::Sorter;
use crate::pod_state::{LastRejection, QueuedPod};
use crate::profiles::ProfileId;

/// How long a transient hold goes unreported. Most end at once, as when a controller makes a new
/// pod's claim, and a report would cost each such pod another write.
const QUIET_HOLD: Duration = Duration::from_secs(5);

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
        let since = self.core.cluster().generation();
        let held_by =
            |plugins| LastRejection::new(profile, ExtensionPoint::PreEnqueue, plugins, since);
        if let Some(message) = self.why_unsupported(profile, &queued.pod) {
            let rejection = LastRejection {
                retry_at: Time::MAX,
                ..held_by(Vec::new())
            };
            self.hold(queued, Some(message), rejection);
            return None;
        }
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
                let mut rejection = held_by(vec![plugin]);
                let quiet_until = queued.queued_at + QUIET_HOLD;
                let is_quiet =
                    hold.is_transient() && self.pacing.is_some() && self.now() < quiet_until;
                if is_quiet {
                    rejection.retry_at = quiet_until;
                    self.hold(queued, None, rejection);
                } else {
                    rejection.retry_at = hold.retry_time().unwrap_or(Time::MAX);
                    self.hold(queued, Some(message), rejection);
                }
            }
        }
        None
    }

    /// The message of a pod that asks for something which Berth cannot honour.
    pub(super) fn why_unsupported(&self, profile: ProfileId, pod: &Pod) -> Option<String> {
        let framework = &self.core.profiles.frameworks[profile];
        let reads_claims = |plugin| framework.declared(plugin).reads_device_claims();
        if devices::are_needed_by(pod, self.core.cluster())
            && !framework.lists.at(ExtensionPoint::Filter).any(reads_claims)
        {
            return Some("Scheduling is blocked: the pod needs devices, and its profile lacks DynamicResources".into());
        }
        let field = pod.unsupported_field(self.core.cluster().version())?;
        Some(format!(
            "Scheduling is blocked: the pod has {field}, which Berth does not support"
        ))
    }
}
