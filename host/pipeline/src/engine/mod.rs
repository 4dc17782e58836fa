mod attempt;
mod commit;
mod explain;
mod intake;
mod reserve;
mod sampling;
mod stats;
mod survey;
mod view;
mod waits;
mod waking;

pub use explain::{Explanation, GATED, NodeVerdict, Verdict};
pub use sampling::{Draw, Sample, Strategy};
pub use stats::Stats;
pub use survey::Objections;
pub use view::{Judgement, Promise};

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Name, Pod, Time};
use berth_plugin::Plugin;
use foldhash::{HashMap, HashSet};

use crate::cycle::{Cycle, Scene};
use crate::nominations::Nominations;
use crate::pipeline::Pipeline;
use crate::queue::Queue;
use crate::{Attempt, Backoff, Command, Event, Options, Policy, QueueLengths};

pub struct Engine {
    options: Options,
    now: Time,
    random: fastrand::Rng,
    /// Numbers the cycles and the reservations.
    serial: u64,
    cache_hits: u64,
    commands: Vec<Command>,
    last_attempt: Option<Attempt>,

    pipelines: Vec<Pipeline>,
    backoff: Backoff,
    watched: BTreeSet<Kind>,
    /// Those of `watched` that enforced plugins read.
    required: BTreeSet<Kind>,
    /// A policy that takes over once the kinds that it reads are listed.
    next_policy: Option<Policy>,
    listed: intake::Listed,

    cluster: Cluster,
    queue: Queue,
    changes: waking::Changes,
    /// By the pod's UID, from the choice of a node until the watch shows the pod bound.
    reservations: HashMap<Name, reserve::Reservation>,
    /// The reservations that wait for an object, by their next deadline.
    waiting: BTreeSet<(Time, Name)>,
    nominations: Nominations,
    /// Victims whose deletion was ordered.
    doomed: HashSet<Name>,
    /// Reserved pods that are yet to be created, so that no list has them.
    stand_ins: HashSet<Name>,
}

impl Engine {
    pub fn new(policy: Policy, options: Options) -> Self {
        let mut engine = Self {
            options,
            now: Time::ZERO,
            random: fastrand::Rng::with_seed(options.seed),
            serial: 0,
            cache_hits: 0,
            commands: Vec::new(),
            last_attempt: None,
            required: BTreeSet::new(),
            pipelines: Vec::new(),
            backoff: policy.backoff,
            watched: BTreeSet::new(),
            next_policy: None,
            listed: Default::default(),
            cluster: Cluster::default(),
            queue: Queue::default(),
            changes: Default::default(),
            reservations: HashMap::default(),
            waiting: BTreeSet::new(),
            nominations: Nominations::default(),
            doomed: HashSet::default(),
            stand_ins: HashSet::default(),
        };
        engine.adopt(policy);
        engine
    }

    /// What the driver must watch, beside nodes and pods. It changes with the policy.
    pub fn watched_kinds(&self) -> BTreeSet<Kind> {
        let upcoming = self.next_policy.iter().flat_map(Policy::watched_kinds);
        self.watched.iter().cloned().chain(upcoming).collect()
    }

    /// Whether every first list has arrived. Nothing is decided before that.
    pub fn is_ready(&self) -> bool {
        self.listed.nodes && self.listed.pods && self.required.is_subset(&self.listed.kinds)
    }

    /// Decides nothing until the pods have been listed again.
    pub fn await_pod_list(&mut self) {
        self.listed.pods = false;
    }

    pub fn apply(&mut self, event: Event, now: Time) {
        self.now = self.now.max(now);
        match event {
            Event::Node(change) => self.change_nodes(change),
            Event::Pod(change) => self.change_pods(change),
            Event::Object(kind, change) => self.change_objects(&kind, change),
            Event::Written(reservation_id, Ok(())) => self.finish_writes(&reservation_id),
            Event::Written(reservation_id, Err(cause))
            | Event::BindingRefused(reservation_id, cause) => self.abandon(&reservation_id, cause),
            Event::PreemptionFailed(preemption, cause) => {
                self.cancel_preemption(&preemption, cause)
            }
            Event::Reloaded(policy) => {
                self.next_policy = Some(policy);
                self.follow_policy();
            }
        }
    }

    /// Looks at one pod. Returns false if there is nothing to do before `next_deadline`.
    pub fn step(&mut self, now: Time) -> bool {
        self.now = self.now.max(now);
        self.last_attempt = None;
        if !self.is_ready() {
            return false;
        }
        if !self.options.simulation {
            self.queue.advance(self.now);
            self.expire_waits();
        }
        self.wake_on_changes();
        let Some(pending) = self.queue.pop() else {
            return false;
        };
        if let Some(pending) = self.recheck(pending) {
            self.attempt(pending);
        }
        true
    }

    /// When `step` next has something to do, if no event comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        let wait = self.waiting.first().map(|(deadline, _)| *deadline);
        [self.queue.next_timer(), self.changes.due(), wait]
            .into_iter()
            .flatten()
            .min()
            .filter(|_| self.is_ready())
    }

    /// Takes what the driver must now do.
    pub fn commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.commands)
    }

    pub fn take_attempt(&mut self) -> Option<Attempt> {
        self.last_attempt.take()
    }

    /// The plugins in force, each with whether it is a shadow.
    pub fn plugins(&self) -> impl Iterator<Item = (&Plugin, bool)> {
        self.pipelines
            .iter()
            .flat_map(|Pipeline { slots, trials, .. }| {
                let is_shadow = |position| trials.iter().any(|trial| trial.shadow.slot == position);
                slots
                    .iter()
                    .enumerate()
                    .map(move |(position, slot)| (&slot.plugin, is_shadow(position)))
            })
    }

    /// Whether a profile has the pod's `schedulerName`.
    pub fn is_ours(&self, pod: &Pod) -> bool {
        self.pipeline_of(pod).is_some()
    }

    pub fn scheduler_names(&self) -> Vec<Name> {
        self.pipelines
            .iter()
            .map(|it| it.profile.scheduler_name.clone())
            .collect()
    }

    /// How many node results the result cache has supplied.
    pub fn cache_hits(&self) -> u64 {
        self.cache_hits
    }

    pub fn queue_lengths(&self) -> QueueLengths {
        self.queue.lengths()
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Switches to the next policy if it can decide, and drops the objects that no policy reads.
    fn follow_policy(&mut self) {
        // A policy that never became ready may be waiting for a kind that the next one does without.
        let is_stuck = !self.required.is_subset(&self.listed.kinds);
        let can_decide =
            |policy: &mut Policy| is_stuck || policy.required_kinds().is_subset(&self.listed.kinds);
        if let Some(policy) = self.next_policy.take_if(can_decide) {
            self.adopt(policy);
            tracing::info!("the new policy is in force");
        }
        let watched = self.watched_kinds();
        for kind in self
            .listed
            .kinds
            .extract_if(.., |kind| !watched.contains(kind))
        {
            self.cluster.replace_objects(&kind, Vec::new());
        }
        for Pipeline { slots, trials, .. } in &mut self.pipelines {
            for trial in trials {
                let kinds = &slots[trial.shadow.slot].plugin.declared().kinds;
                trial.is_ready = kinds.iter().all(|kind| self.listed.kinds.contains(kind));
            }
        }
    }

    fn adopt(&mut self, policy: Policy) {
        self.watched = policy.watched_kinds();
        self.required = policy.required_kinds();
        self.backoff = policy.backoff;
        let pipeline = |profile| Pipeline::new(profile, self.options);
        self.pipelines = policy.profiles.into_iter().map(pipeline).collect();
        for uid in self.queue.uids().cloned().collect::<Vec<_>>() {
            self.wake(&uid);
        }
    }

    fn pipeline_of(&self, pod: &Pod) -> Option<usize> {
        let named = self
            .pipelines
            .iter()
            .position(|it| it.profile.scheduler_name == pod.scheduler_name);
        let takes_any = self.options.simulation || self.cluster.is_sample();
        named.or((takes_any && !self.pipelines.is_empty()).then_some(0))
    }

    /// Also lends what a cycle's caller needs beside it.
    fn cycle<'a>(
        &'a mut self,
        pipeline: usize,
        pod: &'a Arc<Pod>,
    ) -> (Cycle<'a>, &'a HashSet<Name>) {
        self.serial += 1;
        let (now, serial, seed) = (self.now, self.serial, self.random.u64(..));
        let scene = Scene {
            cluster: &mut self.cluster,
            pod,
            now,
            serial,
            seed,
            is_recheck: false,
        };
        let (nominations, cache_hits) = (&self.nominations, &mut self.cache_hits);
        (
            Cycle {
                pipeline: &mut self.pipelines[pipeline],
                scene,
                nominations,
                cache_hits,
                trials: 0,
            },
            &self.doomed,
        )
    }
}
