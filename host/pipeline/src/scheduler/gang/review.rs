//! Catches up on the gangs that have changed: their entries in the queue, and their objects' status.

use std::time::Duration;

use berth_cluster::{GroupApi, Pod};

use super::Scheduler;
use crate::gangs::{Gang, Key, Lookup, status_patch};
use crate::messages::{Command, GroupCommand, GroupRef};
use crate::pod_state::{PodState, QueuedPod};

/// How long a group with no pods is left to Volcano's own scheduler, in case that runs too.
const TURN_OF_VOLCANO: Duration = Duration::from_secs(2);
/// How long a status may take to show before it is sent again.
const STATUS_PATIENCE: Duration = Duration::from_secs(30);

impl Scheduler {
    /// Has a member wait with its gang. The next review sees to it.
    pub(in crate::scheduler) fn join_gang(&mut self, key: &Key, queued: QueuedPod) {
        self.gangs.touch(key);
        self.set_aside(key, queued);
    }

    pub(super) fn set_aside(&mut self, key: &Key, mut queued: QueuedPod) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.set_aside.insert(queued.pod.uid.clone());
        }
        queued.last_rejection = None;
        self.queue.insert(queued, PodState::InGang);
    }

    /// The pod's gang, unless the pod can be placed on its own.
    pub(in crate::scheduler) fn short_gang_of(&self, pod: &Pod) -> Option<Key> {
        pod.group.clone().filter(|key| self.is_short(key))
    }

    fn is_short(&self, key: &Key) -> bool {
        let Some(gang) = self.gangs.get(key).filter(|gang| !gang.has_minimum()) else {
            return false;
        };
        match &gang.lookup {
            Lookup::NoApi => false,
            Lookup::Unusable(_) => true,
            Lookup::Found(group) => {
                let placed = gang.placements(self.core.cluster());
                let sent = placed.filter(|it| !self.reservations.can_withdraw(&it.pod.uid));
                sent.count() + gang.succeeded() < group.min_members
            }
        }
    }

    pub(crate) fn review_gangs(&mut self) {
        for key in self.gangs.take_changed(self.now()) {
            self.follow_group(&key);
            let is_due = self
                .gangs
                .get_mut(&key)
                .is_some_and(|it| std::mem::take(&mut it.is_due));
            if !self.is_short(&key) {
                self.release_members(&key);
            } else if is_due {
                self.queue_entry(&key);
            }
            // A simulation has nobody to tell.
            if self.pacing.is_some() {
                self.update_status(&key);
            }
            self.gangs.remove_if_gone(&key);
        }
    }

    fn follow_group(&mut self, key: &Key) {
        let objects = self.core.cache.cluster.objects();
        let Some(gang) = self.gangs.get_mut(key) else {
            return;
        };
        gang.follow(Lookup::of(key, objects, self.core.profiles.gangs.is_some()));
        let is_shown =
            || Lookup::object_of(key, objects).is_some_and(|(_, it)| Gang::is_shown_as_started(it));
        let had_started = gang.has_started;
        gang.has_started =
            !gang.bound.is_empty() && (had_started || gang.has_minimum() || is_shown());
        // Only Volcano's group has a phase for a job that has ended.
        let has_ended = had_started && gang.has_no_pods() && key.api == GroupApi::Volcano;
        let is_ours = |name| self.core.profiles.scheduler_names().contains(name);
        if has_ended && gang.scheduler_name.as_ref().is_some_and(is_ours) {
            self.seek_succeeded(key);
        }
    }

    pub(super) fn seek_succeeded(&mut self, key: &Key) {
        if let Some(gang) = self.gangs.get_mut(key).filter(|_| self.pacing.is_some())
            && !std::mem::replace(&mut gang.has_sought_succeeded, true)
        {
            let command = GroupCommand::FindSucceeded(key.clone());
            self.core.commands.push(Command::Group(command));
        }
    }

    /// Lets the members that waited with the gang go on as ordinary pods.
    fn release_members(&mut self, key: &Key) {
        self.stop_waiting(key);
        let members = self
            .gangs
            .get_mut(key)
            .map(|it| std::mem::take(&mut it.set_aside));
        for uid in members.into_iter().flatten() {
            if let Some(mut queued) = self.queue.remove(&uid) {
                queued.last_rejection = None;
                queued.goes_first = false;
                self.activate_alone(queued, "PodGroupChange");
            }
        }
    }

    fn stop_waiting(&mut self, key: &Key) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.obstacle = None;
            gang.starving_since = None;
        }
        self.gangs.end_hold(key);
    }

    /// Queues the first waiting member for an attempt of the whole gang.
    fn queue_entry(&mut self, key: &Key) {
        let first = self
            .waiting_members(key)
            .first()
            .map(|it| it.pod.uid.clone());
        let Some(mut entry) = first.and_then(|uid| self.queue.remove(&uid)) else {
            return self.stop_waiting(key);
        };
        entry.last_rejection = None;
        entry.goes_first = self.goes_first(key);
        let rests_until = self.gangs.get(key).map(|gang| gang.rests_until);
        match rests_until.filter(|time| *time > self.now()) {
            Some(until) => self.queue.insert(entry, PodState::Unschedulable { until }),
            None => self.queue.activate(entry, self.now(), "PodGroupChange"),
        }
    }

    /// A gang that is partly placed, or for which room is held, wastes that room while it waits.
    pub(super) fn goes_first(&self, key: &Key) -> bool {
        let is_placed = |gang: &Gang| gang.placements(self.core.cluster()).next().is_some();
        self.gangs.is_holder(key) || self.gangs.get(key).is_some_and(is_placed)
    }

    fn update_status(&mut self, key: &Key) {
        let now = self.now();
        let found = Lookup::object_of(key, self.core.cache.cluster.objects());
        let (Some(gang), Some((kind, object))) = (self.gangs.get_mut(key), found) else {
            return;
        };
        let scheduler = gang.scheduler_name.clone();
        let is_ours = scheduler
            .as_ref()
            .map(|name| self.core.profiles.scheduler_names().contains(name));
        let group = GroupRef {
            kind,
            key: key.clone(),
            uid: object.field("metadata.uid").unwrap_or_default().into(),
        };
        if let (Some(scheduler), Some(true), Some(spec)) =
            (scheduler, is_ours, gang.group().cloned())
            && !spec.ignored.is_empty()
            && !std::mem::replace(&mut gang.has_named_ignored_fields, true)
        {
            let message = format!(
                "Berth does not honour spec.{}",
                spec.ignored.join(", spec.")
            );
            let command = GroupCommand::Warn {
                group: group.clone(),
                scheduler,
                message,
            };
            self.core.commands.push(Command::Group(command));
        }

        let patch = status_patch(gang, kind, object, now).filter(|_| is_ours != Some(false));
        let Some(patch) = patch else {
            return;
        };
        let version = object.resource_version();
        let not_before = match gang.status_sent {
            Some((sent_for, time)) if sent_for == version => time + STATUS_PATIENCE,
            _ if is_ours.is_none() => gang.last_arrival + TURN_OF_VOLCANO,
            _ => now,
        };
        if not_before > now {
            return self.gangs.review_at(key, not_before);
        }
        gang.status_sent = Some((version, now));
        self.gangs.review_at(key, now + STATUS_PATIENCE);
        self.core
            .commands
            .push(Command::Group(GroupCommand::SetStatus(group, patch)));
    }
}
