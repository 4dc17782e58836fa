//! What follows an attempt that gave its pod no node: the report, the wait, and any preemption.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{NodeId, Pod, Time, Unavailable};

use berth_plugin::{ExtensionPoint, Failure};

use super::Scheduler;
use super::attempt::{InFlight, Refused};

use crate::core::Core;
use crate::framework::{Decision, Detail, Diagnosis, Nodes, Request};
use crate::messages::{Attempt, Cause, Command, Outcome, Preemption, Reason, Report};
use crate::node_set::NodeSet;
use crate::pod_state::{LONGEST_UNSCHEDULABLE, LastRejection, PodState, QueuedPod};
use crate::policy::PluginId;
use crate::preemption::PostFilter;
use crate::profiles::ProfileId;
use crate::reservations::{Abandoned, Abandonment};

/// How long a nominated pod waits for what its victims used, such as a volume that does not detach.
const LONGEST_RELEASE: Duration = Duration::from_secs(120);

impl Scheduler {
    /// No node passed the Filters. Starts the preemption that was found, if any.
    pub(super) fn handle_no_fit(
        &mut self,
        mut attempt: InFlight,
        decision: &Decision,
        post_filter: PostFilter,
    ) {
        let diagnosis = &decision.diagnosis;
        let mut message = match &attempt.domain {
            Some((label, nodes)) => format!(
                "The pod must stay in its gang's {label}, where {}",
                diagnosis.message(*nodes)
            ),
            None => diagnosis.message(self.core.cluster().node_count()),
        };
        let of_preemption = post_filter.message(self.core.cluster());
        let mut rejection = self.rejection_by_filters(&mut attempt, diagnosis);
        let mut queued = attempt.queued;
        let was_nominated_to = self.nominations.node_of(&queued.pod.uid).cloned();
        let awaited_since = queued.awaits_release_since.take();
        match post_filter {
            PostFilter::Found(candidate) => {
                rejection.custom_blockers.clear();
                self.preempt(&queued.pod, candidate.node, candidate.victims);
            }
            PostFilter::Ineligible { .. } => {}
            PostFilter::AwaitsRelease => {
                let since = *queued
                    .awaits_release_since
                    .insert(awaited_since.unwrap_or(self.now()));
                rejection.retry_at = rejection.retry_at.min(since + LONGEST_RELEASE);
                if self.now() >= since + LONGEST_RELEASE
                    && let Some(node) = &was_nominated_to
                {
                    queued.note_failure_on(node.clone());
                    self.drop_nomination(&queued.pod.uid);
                }
            }
            PostFilter::Pointless => self.drop_nomination(&queued.pod.uid),
            PostFilter::NoCandidate { plugins, .. } => {
                rejection.plugins.extend(plugins);
                rejection.plugins.sort_unstable();
                rejection.plugins.dedup();
                rejection.plugins.shrink_to_fit();
                self.drop_nomination(&queued.pod.uid);
            }
        }
        // The report carries the nomination, so a new one goes out even with the same message.
        if self.nominations.node_of(&queued.pod.uid) != was_nominated_to.as_ref() {
            queued.reported = None;
        }
        if self.nominations.node_of(&queued.pod.uid).is_none() {
            match self.run_post_filter(&mut queued, diagnosis, &mut rejection) {
                // kube-scheduler lists its plugins' remarks with commas.
                Ok(of_plugins)
                    if of_plugins.ends_with(char::is_alphanumeric) && !of_preemption.is_empty() =>
                {
                    message += &(of_plugins + ",")
                }
                Ok(of_plugins) => message += &of_plugins,
                Err(failure) => return self.handle_error(queued, &failure),
            }
        }
        self.reject(queued, message + &of_preemption, rejection);
    }

    fn rejection_by_filters(
        &mut self,
        attempt: &mut InFlight,
        diagnosis: &Diagnosis,
    ) -> LastRejection {
        let custom_blockers = self.custom_blockers(attempt, diagnosis);
        let InFlight {
            profile,
            cycle,
            work_before,
            ..
        } = attempt;
        let cluster = self.core.cluster();
        let mut rejection = LastRejection {
            custom_blockers,
            is_outright: diagnosis.is_outright,
            reads: std::mem::take(&mut cycle.reads),
            class: self.class_of(*profile, &cycle.pod),
            retry_at: diagnosis
                .retry_at()
                .unwrap_or(Time::MAX)
                .min(cycle.first_ban_ends),
            ..LastRejection::new(
                *profile,
                ExtensionPoint::Filter,
                diagnosis.plugins(),
                cluster.generation(),
            )
        };
        rejection.next_search = self.pay_for_search(*work_before, cycle.pod.priority);
        rejection
    }

    fn class_of(&self, profile: ProfileId, pod: &Pod) -> u64 {
        let class = self.core.profiles.frameworks[profile].filter_class(self.core.cluster(), pod);
        let class = class.as_deref().unwrap_or(pod.uid.as_bytes());
        BuildHasherDefault::<DefaultHasher>::new().hash_one(class)
    }

    /// Returns what the PostFilter plugins add to the pod's message. Their writes may wake the pod.
    fn run_post_filter(
        &mut self,
        queued: &mut QueuedPod,
        diagnosis: &Diagnosis,
        rejection: &mut LastRejection,
    ) -> Result<String, Failure> {
        let Core {
            cache,
            profiles,
            cycles,
            writes,
            ..
        } = &mut self.core;
        let framework = &mut profiles.frameworks[rejection.profile];
        let remedies =
            framework.post_filter(&mut cache.cluster, cycles, writes, &queued.pod, diagnosis)?;
        if !remedies.written.is_empty() {
            self.note_remedy(queued, rejection);
        }
        for object in &remedies.written {
            self.core.note_written(object);
        }
        Ok(remedies.message)
    }

    /// Writes that fail or do not help are repeated no faster than the pod backs off.
    fn note_remedy(&self, queued: &mut QueuedPod, rejection: &mut LastRejection) {
        if queued.remedies > 0 {
            let rested = self.now() + self.core.profiles.backoff.after(queued.remedies);
            rejection.rests_until = rejection.rests_until.max(rested);
        }
        queued.remedies = queued.remedies.saturating_add(1);
    }

    /// Some nodes passed the Filters, but Reserve took none.
    pub(super) fn handle_refusal(&mut self, attempt: InFlight, refused: Refused) {
        let mut queued = attempt.queued;
        let (diagnosis, untried, has_written) = match refused {
            Refused::Failed(failure) => return self.handle_error(queued, &failure),
            Refused::Rejected {
                diagnosis,
                untried,
                has_written,
            } => (diagnosis, untried, has_written),
        };
        let may_be_accepted = untried > 0 || std::mem::take(&mut queued.has_lost_node);
        if untried == 0 {
            queued.failed_nodes.clear();
        }
        let since = self.core.cluster().generation();
        let mut rejection = LastRejection::new(
            attempt.profile,
            ExtensionPoint::Reserve,
            diagnosis.plugins(),
            since,
        );
        rejection.retry_at = self.now();
        if has_written {
            self.note_remedy(&mut queued, &mut rejection);
        }
        // Nodes that were not tried may accept. And a first attempt does not know which Filters to wait on.
        let is_worth_repeating = may_be_accepted || queued.rejections == 0;
        if !is_worth_repeating {
            let framework = &self.core.profiles.frameworks[attempt.profile];
            let custom = rejection
                .plugins
                .iter()
                .filter(|plugin| !framework.is_standard(**plugin));
            rejection.custom_blockers = custom.copied().collect();
            rejection.retry_at = diagnosis.retry_at().unwrap_or(Time::MAX);
        }
        let message = diagnosis.message(self.core.cluster().node_count());
        self.reject(queued, message, rejection);
        if let Some(attempt) = &mut self.last_attempt {
            attempt.is_worth_repeating = is_worth_repeating;
        }
    }

    /// Something failed, so the pod is attempted again after its backoff, whatever changes.
    pub(super) fn handle_error(&mut self, mut queued: QueuedPod, cause: &dyn Display) {
        queued.errors = queued.errors.saturating_add(1);
        queued.last_rejection = None;
        let until = self.now() + self.core.profiles.backoff.after(queued.errors);
        self.note_attempt(&queued, Outcome::Failed);
        self.report_and_requeue(queued, cause.to_string(), until);
    }

    /// Puts pods that lost their reservations back in the queue.
    pub(super) fn retry(&mut self, abandoned: Vec<Abandoned>) {
        for Abandoned { mut queued, cause } in abandoned {
            // The driver may have written a condition of its own meanwhile.
            queued.reported = None;
            if let Some(gang) = &queued.pod.group {
                // The rest of its gang is bound, or about to be. So the first retry comes at once.
                let is_left_behind = queued.state == PodState::Binding;
                queued.goes_first |= is_left_behind;
                if is_left_behind && queued.errors == 0 {
                    self.gangs.touch(gang);
                }
            }
            self.handle_error(queued, &cause);
        }
    }

    /// A victim could not be deleted, so the pod gives up its nomination and tries again later.
    pub(super) fn cancel_preemption(&mut self, preemption: &Preemption, cause: &Cause) {
        let Preemption { pod, node, victims } = preemption;
        for victim in victims {
            self.pending_victims.remove(&victim.uid);
            if let Some(placement) = self.core.cache.cluster.placement(&victim.uid) {
                self.gangs.note_pod(&placement.pod, self.core.cycles.now());
            }
        }
        if self.nominations.node_of(&pod.uid) == Some(node)
            && let Some(mut queued) = self.queue.remove(&pod.uid)
        {
            self.drop_nomination(&pod.uid);
            queued.note_failure_on(node.clone());
            queued.has_lost_node = true;
            // Each retry is first a rejection, which zeroes `errors`. Counting the rejections instead
            // lets the backoff grow. `handle_error` adds this failure.
            queued.errors = queued.rejections.saturating_sub(1);
            self.handle_error(queued, cause);
        }
    }

    pub(super) fn note_attempt(&mut self, queued: &QueuedPod, outcome: Outcome) {
        self.last_attempt = Some(Attempt {
            pod: queued.pod.clone(),
            outcome,
            is_worth_repeating: false,
        });
    }

    /// Leaves a pod unschedulable until something changes, or its rejection's `retry_at`.
    fn reject(&mut self, mut queued: QueuedPod, mut message: String, mut rejection: LastRejection) {
        message += &self.absent_kinds(&rejection);
        let now = self.now();
        queued.rejections = queued.rejections.saturating_add(1);
        queued.errors = 0;
        queued.backoff_ends = now + self.core.profiles.backoff.after(queued.rejections);
        let until = if rejection.retry_at > now {
            rejection.retry_at.min(now + LONGEST_UNSCHEDULABLE)
        } else {
            // A time that has passed already would make the engine spin.
            queued.backoff_ends
        };
        rejection.retry_at = until;
        queued.last_rejection = Some(rejection);
        self.note_attempt(&queued, Outcome::Unschedulable);
        self.report_and_requeue(queued, message, until);
    }

    /// As `reject`, for a pod that was not attempted. It keeps its place, and its backoff does not grow.
    pub(super) fn hold(
        &mut self,
        mut queued: QueuedPod,
        message: Option<String>,
        mut rejection: LastRejection,
    ) {
        let message = message.map(|message| message + &self.absent_kinds(&rejection));
        let now = self.now();
        // A time that has passed already would make the engine spin.
        if rejection.retry_at <= now {
            rejection.retry_at = now + self.core.profiles.backoff.initial;
        }
        rejection.retry_at = rejection.retry_at.min(now + LONGEST_UNSCHEDULABLE);
        let until = rejection.retry_at;
        queued.last_rejection = Some(rejection);
        if let Some(message) = message {
            self.report_once(&mut queued, message);
        }
        self.queue.insert(queued, PodState::Unschedulable { until });
    }

    /// A sentence for each kind that a rejecting plugin reads, and that the API server lacks.
    fn absent_kinds(&self, rejection: &LastRejection) -> String {
        let framework = &self.core.profiles.frameworks[rejection.profile];
        let objects = self.core.cluster().objects();
        let mut sentences = BTreeSet::new();
        for plugin in &rejection.plugins {
            for kind in &framework.declared(*plugin).kinds {
                if objects.unavailable(kind.as_str()) == Some(Unavailable::Absent) {
                    sentences.insert(format!(" The API server has no kind {kind}."));
                }
            }
        }
        sentences.into_iter().collect()
    }

    fn report_and_requeue(&mut self, mut queued: QueuedPod, message: String, until: Time) {
        self.report_once(&mut queued, message);
        queued.order = self.queue.next_order();
        self.queue.arrivals.count_failure();
        self.queue.insert(queued, PodState::Unschedulable { until });
    }

    fn report_once(&mut self, queued: &mut QueuedPod, message: String) {
        let is_reminder = queued.has_said(&message);
        if queued.is_news(&message, self.now()) {
            let report = self.report(queued, message, is_reminder);
            self.core.commands.push(Command::Report(report));
        }
    }

    fn report(&self, queued: &QueuedPod, message: String, is_reminder: bool) -> Report {
        let mut custom_blockers = Vec::new();
        let mut is_over_quota = false;
        if let Some(rejection) = &queued.last_rejection {
            let framework = &self.core.profiles.frameworks[rejection.profile];
            let mut plugins = rejection.plugins.iter();
            is_over_quota =
                rejection.is_outright && plugins.any(|plugin| framework.declared(*plugin).is_quota);
            let blockers = rejection.custom_blockers.iter();
            custom_blockers.extend(blockers.map(|plugin| framework.name_of(*plugin).clone()));
        }
        Report {
            pod: queued.pod.clone(),
            reason: match queued.last_rejection {
                None => Reason::SchedulerError,
                Some(_) if queued.is_held() => Reason::SchedulingGated,
                Some(_) if is_over_quota => Reason::QuotaExceeded,
                Some(_) => Reason::Unschedulable,
            },
            message,
            nominated_node: self.nominations.node_of(&queued.pod.uid).cloned(),
            custom_blockers,
            is_reminder,
        }
    }

    /// The custom plugins that reject nodes which all the standard ones pass.
    ///
    /// A cluster autoscaler knows only the standard rules, so it adds no node for such a pod.
    fn custom_blockers(&mut self, attempt: &mut InFlight, diagnosis: &Diagnosis) -> Vec<PluginId> {
        let framework = &mut self.core.profiles.frameworks[attempt.profile];
        let cluster = &mut self.core.cache.cluster;
        let custom: Vec<_> = diagnosis
            .groups
            .iter()
            .filter(|group| !framework.is_standard(group.plugin))
            .collect();
        let nodes = NodeSet::of(
            cluster.node_count(),
            custom.iter().flat_map(|group| &group.nodes).copied(),
        );
        if nodes.is_empty() {
            return Vec::new();
        }
        let request = Request {
            plugins: &framework
                .lists
                .filters_where(|plugin| framework.is_standard(plugin)),
            nodes: Nodes::Among(nodes),
            nominations: None,
            detail: Detail::Outcome,
        };
        let Ok(standard) = framework.filter(cluster, &mut attempt.cycle, request) else {
            return Vec::new();
        };
        let mut blockers = BTreeSet::new();
        for group in custom {
            if group
                .nodes
                .iter()
                .any(|node| standard.feasible.contains(*node))
            {
                blockers.insert(group.plugin);
            }
        }
        blockers.into_iter().collect()
    }

    /// Nominates the pod, and orders its victims off the node.
    pub(super) fn preempt(&mut self, pod: &Arc<Pod>, node: NodeId, victims: Vec<Arc<Pod>>) {
        let node = self.core.cluster().node(node).name.clone();
        self.drop_nomination(&pod.uid);
        for nominee in self.nominations.on(&node).to_vec() {
            if nominee.priority < pod.priority {
                self.drop_nomination(&nominee.uid);
                self.wake(&nominee.uid);
                self.core.commands.push(Command::ClearNomination(nominee));
            }
        }
        self.nominate(pod.clone(), node.clone());
        if victims.is_empty() {
            return;
        }

        // A victim that was never sent to the node only has to give its room back.
        let is_unsent = |victim: &Arc<Pod>| self.reservations.can_withdraw(&victim.uid);
        let (unsent, victims): (Vec<_>, Vec<_>) = victims.into_iter().partition(is_unsent);
        for victim in unsent {
            let cause = Abandonment::Preempted(pod.clone());
            let abandoned = self
                .reservations
                .abandon(&mut self.core, &victim.uid, cause);
            self.retry(abandoned);
        }
        for victim in &victims {
            self.pending_victims.insert(victim.uid.clone());
            self.gangs.note_victim(victim);
        }
        let pod = pod.clone();
        self.core
            .commands
            .push(Command::Preempt(Preemption { pod, node, victims }));
    }
}
