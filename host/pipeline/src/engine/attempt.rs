//! One attempt to place a pod, and what follows when it fails.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Name, NodeId, Pod};
use berth_plugin::Failure;
use foldhash::HashSet;

use super::Engine;
use crate::cycle::{Candidate, Cycle, Diagnosis, Preempted, Ranking, ids};
use crate::queue::{Blocked, Pending};
use crate::{Command, Preemption, Report};

/// A rejected pod is attempted at least this often, in case a plugin's declarations are wrong.
const SWEEP: Duration = Duration::from_secs(300);

enum Decision {
    Fits(Choice),
    Unschedulable(Diagnosis, Preempted),
}

pub(super) struct Choice {
    pub ranking: Ranking,
    /// Why the other nodes do not fit, if the pod has been rejected before.
    pub diagnosis: Diagnosis,
    /// How many feasible nodes Reserve has not refused.
    pub untried: usize,
}

impl Cycle<'_> {
    fn decide(
        &mut self,
        pending: &Pending,
        doomed: &HashSet<Name>,
        random: &mut fastrand::Rng,
    ) -> Result<Decision, Failure> {
        let (feasible, diagnosis) = self.find_feasible(pending.rejections > 0)?;
        if feasible.is_clear() {
            let preempted = self.preempt(&diagnosis, doomed, random)?;
            return Ok(Decision::Unschedulable(diagnosis, preempted));
        }
        let id_of = |name: &Name| self.scene.cluster.node_id(name);
        let refused = pending.refused_nodes.iter().filter_map(id_of);
        let refused: Vec<_> = refused.filter(|id| feasible.contains(*id as usize)).collect();
        let (was_refused, untried) = (!refused.is_empty(), feasible.count_ones(..) - refused.len());
        let nominated = self.nominations.node_of(&pending.pod.uid).and_then(id_of);
        let mut ranking = match nominated.filter(|id| feasible.contains(*id as usize) && !was_refused) {
            Some(nominated) => Ranking::unscored(vec![nominated]),
            None if feasible.count_ones(..) == 1 => Ranking::unscored(ids(&feasible)),
            None => {
                let sample = if was_refused { feasible } else { self.sample(feasible) };
                self.score(&sample, |_, _| {})?
            }
        };
        refused.into_iter().for_each(|node| ranking.demote(node));
        Ok(Decision::Fits(Choice { ranking, diagnosis, untried }))
    }
}

impl Engine {
    pub(super) fn attempt(&mut self, pending: Pending) {
        let pod = pending.pod.clone();
        let Some(pipeline) = self.pipeline_of(&pod) else { return self.queue.hold(pending) };
        if let Some(defect) = &pod.defect {
            return self.fail(pending, format!("the pod cannot be read: {defect}"));
        }
        let mut random = self.random.fork();
        let (mut cycle, doomed) = self.cycle(pipeline, &pod);
        match cycle.decide(&pending, doomed, &mut random) {
            Err(failure) => self.fail(pending, failure.to_string()),
            Ok(Decision::Fits(choice)) => self.commit(pipeline, pending, choice),
            Ok(Decision::Unschedulable(diagnosis, preempted)) => {
                let (rests_until, since) = (cycle.rested_at(), self.cluster.generation());
                let (by, until) = (diagnosis.slots(), diagnosis.retry_at().unwrap_or(Duration::MAX));
                let blocked = Blocked { pipeline, by, in_reserve: false, since, until, rests_until };
                self.give_up(pending, &diagnosis, preempted, blocked);
            }
        }
    }

    fn give_up(
        &mut self,
        mut pending: Pending,
        diagnosis: &Diagnosis,
        preempted: Preempted,
        mut blocked: Blocked,
    ) {
        let mut message = diagnosis.message(self.cluster.node_count());
        let nominated = self.nominations.node_of(&pending.pod.uid).cloned();
        match preempted {
            Preempted::Found(candidate) => self.evict_for(&pending.pod, candidate),
            Preempted::Ineligible(ending) => message += ending,
            Preempted::Nowhere(ending, obstacles) => {
                blocked.by.extend(obstacles);
                message += &ending;
                self.drop_nomination(&pending.pod.uid);
            }
        }
        if self.nominations.node_of(&pending.pod.uid) != nominated.as_ref() {
            pending.reported = None;
        }
        self.reject(pending, message, blocked);
    }

    /// Parks a pod until something changes.
    pub(super) fn reject(&mut self, mut pending: Pending, message: String, mut blocked: Blocked) {
        pending.rejections = pending.rejections.saturating_add(1);
        pending.errors = 0;
        if !self.options.simulation {
            pending.backoff_ends = self.now + self.backoff.after(pending.rejections);
        }
        // A time that has passed already would make the engine spin.
        let earliest = if blocked.until > self.now { self.now } else { pending.backoff_ends };
        blocked.until = blocked.until.min(self.now + SWEEP).max(earliest);
        self.report(&mut pending, message, false);
        let until = blocked.until;
        pending.blocked = Some(blocked);
        self.queue.park(pending, until);
    }

    /// Parks a pod until its backoff ends.
    pub(super) fn fail(&mut self, mut pending: Pending, message: String) {
        pending.errors = pending.errors.saturating_add(1);
        pending.blocked = None;
        self.report(&mut pending, message, true);
        let until = self.now + self.backoff.after(pending.errors);
        self.queue.park(pending, until);
    }

    fn report(&mut self, pending: &mut Pending, message: String, is_error: bool) {
        self.queue.send_to_back(pending);
        if pending.reported.as_ref().is_some_and(|(last, time)| *last == message && self.now < *time + SWEEP)
        {
            return;
        }
        pending.reported = Some((message.clone(), self.now));
        let nominated_node = self.nominations.node_of(&pending.pod.uid).cloned();
        self.commands.push(Command::Report(Report {
            pod: pending.pod.clone(),
            is_error,
            message,
            nominated_node,
        }));
    }

    fn evict_for(&mut self, pod: &Arc<Pod>, Candidate { node, mut victims, .. }: Candidate) {
        let name = self.cluster.node(node).name.clone();
        self.drop_nomination(&pod.uid);
        self.displace_nominees(node, pod.priority);
        self.nominations.insert(pod.clone(), name.clone());
        // A victim that was never sent to the node only has to give its room back.
        victims.retain(|victim| !self.withdraw(&victim.uid, &format!("preempted by {pod}")));
        self.doomed.extend(victims.iter().map(|victim| victim.uid.clone()));
        self.commands.push(Command::Preempt(Preemption { pod: pod.clone(), node: name, victims }));
    }

    fn displace_nominees(&mut self, node: NodeId, priority: i32) {
        let nominees = self.nominations.on(&self.cluster.node(node).name).to_vec();
        for nominee in nominees.into_iter().filter(|nominee| nominee.priority < priority) {
            self.drop_nomination(&nominee.uid);
            self.wake(&nominee.uid);
            self.commands.push(Command::ClearNomination(nominee));
        }
    }

    pub(super) fn cancel_preemption(
        &mut self,
        Preemption { pod, node, victims }: &Preemption,
        cause: String,
    ) {
        victims.iter().for_each(|victim| _ = self.doomed.remove(&victim.uid));
        if self.nominations.node_of(&pod.uid) == Some(node)
            && let Some(mut pending) = self.queue.remove(&pod.uid)
        {
            self.drop_nomination(&pod.uid);
            // Each retry finds victims again, which resets the count of errors.
            pending.errors = pending.rejections.saturating_sub(1);
            self.fail(pending, cause);
        }
    }
}
