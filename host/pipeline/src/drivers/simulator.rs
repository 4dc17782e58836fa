//! Scheduling with no API server, for `berth simulate` and `berth explain`.
//!
//! It runs the scheduler's own `schedule_one`. Unlike a live scheduler, it takes pods of any
//! `schedulerName`, treats each binding, write and eviction as done at once, and never waits.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Name, Pod, Time};
use berth_plugin::Failures;

use super::volumes::{detach_volumes, provision_shared};
use crate::core::Core;
use crate::devices::{self, Device, Shortage};
use crate::engine::Engine;
use crate::messages::{Change, Command, Event};
use crate::policy::{Backoff, Options, Policy};
use crate::reservations::Reservation;
use crate::scheduler::{Explanation, Scheduler};

/// With no backoff, a pod whose failed attempts keep changing the cluster would otherwise never rest.
const MAX_REMEDIES: u32 = 10;

/// A scheduler whose cluster is only what it has been told.
pub struct Simulator {
    scheduler: Scheduler,
    /// For explanations, so that they leave the scheduler's random numbers alone.
    random: fastrand::Rng,
}

impl Simulator {
    pub fn new(mut policy: Policy, options: Options) -> Self {
        policy.backoff = Backoff {
            initial: Duration::ZERO,
            max: Duration::ZERO,
        };
        // With a limit on time, the results would depend on the machine.
        for shadow in policy.profiles.iter_mut().flat_map(|it| &mut it.shadows) {
            shadow.percent_of_time = None;
        }
        let mut scheduler = Scheduler::new(policy, options);
        scheduler.pacing = None;
        Self {
            scheduler,
            random: fastrand::Rng::with_seed(options.seed),
        }
    }

    /// The cache and the profiles, for reading.
    pub fn core(&self) -> &Core {
        &self.scheduler.core
    }

    /// Adds to the cluster. A pending pod joins the queue.
    pub fn apply(&mut self, mut event: Event, now: Time) {
        if let Event::Pod(Change::Applied(pod)) = &mut event {
            self.adopt(pod);
        }
        self.scheduler.apply(event, now);
    }

    /// Looks at one pod, and returns what has been done. None means that nothing more can be.
    pub fn step(&mut self, now: Time) -> Option<Vec<Command>> {
        let scheduler = &mut self.scheduler;
        scheduler.core.cycles.advance_to(now);
        scheduler.review_gangs();
        // Unschedulable pods get another look only once every other pod has had its turn.
        if !scheduler.queue.has_work() {
            for queued in scheduler.take_concerned_pods() {
                if queued.remedies < MAX_REMEDIES {
                    scheduler.queue.activate(queued, now, "ClusterChange");
                }
            }
        }
        scheduler.sort_queue();
        let Some(queued) = scheduler.queue.pop() else {
            // Sorting may have failed the last pods.
            return Some(scheduler.take_commands()).filter(|commands| !commands.is_empty());
        };
        let reservations = scheduler.schedule(queued);
        settle_writes(&mut scheduler.core, &reservations);

        let mut commands = scheduler.take_commands();
        // The pods stay assumed.
        for reservation in reservations {
            scheduler.gangs.note_bound(reservation.uid());
            commands.push(Command::Bind(reservation.binding()));
        }
        if let Some(attempt) = scheduler.take_attempt()
            && attempt.is_worth_repeating
        {
            scheduler.wake(&attempt.pod.uid);
        }
        for command in &commands {
            if let Command::Preempt(preemption) = command {
                for victim in &preemption.victims {
                    self.delete(&victim.uid);
                }
            }
        }
        Some(commands)
    }

    /// Takes a pod out of the queue or off its node, and frees its devices and volumes.
    ///
    /// Returns the pod, if it was on a node.
    pub fn delete(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let placement = self.core().cluster().placement(uid).cloned();
        self.scheduler.remove_pod(uid);
        let placement = placement?;
        let cache = &mut self.scheduler.core.cache;
        devices::release(&placement.pod, cache);
        detach_volumes(cache, &placement.pod, &placement.node);
        Some(placement.pod)
    }

    /// Scores no node from now on, for a question that does not ask where pods go.
    pub fn stop_ranking(&mut self) {
        for framework in &mut self.scheduler.core.profiles.frameworks {
            framework.stop_ranking();
        }
    }

    /// The scheduler within, for what it offers to people.
    pub fn scheduler(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }

    /// Lends the scheduler for questions about a pod, with random numbers that are not its own.
    pub fn ask<T>(
        &mut self,
        pod: &Pod,
        question: impl FnOnce(&mut Scheduler, &Arc<Pod>, &mut fastrand::Rng) -> T,
    ) -> T {
        let pod = self.adopted(pod);
        question(&mut self.scheduler, &pod, &mut self.random)
    }

    /// What one Score plugin gives each node before it is normalised. None if it does not run or skips the pod.
    pub fn raw_scores(&mut self, plugin: &str, pod: &Pod) -> Option<Vec<(Name, f64)>> {
        let Core {
            cache,
            profiles,
            cycles,
            ..
        } = &mut self.scheduler.core;
        let cycle = cycles.start_seeded(&Arc::new(pod.clone()), 0);
        let mut frameworks = profiles.frameworks.iter_mut();
        let scores = frameworks.find_map(|it| it.raw_scores(&mut cache.cluster, &cycle, plugin))?;
        let names = cache.cluster.nodes().map(|node| node.name.clone());
        Some(names.zip(scores).collect())
    }

    /// See [`Scheduler::explain`].
    pub fn explain(&mut self, pod: &Pod) -> Explanation {
        let pod = self.adopted(pod);
        self.scheduler.explain(&pod, &mut self.random)
    }

    /// See [`Scheduler::needs_devices`].
    pub fn needs_devices(&self, pod: &Pod) -> bool {
        self.scheduler.needs_devices(pod)
    }

    /// The devices that a placed pod has been given.
    pub fn devices_of(&mut self, pod: &Pod) -> Vec<Device> {
        devices::held_by(pod, &mut self.scheduler.core.cache.cluster)
    }

    /// See [`Scheduler::shortages`].
    pub fn shortages(&mut self, pod: &Pod) -> Vec<Shortage> {
        let pod = self.adopted(pod);
        self.scheduler.shortages(&pod)
    }

    /// Frees the devices that a pending pod holds alone, for a pod that is placed afresh.
    pub fn release_devices(&mut self, pod: &Pod) {
        devices::release(pod, &mut self.scheduler.core.cache);
    }

    /// See [`Scheduler::take_failures`].
    pub fn take_failures(&mut self) -> Vec<Failures> {
        self.scheduler.take_failures()
    }

    /// Hands a pod that names no profile to the first one. Plugins still see its own manifest.
    fn adopt(&self, pod: &mut Pod) {
        let profiles = &self.core().profiles;
        if profiles.find(pod).is_none()
            && let Some(first) = profiles.frameworks.first()
        {
            pod.scheduler_name = first.scheduler_name.clone();
        }
    }

    fn adopted(&self, pod: &Pod) -> Arc<Pod> {
        let mut pod = pod.clone();
        self.adopt(&mut pod);
        Arc::new(pod)
    }
}

/// Runs PostBind for the pods that were placed, and treats every write so far as done.
fn settle_writes(core: &mut Core, reservations: &[Reservation]) {
    for Reservation {
        queued,
        node,
        result,
    } in reservations
    {
        for object in &result.written {
            core.cache.cluster.settle_writes(object.key());
            provision_shared(&mut core.cache, object);
        }
        let placed = core
            .cluster()
            .placement(&queued.pod.uid)
            .map(|it| it.pod.clone());
        if let Some(pod) = placed {
            core.run_post_bind(&pod, node);
        }
    }
    for batch in core.writes.close_all() {
        for write in &batch.writes {
            core.cache.cluster.settle_writes(write.object.key());
            core.note_written(&write.object);
        }
    }
}
