//! A commit: check the node, reserve it, create the pod, and bind it.
//!
//! A commit that fails leaves nothing that could ever run, so the scheduler may try elsewhere. One
//! whose answer was lost is *settled*: the scheduler learns how it ended, and it cannot land later.

use std::time::{Duration, Instant};

use berth_cluster::Name;
use berth_kube::{Backoff, Outcome};

use tokio::time::timeout;

use super::ClusterAgent;
use super::commit_request::CommitRequest;
use super::driver::{Step, Steps};
use super::failure::{CommitFailure, FailureKind};
use crate::wire::{Settled, Timings, millis};

/// How long a created pod may take to appear in the watch. The engine bounds every other wait.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);

impl ClusterAgent {
    /// Returns the pod's node. `on_reserved` is called once the room is held, before any write.
    pub(super) async fn commit(
        &self,
        request: &CommitRequest,
        timings: &mut Timings,
        on_reserved: impl FnOnce(Timings),
    ) -> Result<Name, CommitFailure> {
        let mut stopwatch = Stopwatch::start();
        let _committing = self.committing.enter().await;
        let _name_lock = self.name_locks.lock(&request.key).await;
        timings.node_lock_time = stopwatch.lap();

        let outcome = match self.attempt_once(request, timings, on_reserved).await {
            Ok(()) => Ok(request.node.clone()),
            // The pod may be bound all the same, by this commit or by an earlier one.
            Err(failure) => match self.find_bound_or_delete(request).await {
                Ok(Some(node)) => Ok(node),
                Ok(None) => Err(failure),
                Err(error) => Err(CommitFailure::Unresolved(error)),
            },
        };
        self.metrics
            .count_commit(match outcome.as_ref().map_err(CommitFailure::kind) {
                Ok(_) => "committed",
                Err(FailureKind::Conflict) => "conflict",
                Err(FailureKind::Rejected) => "rejected",
                Err(FailureKind::Unknown) => "unknown",
            });
        outcome
    }

    /// Says how a commit ended. It waits for one that is running, and stops one that has yet to
    /// arrive.
    pub(super) async fn settle(
        &self,
        request: &CommitRequest,
        ticket: &str,
    ) -> Result<Settled, CommitFailure> {
        let _committing = self.committing.enter().await;
        let _name_lock = self.name_locks.lock(&request.key).await;
        self.tickets.spend(ticket, &request.node);

        let bound = self.find_bound_or_delete(request).await;
        if let Some(node) = bound.map_err(CommitFailure::Unresolved)? {
            let node_name = node.to_string();
            return Ok(Settled::Committed { node_name });
        }
        let failure = self.tickets.failure(ticket, &request.node);
        let kind = failure.as_ref().map(|failure| failure.kind);
        Ok(Settled::Aborted {
            message: failure.map(|failure| failure.message),
            rejected: kind == Some(FailureKind::Rejected),
        })
    }

    /// Makes the attempt, unless its ticket has been used for this node already.
    async fn attempt_once(
        &self,
        request: &CommitRequest,
        timings: &mut Timings,
        on_reserved: impl FnOnce(Timings),
    ) -> Result<(), CommitFailure> {
        let Some(ticket) = &request.ticket else {
            return self.attempt(request, timings, on_reserved).await;
        };
        if !self.tickets.spend(ticket, &request.node) {
            return Err(CommitFailure::TicketSpent);
        }
        let outcome = self.attempt(request, timings, on_reserved).await;
        if let Err(failure) = &outcome {
            self.tickets
                .note_failure(ticket, &request.node, failure.summary());
        }
        outcome
    }

    async fn attempt(
        &self,
        request: &CommitRequest,
        timings: &mut Timings,
        on_reserved: impl FnOnce(Timings),
    ) -> Result<(), CommitFailure> {
        let steps = self.reserve(request, timings).await?;
        on_reserved(*timings);

        let mut created = None;
        let outcome = self.run_steps(request, steps, &mut created, timings).await;
        let stand_in = request.stand_in.uid.clone();
        self.driver
            .tell(move |driver| driver.finish(&stand_in, created.as_ref()));
        outcome
    }

    async fn reserve(
        &self,
        request: &CommitRequest,
        timings: &mut Timings,
    ) -> Result<Steps, CommitFailure> {
        let stand_in = request.stand_in.clone();
        let node = request.node.clone();
        let mut stopwatch = Stopwatch::start();
        let reserving = self.driver.ask(move |driver| {
            let queue_time = stopwatch.lap();
            let steps = driver.reserve(stand_in, &node);
            (steps, queue_time, stopwatch.lap())
        });
        let (steps, queue_time, reserve_time) = reserving.await;
        timings.queue_time = queue_time;
        timings.binding_pipeline = reserve_time;
        Ok(steps?)
    }

    /// Does what the engine asks until the pod is bound. `created` gets its UID once it exists.
    async fn run_steps(
        &self,
        request: &CommitRequest,
        mut steps: Steps,
        created: &mut Option<Name>,
        timings: &mut Timings,
    ) -> Result<(), CommitFailure> {
        let mut whole = Stopwatch::start();
        let mut stopwatch = Stopwatch::start();
        loop {
            let step = match created {
                None => steps.recv().await,
                Some(_) => timeout(WATCH_TIMEOUT, steps.recv()).await.ok().flatten(),
            };
            match step.ok_or(CommitFailure::NotInWatch)? {
                Step::Fail(failure) => return Err(failure),
                Step::Bind(_) if created.is_none() => {
                    let uid = self.create(request).await?;
                    timings.create_pod = stopwatch.lap();
                    *created = Some(uid.clone());
                    let stand_in = request.stand_in.uid.clone();
                    self.driver.tell(|driver| driver.await_pod(uid, stand_in));
                }
                Step::Bind(binding) => {
                    let outcome = self.backend.bind(&binding).await;
                    timings.create_binding = stopwatch.lap();
                    timings.commit_decision = whole.lap();
                    return match outcome {
                        Outcome::Bound => Ok(()),
                        Outcome::Superseded => Err(CommitFailure::Superseded),
                        Outcome::Refused(cause) => Err(CommitFailure::BindingRefused(cause)),
                    };
                }
            }
        }
    }

    /// Returns the new pod's UID.
    async fn create(&self, request: &CommitRequest) -> Result<Name, CommitFailure> {
        match self.backend.create(&request.key, &request.manifest).await {
            Ok(Some(pod)) => Ok(pod.uid),
            Ok(None) => Err(CommitFailure::NameTaken(request.key.clone())),
            // If it lands after all, nobody binds it, and a sweep deletes it.
            Err(error) => Err(CommitFailure::NotCreated(error)),
        }
    }

    /// Returns the pod's node if it is bound. Otherwise deletes it, so that no binding can land
    /// later.
    async fn find_bound_or_delete(
        &self,
        request: &CommitRequest,
    ) -> Result<Option<Name>, berth_kube::Error> {
        let mut backoff = Backoff::default();
        loop {
            let found = self.backend.find(&request.key).await?;
            let Some(pod) = found.filter(|pod| request.has_same_submission(pod)) else {
                return Ok(None);
            };
            // A terminating pod may be left from an earlier submission that was just the same.
            if pod.terminating && !request.has_same_ticket(&pod) {
                return Ok(None);
            }
            if pod.node_name.is_some() {
                return Ok(pod.node_name);
            }
            if pod.terminating {
                return Ok(None);
            }
            let is_gone = self.backend.discard(&pod).await?;
            if is_gone {
                return Ok(None);
            }
            backoff.pause().await;
        }
    }
}

struct Stopwatch(Instant);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now())
    }

    /// The milliseconds since the last lap, or since the start.
    fn lap(&mut self) -> i64 {
        let elapsed = self.0.elapsed();
        self.0 = Instant::now();
        millis(elapsed)
    }
}
