//! One pod's scheduling cycle, from the queue until it is assumed on a node.
//!
//! `intake` brings it to the queue. `reservations` and the driver take it on to its binding.

use berth_cluster::Time;

use super::Scheduler;
use crate::pod_state::QueuedPod;
use crate::reservations::Reservation;

impl Scheduler {
    /// Looks at one pod. Returns false if there is nothing to do before `next_deadline`.
    pub fn step(&mut self, now: Time) -> bool {
        self.core.cycles.advance_to(now);
        self.last_attempt = None;
        if !self.core.is_ready() {
            return false;
        }
        self.queue.fire_timers(self.now());
        let timed_out = self.reservations.expire_waits(&mut self.core);
        self.retry(timed_out);
        self.wake_on_changes();
        self.review_gangs();

        if self.core.writes.is_backed_up() || self.reservations.is_backed_up() {
            return false;
        }
        self.sort_queue();

        let Some(queued) = self.queue.pop() else {
            return false;
        };
        let reservations = self.schedule(queued);
        if !reservations.is_empty() {
            // The binding cycle: writes, waits and the binding go on while other pods are scheduled.
            let abandoned = self.reservations.start(&mut self.core, reservations);
            self.retry(abandoned);
        }
        true
    }

    /// Attempts the pod, or the gang that it stands for.
    pub(crate) fn schedule(&mut self, mut queued: QueuedPod) -> Vec<Reservation> {
        if let Some(gang) = self.short_gang_of(&queued.pod) {
            return self.schedule_gang(&gang, queued);
        }
        queued.goes_first = false;
        Vec::from_iter(self.schedule_one(queued))
    }

    /// The scheduling cycle. It assumes the pod on a node, or else puts it back in the queue.
    fn schedule_one(&mut self, queued: QueuedPod) -> Option<Reservation> {
        // A pod that was rejected before goes no further while that rejection stands.
        let queued = self.recheck(queued)?;
        // PreEnqueue may hold it back, which counts as no attempt.
        let queued = self.pre_enqueue(queued)?;
        let mut attempt = self.start_attempt(queued)?;

        // PreFilter and Filter, and then PreScore and Score on the nodes that pass.
        let decision = match self.filter_and_score(&mut attempt) {
            Ok(decision) => decision,
            Err(failure) => {
                self.handle_error(attempt.queued, &failure);
                return None;
            }
        };

        // PostFilter: if no node passes, look for pods to preempt, or else tell the plugins.
        if decision.feasible.is_empty() {
            match self.find_victims(&mut attempt, &decision) {
                Ok(post_filter) => {
                    self.run_shadows(&mut attempt, &decision);
                    self.handle_no_fit(attempt, &decision, post_filter);
                }
                Err(failure) => self.handle_error(attempt.queued, &failure),
            }
            return None;
        }

        // Room that has just been freed goes to waiting pods of a higher priority first.
        if self.wake_outranking_pod(&attempt, &decision) {
            self.give_way(attempt);
            return None;
        }

        // Shadow plugins say what they would have changed, and change nothing.
        self.run_shadows(&mut attempt, &decision);

        // Reserve is offered the best nodes in turn, and the first that it accepts is assumed.
        match self.reserve_best(&mut attempt, decision) {
            Ok((node, result)) => Some(self.assume(attempt.queued, node, result)),
            Err(refused) => {
                self.handle_refusal(attempt, refused);
                None
            }
        }
    }
}
