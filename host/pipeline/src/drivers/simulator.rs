//! Scheduling with no API server, for `berth simulate` and `berth explain`.
//!
//! It runs the scheduler's own `schedule_one`. Unlike a live scheduler, it takes pods of any
//! `schedulerName`, treats each binding, write and eviction as done at once, and never waits.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Kind, Pod, Time};
use berth_plugin::Failures;
use serde_json::Value;

use crate::cache::Cache;
use crate::core::Core;
use crate::devices::{self, Device, Shortage};
use crate::engine::Engine;
use crate::framework::Framework;
use crate::messages::{Change, Command, Event};
use crate::policy::{Backoff, Options, Policy};
use crate::reservations::Reservation;
use crate::scheduler::{Explanation, Objections, Scheduler};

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
                    let node = scheduler
                        .core
                        .cluster()
                        .placement(&victim.uid)
                        .map(|it| it.node.clone());
                    scheduler.remove_pod(&victim.uid);
                    devices::release(victim, &mut scheduler.core.cache);
                    detach_volumes(&mut scheduler.core.cache, victim, &node.unwrap_or_default());
                }
            }
        }
        Some(commands)
    }

    /// See [`Scheduler::explain`].
    pub fn explain(&mut self, pod: &Pod) -> Explanation {
        let pod = self.adopted(pod);
        self.scheduler.explain(&pod, &mut self.random)
    }

    /// See [`Scheduler::survey`].
    pub fn survey(&mut self, pod: &Pod) -> Vec<Objections> {
        let pod = self.adopted(pod);
        self.scheduler.survey(&pod, &mut self.random)
    }

    /// Whether the pod has device claims, or requests a resource that a device class stands for.
    pub fn needs_devices(&self, pod: &Pod) -> bool {
        devices::are_needed_by(pod, self.core().cluster())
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

    /// The calls that have failed since this was last asked, by plugin. Shadows are included.
    pub fn take_failures(&mut self) -> Vec<Failures> {
        let frameworks = self.scheduler.core.profiles.frameworks.iter_mut();
        frameworks.flat_map(Framework::take_failures).collect()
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

/// Deletes an evicted pod's VolumeAttachments, as the cluster's controller soon would.
fn detach_volumes(cache: &mut Cache, victim: &Pod, node: &str) {
    let claims = victim.field("claims").unwrap_or_default();
    let claims: Vec<Value> = serde_json::from_str(&claims).unwrap_or_default();
    let Some(kind) = Kind::parse("storage.k8s.io/v1/VolumeAttachment") else {
        return;
    };
    for name in claims.iter().filter_map(|claim| claim["name"].as_str()) {
        let objects = cache.cluster.objects();
        let claim = objects.get("v1/PersistentVolumeClaim", &victim.namespace, name);
        let Some(volume) = claim.and_then(|claim| claim.field("spec.volumeName")) else {
            continue;
        };
        let matching = vec![
            (
                "spec.source.persistentVolumeName".into(),
                volume.into_owned(),
            ),
            ("spec.nodeName".into(), node.into()),
        ];
        let found = cache
            .cluster
            .find_objects(kind.as_str(), matching, "metadata.name".into());
        let found: Vec<String> = serde_json::from_str(&found).unwrap_or_default();
        let named = |name: &String| {
            cache
                .cluster
                .objects()
                .get(kind.as_str(), "", name)
                .cloned()
        };
        let attachment = found.first().and_then(named);
        if let Some(attachment) = attachment {
            cache.change_objects(&kind, Change::Deleted(attachment));
        }
    }
}
