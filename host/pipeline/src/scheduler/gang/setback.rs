//! What follows an attempt that placed no member: any preemption, the messages, and the wait.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Name, NodeId, Pod, Time, Work};
use berth_plugin::{ExtensionPoint, Failure};

use super::Scheduler;
use super::plan::{Cause, Remedy, Shortfall};
use super::roster::Roster;
use crate::framework::Diagnosis;
use crate::gangs::{Key, Obstacle};
use crate::messages::{Command, Outcome, Report};
use crate::pod_state::{LONGEST_UNSCHEDULABLE, LastRejection, PodState};
use crate::policy::PluginId;

/// A controller creates a gang's pods one after another. Until it pauses, those that exist say nothing.
pub(super) const QUIET_START: Duration = Duration::from_secs(2);
/// Every member repeats its gang's counts, so a new count waits this long for each pending pod.
const PAUSE_FOR_EACH_POD: Duration = Duration::from_millis(20);
/// What the host spends on one member and one node, which is not counted as work.
const COST_OF_RANKING: Duration = Duration::from_nanos(10);

/// Why a gang waits, and for what.
pub(super) struct Setback {
    pub obstacle: Obstacle,
    /// It follows the gang's name.
    pub text: String,
    /// The plugins whose declarations say which changes could help.
    pub plugins: Vec<PluginId>,
    pub retry_at: Option<Time>,
}

impl Setback {
    pub fn new(obstacle: Obstacle, text: &str) -> Self {
        Self {
            obstacle,
            text: text.into(),
            plugins: Vec::new(),
            retry_at: None,
        }
    }

    pub fn of_failure(failure: &Failure) -> Self {
        Self::new(Obstacle::Error, &failure.to_string())
    }

    pub fn message(&self, key: &Key) -> String {
        format!("Gang {key}: {}.", self.text.trim_end_matches('.'))
    }

    pub fn of_shortfall(roster: &Roster, Shortfall { cause, remedy }: &Shortfall) -> Self {
        let (placed, needed) = (roster.settled(), roster.settled() + roster.demand.total);
        let mut diagnoses = Vec::new();
        let mut setback = match cause {
            Cause::MinResources {
                resource,
                needed,
                free,
            } => {
                let unit = if resource == "cpu" { "m" } else { "" };
                let text = format!(
                    "its minResources have {needed}{unit} of {resource}, and only {free}{unit} is free"
                );
                Self::new(Obstacle::Room, &text)
            }
            Cause::Quota {
                admitted,
                diagnosis,
            } => {
                diagnoses.push(diagnosis);
                let reasons: Vec<&str> = diagnosis.reasons().map(|(reason, _)| reason).collect();
                let text = format!(
                    "{} of {needed} are within quota; {}",
                    placed + admitted,
                    reasons.join(", ")
                );
                Self::new(Obstacle::Quota, &text)
            }
            Cause::Room(trial, nodes) => {
                diagnoses.extend(trial.misfits.iter().map(|(_, diagnosis)| diagnosis));
                let mut text = format!("{} of {needed} fit", placed + trial.seats.len());
                if let Some(key) = &roster.group.required_topology {
                    text += &format!(" in one {key}");
                }
                text += &match diagnoses.first() {
                    Some(first) => format!(
                        "; {} {}. For the next pod, {}",
                        trial.lacking.total,
                        lack(first),
                        first.message(*nodes)
                    ),
                    None => "; no node has that label.".into(),
                };
                Self::new(Obstacle::Room, &text)
            }
        };
        setback.plugins = diagnoses.iter().flat_map(|it| it.plugins()).collect();
        setback.retry_at = diagnoses.iter().filter_map(|it| it.retry_at()).min();
        let remark = match remedy {
            Remedy::None => return setback,
            Remedy::Evict(_) | Remedy::AwaitVictims => {
                setback.obstacle = Obstacle::Victims;
                "It waits for the pods that it has preempted"
            }
            Remedy::Hold(_) => "Room that is freed is held for it",
            Remedy::NeverFits => return setback,
        };
        setback.text = format!("{}. {remark}", setback.text.trim_end_matches('.'));
        setback
    }
}

/// Names the resource that most nodes lack, if any does.
fn lack(diagnosis: &Diagnosis) -> String {
    let mut nodes: BTreeMap<&str, usize> = BTreeMap::new();
    for (reason, count) in diagnosis.reasons() {
        if let Some(resource) = reason.strip_prefix("Insufficient ") {
            *nodes.entry(resource).or_default() += count;
        }
    }
    // Of several, an extended resource is the likeliest to be meant.
    match nodes
        .into_iter()
        .min_by_key(|(resource, count)| (Reverse(*count), !resource.contains('/')))
    {
        Some((resource, _)) => format!("lack {resource}"),
        None => "fit nowhere".into(),
    }
}

impl Scheduler {
    /// Acts on the remedy, and says what the gang waits for.
    pub(super) fn make_room(&mut self, roster: &Roster, shortfall: Shortfall) -> Setback {
        let mut setback = Setback::of_shortfall(roster, &shortfall);
        let generation = self.core.cluster().generation();
        let Some(gang) = self.gangs.get_mut(&roster.key) else {
            return setback;
        };
        match &shortfall.remedy {
            Remedy::Evict(eviction) => {
                gang.victims = eviction.victims.iter().map(|it| it.uid.clone()).collect()
            }
            Remedy::NeverFits => gang.never_fits_since = Some(generation),
            _ => {}
        }
        match shortfall.remedy {
            Remedy::AwaitVictims => {}
            Remedy::Evict(eviction) => {
                self.gangs.end_hold(&roster.key);
                self.nominate_members(roster, &eviction.seats, eviction.victims);
            }
            Remedy::Hold(seats) => {
                let priority = roster.members[0].pod.priority;
                if let Some((earlier, _)) =
                    self.gangs.holder.replace((roster.key.clone(), priority))
                    && earlier != roster.key
                {
                    self.drop_nominations_of(&earlier);
                    self.gangs.touch(&earlier);
                }
                self.nominate_members(roster, &seats, Vec::new());
            }
            Remedy::None | Remedy::NeverFits => {
                self.gangs.end_hold(&roster.key);
                self.drop_nominations_of(&roster.key);
                if let Cause::Room(trial, _) = &shortfall.cause {
                    for (member, diagnosis) in &trial.misfits {
                        if let Err(failure) =
                            self.tell_post_filter(roster, *member, diagnosis, &mut setback)
                        {
                            return Setback::of_failure(&failure);
                        }
                    }
                }
            }
        }
        setback
    }

    /// A plugin may free what holds a member to the wrong node. The gang is then tried after its backoff.
    fn tell_post_filter(
        &mut self,
        roster: &Roster,
        member: usize,
        diagnosis: &Diagnosis,
        setback: &mut Setback,
    ) -> Result<(), Failure> {
        let core = &mut self.core;
        let framework = &mut core.profiles.frameworks[roster.profile];
        let pod = &roster.members[member].pod;
        let remedies = framework.post_filter(
            &mut core.cache.cluster,
            &mut core.cycles,
            &mut core.writes,
            pod,
            diagnosis,
        )?;
        for object in &remedies.written {
            core.note_written(object);
            setback.retry_at = Some(Time::ZERO);
        }
        Ok(())
    }

    /// Each victim leaves for a member on its own node, if there is one.
    fn nominate_members(
        &mut self,
        roster: &Roster,
        seats: &[(usize, NodeId)],
        victims: Vec<Arc<Pod>>,
    ) {
        let cluster = self.core.cluster();
        let mut victims_on: BTreeMap<NodeId, Vec<Arc<Pod>>> =
            seats.iter().map(|(_, node)| (*node, Vec::new())).collect();
        for victim in victims {
            let own = cluster
                .placement(&victim.uid)
                .and_then(|it| cluster.node_id(&it.node));
            let node = own
                .filter(|node| victims_on.contains_key(node))
                .unwrap_or(seats[0].1);
            victims_on.entry(node).or_default().push(victim);
        }
        let seats: BTreeMap<usize, NodeId> = seats.iter().copied().collect();
        for (position, member) in roster.members.iter().enumerate() {
            let node = seats.get(&position).copied();
            if node != member.nominated {
                self.forget_report(&member.pod.uid);
            }
            let victims = node
                .and_then(|node| victims_on.remove(&node))
                .unwrap_or_default();
            match node {
                Some(node) if member.nominated != Some(node) || !victims.is_empty() => {
                    self.preempt(&member.pod, node, victims)
                }
                Some(_) => {}
                None => self.drop_nomination(&member.pod.uid),
            }
        }
    }

    fn drop_nominations_of(&mut self, key: &Key) {
        let uids = self
            .gangs
            .get(key)
            .into_iter()
            .flat_map(|gang| &gang.unbound);
        let nominated: Vec<Name> = uids
            .filter(|uid| self.nominations.node_of(uid).is_some())
            .cloned()
            .collect();
        for uid in nominated {
            self.drop_nomination(&uid);
            self.forget_report(&uid);
        }
    }

    /// The report carries the nomination, so a new one goes out even with the same message.
    fn forget_report(&mut self, uid: &str) {
        if let Some(mut queued) = self.queue.remove(uid) {
            queued.reported = None;
            let state = queued.state;
            self.queue.insert(queued, state);
        }
    }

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
            if let Some(message) = message.clone().filter(|it| queued.is_news(it, self.now())) {
                self.core.commands.push(Command::Report(Report {
                    pod: queued.pod.clone(),
                    reason: setback.obstacle.reason(),
                    message,
                    nominated_node: self.nominations.node_of(uid).cloned(),
                    custom_blockers: Vec::new(),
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
