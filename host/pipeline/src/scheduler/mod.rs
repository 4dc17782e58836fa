//! The [`Scheduler`]: it owns the queue and the nominations, and takes one pod at a time through its cycle.
//!
//! - `schedule_one` is the cycle, and the place to start reading.
//! - `admission` has what comes before an attempt: QueueSort and PreEnqueue.
//! - `attempt` has the cycle's steps, and `failure` what follows when there is no node.
//! - `intake` takes in events, and `waking` decides which unschedulable pods they could help.
//! - `gang` has the cycle of a PodGroup, whose pods are placed together.
//! - `explain`, `witness` and `overview` show people what it does, and change nothing.
//! - `pacing` bounds the work that is spent on those, and `precedence` keeps that from costing them room.

mod admission;
mod attempt;
mod explain;
mod failure;
mod gang;
mod intake;
mod line;
mod overview;
mod pacing;
mod precedence;
mod queue;
mod schedule_one;
mod shortages;
mod waiters;
mod waking;
mod witness;

pub use explain::{Explanation, GATED, Objections, Question};
pub use witness::Testimony;

use berth_cluster::{Kind, Name, Time};
use foldhash::HashSet;

use self::pacing::Pacing;
use self::queue::Queue;
use crate::core::Core;
use crate::engine::Engine;
use crate::gangs::{Gangs, Obstacle};
use crate::messages::{Attempt, Command, Event};
use crate::nominations::Nominations;
use crate::overview::Overview;
use crate::pod_state::PodState;
use crate::policy::{Options, Policy};
use crate::preemption::Memory;
use crate::reservations::Reservations;
use crate::stats::Stats;

/// The scheduler of one cluster. Its driver applies events, calls [`step`](Self::step) until that
/// returns false, and carries out the commands.
pub struct Scheduler {
    pub(crate) core: Core,
    pub(crate) queue: Queue,
    reservations: Reservations,
    nominations: Nominations,
    pub(crate) gangs: Gangs,
    /// Victims whose deletion was ordered, until the watch shows them gone.
    pending_victims: HashSet<Name>,
    past_searches: Memory,
    /// None if time does not pass, as in a simulation.
    pub(crate) pacing: Option<Pacing>,
    last_attempt: Option<Attempt>,
    /// None unless the driver records decisions.
    testimonies: Option<Vec<Testimony>>,
    seed: u64,
}

impl Scheduler {
    pub fn new(policy: Policy, options: Options) -> Self {
        Self {
            core: Core::new(policy, options),
            queue: Queue::default(),
            reservations: Reservations::default(),
            nominations: Nominations::default(),
            gangs: Gangs::default(),
            pending_victims: HashSet::default(),
            past_searches: Memory::default(),
            pacing: Some(Pacing::default()),
            last_attempt: None,
            testimonies: None,
            seed: options.seed,
        }
    }

    /// When `step` next has something to do, if no event comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        if !self.core.is_ready() {
            return None;
        }
        let deadlines = [
            self.queue.next_timer(),
            self.next_round_of_waking(),
            self.gangs.next_review(),
            self.reservations.next_deadline(&self.core),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// How the last step ended. None if it attempted no pod.
    pub fn take_attempt(&mut self) -> Option<Attempt> {
        self.last_attempt.take()
    }

    /// How many calls' writes wait for earlier writes to the same objects.
    pub fn unsent_writes(&self) -> usize {
        self.core.writes.unsent()
    }

    /// Decides nothing until the pods have been listed again.
    pub fn await_pod_list(&mut self) {
        self.core.cache.listed.pods = false;
    }

    /// Decides nothing until the objects of this kind have been listed again.
    pub fn await_list(&mut self, kind: &Kind) {
        self.core.cache.listed.kinds.remove(kind);
    }

    fn now(&self) -> Time {
        self.core.cycles.now()
    }
}

impl Engine for Scheduler {
    fn apply(&mut self, event: Event, now: Time) {
        self.core.cycles.advance_to(now);
        self.take_in(event);
    }

    fn take_commands(&mut self) -> Vec<Command> {
        self.core.take_commands()
    }

    fn core(&self) -> &Core {
        &self.core
    }

    fn overview(&self) -> Option<Overview> {
        Some(self.gather_overview())
    }

    fn stats(&self) -> Stats {
        let mut stats = Stats::of(
            self.core.cluster(),
            self.reservations.len(),
            &self.queue.arrivals,
        );
        stats.queues = self.queue.lengths();
        stats.waiting_gangs = Obstacle::ALL.map(|it| (it.name(), 0)).into();
        for (obstacle, _) in self.gangs.all().filter_map(|gang| gang.obstacle.as_ref()) {
            *stats.waiting_gangs.entry(obstacle.name()).or_default() += 1;
        }
        for queued in self.queue.pods() {
            if !queued.pod.gates.is_empty() && self.core.profiles.find(&queued.pod).is_some() {
                stats.gated += 1;
            }
            if queued.state == PodState::InGang {
                match self.gangs.obstacle_of(&queued.pod) {
                    None | Some(Obstacle::Group | Obstacle::Pods) => stats.gated += 1,
                    Some(_) => stats.queues.unschedulable += 1,
                }
            }
            if queued.is_held() {
                stats.gated += 1;
                match queued.state {
                    PodState::Backoff => stats.queues.backoff -= 1,
                    _ => stats.queues.unschedulable -= 1,
                }
            }
            let Some(rejection) = &queued.last_rejection else {
                continue;
            };
            let framework = &self.core.profiles.frameworks[rejection.profile];
            let key = |plugin| {
                (
                    framework.name_of(plugin).clone(),
                    framework.scheduler_name.clone(),
                )
            };
            for plugin in &rejection.plugins {
                *stats.rejected.entry(key(*plugin)).or_default() += 1;
            }
            for plugin in &rejection.custom_blockers {
                *stats.blocked_by_custom.entry(key(*plugin)).or_default() += 1;
            }
        }
        stats
    }
}
