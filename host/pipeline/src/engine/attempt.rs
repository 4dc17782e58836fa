//! One attempt to place a pod, and what follows when it fails.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Name, NodeId, Pod};
use berth_plugin::Failure;
use foldhash::HashSet;

use super::Engine;
use crate::cycle::{Candidate, Cycle, Diagnosis, Enforced, Preempted, Ranking, ids};
use crate::queue::{Blocked, Pending};
use crate::{Attempt, Command, Finding, Outcome, Preemption, Report};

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
    /// Whether the ranking has every feasible node, by its score alone.
    is_open: bool,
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
        let refused: Vec<_> = refused
            .filter(|id| feasible.contains(*id as usize))
            .collect();
        let (was_refused, untried) = (!refused.is_empty(), feasible.count_ones(..) - refused.len());
        let nominated = self.nominations.node_of(&pending.pod.uid).and_then(id_of);
        let mut ranking =
            match nominated.filter(|id| feasible.contains(*id as usize) && !was_refused) {
                Some(nominated) => Ranking::unscored(vec![nominated]),
                None if feasible.count_ones(..) == 1 => Ranking::unscored(ids(&feasible)),
                None => {
                    let sample = if was_refused {
                        feasible
                    } else {
                        self.sample(feasible)
                    };
                    self.score(&sample, |_, _| {})?
                }
            };
        let is_open = !was_refused && ranking.nodes.len() == untried;
        refused.into_iter().for_each(|node| ranking.demote(node));
        Ok(Decision::Fits(Choice {
            ranking,
            diagnosis,
            untried,
            is_open,
        }))
    }

    /// `random` is a copy of what will break the tie for the first candidate.
    fn consult_shadows(&mut self, decision: &Decision, mut random: fastrand::Rng) -> Vec<Finding> {
        if self.pipeline.trials.is_empty() {
            return Vec::new();
        }
        let Decision::Fits(Choice {
            ranking, is_open, ..
        }) = decision
        else {
            return self.try_shadows(&Enforced {
                node: None,
                among: None,
            });
        };
        let node = ranking.clone().take_best(&mut random);
        self.try_shadows(&Enforced {
            node,
            among: (!is_open).then(|| ranking.undemoted()).as_deref(),
        })
    }
}

impl Engine {
    pub(super) fn attempt(&mut self, mut pending: Pending) {
        let pod = pending.pod.clone();
        let Some(pipeline) = self.pipeline_of(&pod) else {
            return self.queue.hold(pending);
        };
        pending.attempts = pending.attempts.saturating_add(1);
        if let Some(defect) = &pod.defect {
            return self.fail(pending, format!("the pod cannot be read: {defect}"));
        }
        if self.options.simulation {
            // With ties that owe nothing to earlier pods, two policies differ only where their rules do.
            let occasion = (self.options.seed, &pod.uid, pending.rejections);
            self.random
                .seed(BuildHasherDefault::<DefaultHasher>::new().hash_one(occasion));
        }
        let mut random = self.random.fork();
        let (mut cycle, doomed) = self.cycle(pipeline, &pod);
        let decision = match cycle.decide(&pending, doomed, &mut random) {
            Ok(decision) => decision,
            Err(failure) => return self.fail(pending, failure.to_string()),
        };
        let findings = cycle.consult_shadows(&decision, random.clone());
        match decision {
            Decision::Fits(choice) => self.commit(pipeline, pending, choice, random),
            Decision::Unschedulable(diagnosis, preempted) => {
                let (custom, rests_until) = (cycle.custom_blockers(&diagnosis), cycle.rested_at());
                let (by, until) = (
                    diagnosis.slots(),
                    diagnosis.retry_at().unwrap_or(Duration::MAX),
                );
                let since = self.cluster.generation();
                let blocked = Blocked {
                    pipeline,
                    by,
                    custom,
                    in_reserve: false,
                    since,
                    until,
                    rests_until,
                };
                self.give_up(pending, &diagnosis, preempted, blocked);
            }
        }
        self.commands
            .extend(findings.into_iter().map(Command::Shadowed));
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
            Preempted::Found(candidate) => {
                blocked.custom.clear();
                self.evict_for(&pending.pod, candidate);
            }
            Preempted::Ineligible(ending) => message += ending,
            Preempted::Nowhere(ending, obstacles) => {
                blocked.by.extend(obstacles);
                blocked.by.sort_unstable();
                blocked.by.dedup();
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
        let earliest = if blocked.until > self.now {
            self.now
        } else {
            pending.backoff_ends
        };
        blocked.until = blocked.until.min(self.now + SWEEP).max(earliest);
        let until = blocked.until;
        pending.blocked = Some(blocked);
        self.last_attempt = Some(Attempt {
            pod: pending.pod.clone(),
            outcome: Outcome::Unschedulable,
        });
        self.report(&mut pending, message);
        self.queue.park(pending, until);
    }

    /// Parks a pod until its backoff ends.
    pub(super) fn fail(&mut self, mut pending: Pending, message: String) {
        pending.errors = pending.errors.saturating_add(1);
        pending.blocked = None;
        self.last_attempt = Some(Attempt {
            pod: pending.pod.clone(),
            outcome: Outcome::Failed,
        });
        self.report(&mut pending, message);
        let until = self.now + self.backoff.after(pending.errors);
        self.queue.park(pending, until);
    }

    fn report(&mut self, pending: &mut Pending, message: String) {
        self.queue
            .count_arrival("unschedulable", "ScheduleAttemptFailure");
        self.queue.send_to_back(pending);
        if pending
            .reported
            .as_ref()
            .is_some_and(|(last, time)| *last == message && self.now < *time + SWEEP)
        {
            return;
        }
        pending.reported = Some((message.clone(), self.now));
        let nominated_node = self.nominations.node_of(&pending.pod.uid).cloned();
        let custom_blockers = pending.blocked.iter().flat_map(|blocked| {
            blocked
                .custom
                .iter()
                .map(|slot| self.pipelines[blocked.pipeline].name_of(*slot).clone())
        });
        self.commands.push(Command::Report(Report {
            pod: pending.pod.clone(),
            is_error: pending.blocked.is_none(),
            custom_blockers: custom_blockers.collect(),
            message,
            nominated_node,
        }));
    }

    fn evict_for(
        &mut self,
        pod: &Arc<Pod>,
        Candidate {
            node, mut victims, ..
        }: Candidate,
    ) {
        let name = self.cluster.node(node).name.clone();
        self.drop_nomination(&pod.uid);
        self.displace_nominees(node, pod.priority);
        self.nominations.insert(pod.clone(), name.clone());
        // A victim that was never sent to the node only has to give its room back.
        victims.retain(|victim| !self.withdraw(&victim.uid, &format!("preempted by {pod}")));
        self.doomed
            .extend(victims.iter().map(|victim| victim.uid.clone()));
        self.commands.push(Command::Preempt(Preemption {
            pod: pod.clone(),
            node: name,
            victims,
        }));
    }

    fn displace_nominees(&mut self, node: NodeId, priority: i32) {
        let nominees = self.nominations.on(&self.cluster.node(node).name).to_vec();
        for nominee in nominees
            .into_iter()
            .filter(|nominee| nominee.priority < priority)
        {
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
        victims
            .iter()
            .for_each(|victim| _ = self.doomed.remove(&victim.uid));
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
