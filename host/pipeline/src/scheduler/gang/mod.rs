//! A gang's scheduling cycle. Its minimum is tried whole in a transaction, which is committed or undone.
//!
//! Until a gang has its minimum, one member stands for it in the queue, and the others are `InGang`.
//! From then on, each further member is an ordinary pod.
//!
//! - `review` keeps that one entry in the queue, and the group's status up to date.
//! - `roster` gathers the members that can be tried, and `plan` says what should become of them.
//! - `trial` places them one by one, within the domains that `topology` offers.
//! - `eviction` and `holding` find room that is not free yet.
//! - `remedy` acts on that, `shortfall` words the `setback`, and `waiting` tells the members.

mod eviction;
mod explain;
mod holding;
mod plan;
mod remedy;
mod review;
mod roster;
mod setback;
mod shortfall;
mod topology;
mod trial;
mod waiting;

use self::plan::Plan;
use self::roster::Roster;
use self::setback::Setback;
use self::trial::Trial;
use super::Scheduler;
use crate::gangs::Key;
use crate::pod_state::{PodState, QueuedPod};
use crate::reservations::Reservation;

impl Scheduler {
    /// Assumes the gang's minimum on their nodes, or else puts the gang back in the queue.
    pub(super) fn schedule_gang(&mut self, key: &Key, mut entry: QueuedPod) -> Vec<Reservation> {
        // Room that has just been freed goes to waiting pods of a higher priority first.
        if self.wake_outranking(&entry, None) {
            entry.last_rejection = None;
            self.queue.insert(entry, PodState::Active);
            return Vec::new();
        }
        self.set_aside(key, entry);

        let work_before = self.core.cluster().work;
        let setback = match self.roster(key) {
            // The end of the reservations that are under way brings a review.
            Ok(None) => return Vec::new(),
            Ok(Some(roster)) => match self.plan(&roster, true) {
                Ok(Plan::Fits(trial)) => return self.assume_gang(&roster, trial),
                Ok(Plan::Lacks(shortfall)) => self.make_room(&roster, shortfall),
                Err(failure) => Setback::of_failure(&failure),
            },
            Err(setback) => setback,
        };
        self.put_back(key, setback, work_before);
        Vec::new()
    }

    /// The trial's transaction has been committed.
    fn assume_gang(&mut self, roster: &Roster, trial: Trial) -> Vec<Reservation> {
        let mut reservations = Vec::new();
        for seat in trial.seats {
            if let Some(mut queued) = self.queue.remove(&roster.members[seat.member].pod.uid) {
                queued.attempts = queued.attempts.saturating_add(1);
                queued.last_rejection = None;
                let node = self.core.cluster().node(seat.node).name.clone();
                self.testify(&queued.pod, seat.evidence);
                reservations.push(self.assume(queued, node, seat.result));
            }
        }
        for member in &roster.members {
            self.drop_nomination(&member.pod.uid);
        }
        self.gangs.end_hold(&roster.key);
        let gang = self.gangs.touch(&roster.key);
        gang.obstacle = None;
        gang.starving_since = None;
        gang.was_preempted = false;
        gang.victims.clear();
        for reservation in &reservations {
            gang.set_aside.remove(reservation.uid());
        }
        reservations
    }
}
