//! A commit: check, reserve, create, bind. One that fails leaves nothing that could ever run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_cluster::{Name, Pod};
use berth_config::AGENT_SCHEDULER_NAME;
use berth_kube::{Backoff, Outcome};
use berth_monitor::labels;
use berth_pipeline::Event;
use tokio::time::timeout;

use super::Agent;
use super::core::{Step, Steps};
use crate::submission::{Key, Submission, annotation, digest_of};
use crate::unique_number;
use crate::wire::{Settled, Timings, millis};

/// The annotation that names the commit which created a pod.
const TICKET: &str = "berth.dev/ticket";
const WATCH_PATIENCE: Duration = Duration::from_secs(10);

pub struct Order {
    pub key: Key,
    pub node: Name,
    pub ticket: Option<String>,
    pub stand_in: Arc<Pod>,
    manifest: Submission,
    digest: String,
}

#[derive(Clone)]
pub enum Failure {
    /// Nothing was placed, and another node may do.
    Conflict(String),
    /// Nothing was placed, because the cluster does not take this pod.
    Rejected(String),
    /// The pod may or may not be placed.
    Unknown(String),
}

impl Failure {
    pub fn cause(&self) -> &str {
        let (Self::Conflict(cause) | Self::Rejected(cause) | Self::Unknown(cause)) = self;
        cause
    }
}

impl Order {
    pub fn new(pod: Submission, node: Name, ticket: Option<String>) -> Result<Self, String> {
        let (key, digest) = (pod.key()?, pod.digest());
        let mut manifest = pod.manifest(AGENT_SCHEDULER_NAME, &digest);
        manifest.annotate(&Vec::from_iter(
            ticket.iter().map(|ticket| (TICKET.into(), ticket.clone())),
        ));
        let stand_in = manifest
            .clone()
            .into_pod(Some(&format!("stand-in-{:016x}", unique_number())))?;
        Ok(Self {
            key,
            node,
            ticket,
            stand_in: Arc::new(stand_in),
            manifest,
            digest,
        })
    }
}

impl Agent {
    /// Returns the pod's node. `on_reserved` is called once the room is held, before any write.
    pub(super) async fn commit(
        &self,
        order: &Order,
        timings: &mut Timings,
        on_reserved: impl FnOnce(Timings),
    ) -> Result<Name, Failure> {
        let mut watch = Stopwatch::start();
        let (_running, _name) = (self.running.read().await, self.names.lock(&order.key).await);
        timings.node_lock_time = watch.lap();
        let is_first = order
            .ticket
            .as_ref()
            .is_none_or(|ticket| self.tickets.spend(ticket, &order.node));
        let attempt = if is_first {
            self.attempt(order, timings, on_reserved).await
        } else {
            Err(Failure::Conflict(
                "the ticket is spent or has expired".into(),
            ))
        };
        if let (Err(failure), Some(ticket), true) = (&attempt, &order.ticket, is_first) {
            self.tickets.note_failure(ticket, &order.node, failure);
        }
        let outcome = match attempt {
            Ok(()) => Ok(order.node.clone()),
            Err(failure) => self
                .resolve(order)
                .await
                .and_then(|node| node.ok_or(failure)),
        };
        let result = match outcome {
            Ok(_) => "committed",
            Err(Failure::Conflict(_)) => "conflict",
            Err(Failure::Rejected(_)) => "rejected",
            Err(Failure::Unknown(_)) => "unknown",
        };
        self.commits
            .get_or_create(&labels([("result", result)]))
            .inc();
        outcome
    }

    pub(super) async fn settle(&self, order: &Order, ticket: &str) -> Result<Settled, Failure> {
        let (_running, _name) = (self.running.read().await, self.names.lock(&order.key).await);
        self.tickets.spend(ticket, &order.node);
        if let Some(node) = self.resolve(order).await? {
            return Ok(Settled::Committed {
                node_name: node.to_string(),
            });
        }
        let failure = self.tickets.failure(ticket, &order.node);
        let rejected = matches!(failure, Some(Failure::Rejected(_)));
        Ok(Settled::Aborted {
            message: failure.map(|it| it.cause().into()),
            rejected,
        })
    }

    async fn attempt(
        &self,
        order: &Order,
        timings: &mut Timings,
        on_reserved: impl FnOnce(Timings),
    ) -> Result<(), Failure> {
        let (stand_in, node, mut watch) = (
            order.stand_in.clone(),
            order.node.clone(),
            Stopwatch::start(),
        );
        let claiming = self
            .core
            .ask(move |core| (watch.lap(), core.reserve(stand_in, &node), watch.lap()));
        let claim;
        (timings.queue_time, claim, timings.binding_pipeline) = claiming.await;
        let mut steps = claim.map_err(|error| Failure::Conflict(error.to_string()))?;
        on_reserved(*timings);
        let (stand_in, mut created) = (order.stand_in.uid.clone(), None);
        let outcome = self.follow(order, &mut steps, &mut created, timings).await;
        self.core
            .tell(move |core| core.finish(&stand_in, created.as_ref()));
        outcome
    }

    async fn follow(
        &self,
        order: &Order,
        steps: &mut Steps,
        created: &mut Option<Name>,
        timings: &mut Timings,
    ) -> Result<(), Failure> {
        let (mut whole, mut watch) = (Stopwatch::start(), Stopwatch::start());
        loop {
            // Only the wait for the watch is unbounded in the engine.
            let step = match created {
                None => steps.recv().await,
                Some(_) => timeout(WATCH_PATIENCE, steps.recv()).await.ok().flatten(),
            };
            match step.ok_or_else(|| {
                Failure::Conflict("the created pod did not appear in the watch".into())
            })? {
                Step::Fail(cause) => return Err(Failure::Conflict(cause)),
                Step::Write(ticket, writes) => {
                    let written = Event::Written(ticket, self.backend.write(writes).await);
                    self.core.tell(|core| core.apply(vec![written]));
                }
                Step::Bind(_) if created.is_none() => {
                    let (uid, stand_in) = (self.create(order).await?, order.stand_in.uid.clone());
                    (*created, timings.create_pod) = (Some(uid.clone()), watch.lap());
                    self.core.tell(|core| core.await_pod(uid, stand_in));
                }
                Step::Bind(binding) => {
                    let outcome = self.backend.bind(&binding).await;
                    (timings.create_binding, timings.commit_decision) = (watch.lap(), whole.lap());
                    return match outcome {
                        Outcome::Bound => Ok(()),
                        Outcome::Superseded => Err(Failure::Conflict(
                            "the pod changed before it was bound".into(),
                        )),
                        Outcome::Refused(cause) => Err(Failure::Rejected(format!(
                            "the binding was refused: {cause}"
                        ))),
                    };
                }
            }
        }
    }

    async fn create(&self, order: &Order) -> Result<Name, Failure> {
        match self
            .backend
            .create(&order.key, order.manifest.clone())
            .await
        {
            Ok(Some(pod)) => Ok(pod.uid),
            Ok(None) => Err(Failure::Rejected(format!(
                "the name {}/{} is taken",
                order.key.0, order.key.1
            ))),
            // If it lands after all, nobody binds it, and a sweep deletes it.
            Err(error) => Err(Failure::Rejected(format!(
                "the pod was not created: {error}"
            ))),
        }
    }

    /// Asks the cluster whether the pod is bound, and deletes it if not, so that no binding can land later.
    async fn resolve(&self, order: &Order) -> Result<Option<Name>, Failure> {
        let unknown = |error| {
            Failure::Unknown(format!(
                "the cluster does not say whether the pod exists: {error}"
            ))
        };
        let mut backoff = Backoff::default();
        loop {
            let found = self.backend.find(&order.key).await.map_err(unknown)?;
            let Some(pod) = found.filter(|pod| digest_of(pod).as_ref() == Some(&order.digest))
            else {
                return Ok(None);
            };
            // A pod that is going away may be an earlier life of the same name.
            let is_this_commits =
                order.ticket.is_some() && annotation(&pod, TICKET) == order.ticket;
            if pod.terminating && (!is_this_commits || pod.node_name.is_none()) {
                return Ok(None);
            } else if pod.node_name.is_some() {
                return Ok(pod.node_name);
            } else if self.backend.discard(&pod).await.map_err(unknown)? {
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

    fn lap(&mut self) -> i64 {
        millis(std::mem::replace(&mut self.0, Instant::now()).elapsed())
    }
}
