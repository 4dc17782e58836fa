//! Puts a gang back in the queue after a setback, and tells its members why.

use std::time::Duration;

use berth_cluster::{Name, Time, Work};
use berth_plugin::ExtensionPoint;

use super::Scheduler;
use super::setback::Setback;
use crate::gangs::{Key, Obstacle, QUIET_START};
use crate::messages::{Command, Outcome, Report};
use crate::pod_state::{LONGEST_UNSCHEDULABLE, LastRejection, PodState};

/// Every member repeats its gang's counts, so a new count waits this long for each pending pod.
const PAUSE_FOR_EACH_POD: Duration = Duration::from_millis(20);
/// What the host spends on one member and one node, which is not counted as work.
const COST_OF_RANKING: Duration = Duration::from_nanos(10);

impl Scheduler {
    /// Tells the members why they wait, and leaves the first in the queue for the gang.
    pub(super) fn put_back(&mut self, key: &Key, setback: Setback, work_before: Work) {
        let members: Vec<Name> = self
            .waiting_members(key)
            .iter()
            .map(|it| it.pod.uid.clone())
            .collect();
        let was_tried = !matches!(setback.obstacle, Obstacle::Group | Obstacle::Pods);
        if !was_tried || setback.obstacle == Obstacle::Error {
            self.gangs.end_hold(key);
            self.drop_nominations_of(key);
        }
        let rests_until = self.pay_for_gang(key, members.len(), was_tried, work_before);
        let (message, next_report) = self.message_to_give(key, &setback);
        let starves_at = self.note_starving(key, setback.obstacle);

        for uid in &members {
            let Some(mut queued) = self.queue.remove(uid) else {
                continue;
            };
            queued.attempts = queued.attempts.saturating_add(was_tried.into());
            let is_reminder = message.as_ref().is_some_and(|it| queued.has_said(it));
            if let Some(message) = message.clone().filter(|it| queued.is_news(it, self.now())) {
                self.core.commands.push(Command::Report(Report {
                    pod: queued.pod.clone(),
                    reason: setback.obstacle.reason(),
                    message,
                    nominated_node: self.nominations.node_of(uid).cloned(),
                    custom_blockers: Vec::new(),
                    is_reminder,
                }));
            }
            self.set_aside(key, queued);
        }
        let retry_at = [setback.retry_at, next_report, starves_at]
            .into_iter()
            .flatten()
            .min();
        if let Some(first) = members.first() {
            self.leave_entry(
                key,
                first,
                Setback {
                    retry_at,
                    ..setback
                },
                rests_until,
            );
        }
    }

    /// Returns when the gang may have another attempt.
    fn pay_for_gang(
        &mut self,
        key: &Key,
        members: usize,
        was_tried: bool,
        work_before: Work,
    ) -> Time {
        let (cluster, now) = (self.core.cluster(), self.now());
        let ranked = if was_tried {
            members * cluster.node_count()
        } else {
            0
        };
        let cost =
            (cluster.work - work_before).cost() + COST_OF_RANKING.saturating_mul(ranked as u32);
        let rivals = || self.queue.waiters.count_from(i32::MIN);
        let paid_at = self
            .pacing
            .as_mut()
            .map_or(now, |pacing| pacing.pay_for_search(cost, rivals, now));
        // The pod that completes a gang must not wait for the looks that were taken without it.
        let rests_until = if was_tried { paid_at } else { now };
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.rests_until = rests_until;
        }
        rests_until
    }

    /// What the members should say now, if anything, and when they may say something newer.
    fn message_to_give(&mut self, key: &Key, setback: &Setback) -> (Option<String>, Option<Time>) {
        let (now, is_live) = (self.now(), self.pacing.is_some());
        let pause = PAUSE_FOR_EACH_POD.saturating_mul(self.queue.len() as u32);
        let Some(gang) = self.gangs.get_mut(key) else {
            return (None, None);
        };
        let message = setback.message(key);
        let (earlier, not_before) = match (&gang.obstacle, setback.obstacle) {
            (_, Obstacle::Group | Obstacle::Pods) => (None, gang.last_arrival + QUIET_START),
            (Some((old, text)), new) if *old == new && *text != message => {
                (Some(text.clone()), gang.reported_at + pause)
            }
            _ => (None, now),
        };
        if is_live && not_before > now {
            return (earlier, Some(not_before));
        }
        let new = Some((setback.obstacle, message.clone()));
        if gang.obstacle != new {
            gang.obstacle = new;
            gang.reported_at = now;
            self.gangs.review_at(key, now);
        }
        if setback.obstacle == Obstacle::Pods {
            self.seek_succeeded(key);
        }
        (Some(message), None)
    }

    /// Returns when room may be held for the gang, if that is still to come.
    fn note_starving(&mut self, key: &Key, obstacle: Obstacle) -> Option<Time> {
        let now = self.now();
        let gang = self.gangs.get_mut(key)?;
        if !matches!(obstacle, Obstacle::Room | Obstacle::Victims) || self.pacing.is_none() {
            gang.starving_since = None;
            return None;
        }
        let starves_at =
            *gang.starving_since.get_or_insert(now) + self.core.profiles.gangs?.hold_room_after;
        Some(starves_at).filter(|time| *time > now)
    }

    fn leave_entry(&mut self, key: &Key, uid: &str, setback: Setback, rests_until: Time) {
        let Some(mut entry) = self.queue.remove(uid) else {
            return;
        };
        let (now, backoff) = (self.now(), self.core.profiles.backoff);
        entry.goes_first = self.goes_first(key);
        let (point, pause) = match setback.obstacle {
            Obstacle::Error => {
                entry.errors = entry.errors.saturating_add(1);
                self.note_attempt(&entry, Outcome::Failed);
                let until = rests_until.max(now + backoff.after(entry.errors));
                return self.queue.insert(entry, PodState::Unschedulable { until });
            }
            Obstacle::Group | Obstacle::Pods => (ExtensionPoint::PreEnqueue, backoff.initial),
            Obstacle::Quota | Obstacle::Room | Obstacle::Victims => {
                entry.errors = 0;
                entry.rejections = entry.rejections.saturating_add(1);
                entry.backoff_ends = now + backoff.after(entry.rejections);
                self.note_attempt(&entry, Outcome::Unschedulable);
                self.queue.arrivals.count_failure();
                (ExtensionPoint::Filter, backoff.after(entry.rejections))
            }
        };
        // A time that has passed already would make the engine spin, and so could a plugin's own writes.
        let has_passed = setback.retry_at.is_some_and(|time| time <= now);
        let rests_until = rests_until.max(if has_passed { now + pause } else { now });
        entry.remedies = entry.remedies.saturating_add(has_passed.into());
        let retry_at = setback
            .retry_at
            .unwrap_or(Time::MAX)
            .min(now + LONGEST_UNSCHEDULABLE);
        let until = retry_at.max(rests_until);

        let profile = self.core.profiles.find(&entry.pod).unwrap_or_default();
        let mut plugins = setback.plugins;
        plugins.sort_unstable();
        plugins.dedup();
        entry.last_rejection = Some(LastRejection {
            is_of_gang: true,
            retry_at: until,
            rests_until,
            ..LastRejection::new(profile, point, plugins, self.core.cluster().generation())
        });
        self.queue.insert(entry, PodState::Unschedulable { until });
    }
}
