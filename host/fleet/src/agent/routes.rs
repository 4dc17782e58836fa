//! The agent's REST API.

use std::sync::Arc;

use berth_cluster::Name;
use berth_pipeline::Engine;
use http::{Method, StatusCode};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::Agent;
use super::commit::{Failure, Order};
use crate::server::{Reply, Request, Routes};
use crate::submission::Submission;
use crate::wire::{self, Attempt, Committed, Envelope, Standing, Timings};

impl Routes for Agent {
    /// A scheduler's largest pod, and what it adds.
    const MAX_BODY_MIB: usize = 3;
    const STATUS: &[&str] = &["samples", "status"];

    async fn answer(
        self: &Arc<Self>,
        Request {
            method, path, body, ..
        }: Request<'_>,
    ) -> Result<Reply, Reply> {
        match (method, path) {
            (&Method::GET, ["samples", "status"]) => self.status().await,
            (&Method::POST, ["samples", strategy, rest @ ..]) => {
                match (self.strategy(strategy), rest) {
                    (Some(strategy), []) => self.answer_sample(strategy, &body).await,
                    (Some(strategy), ["batch"]) => self.answer_batch(strategy, &body).await,
                    _ => Err(Reply::no_route()),
                }
            }
            (&Method::POST, ["agent", "scheduling-decision"]) => {
                self.answer_commit(order(&body).map_err(Reply::bad_request)?)
                    .await
            }
            (&Method::POST, ["agent", "settle"]) => {
                self.answer_settle(order(&body).map_err(Reply::bad_request)?)
                    .await
            }
            _ => Err(Reply::no_route()),
        }
    }
}

impl Agent {
    pub(super) fn require_open(&self) -> Result<(), Closed> {
        if self.is_open() {
            Ok(())
        } else {
            Err(Closed("the agent is starting, standing by or stopping"))
        }
    }

    fn admit(&self) -> Result<OwnedSemaphorePermit, Closed> {
        self.require_open()?;
        self.commit_slots
            .clone()
            .try_acquire_owned()
            .map_err(|_| Closed("too many commits are under way"))
    }

    async fn status(&self) -> Result<Reply, Reply> {
        self.require_open()?;
        let strategies = [
            ("/samples/random", self.config.samples_at_random),
            ("/samples/round-robin", self.config.samples_in_turn),
        ];
        let served = strategies
            .into_iter()
            .filter_map(|(route, is_served)| is_served.then_some(route));
        let routes: Vec<_> = served
            .chain([
                "/agent/scheduling-decision",
                "/samples/status",
                "/agent/settle",
            ])
            .collect();
        let nodes = self
            .core
            .ask(|core| core.engine.core().cluster().node_count())
            .await;
        Ok(Reply::json(
            StatusCode::OK,
            &json!({"status": "ok", "routes": routes, "nodesCount": nodes}),
        ))
    }

    /// The commit has a task of its own, so that a client who hangs up cannot stop it halfway.
    async fn answer_commit(self: &Arc<Self>, order: Order) -> Result<Reply, Reply> {
        let (agent, slot, (answer, answered)) = (self.clone(), self.admit()?, oneshot::channel());
        tokio::spawn(async move {
            let (mut answer, mut timings) = (Some(answer), Timings::default());
            // Without a ticket, answering early makes the pod this agent's to keep.
            let custody = (agent.config.cuts_off && order.ticket.is_none())
                .then(|| agent.take_custody(&order.key));
            let may_cut_off = agent.config.cuts_off && custody.as_ref().is_none_or(Option::is_some);
            let cut_off = |timings| {
                if let Some(answer) = answer.take_if(|_| may_cut_off) {
                    let _ = answer.send(committed(&order, &order.node, timings, true));
                }
            };
            let outcome = agent.commit(&order, &mut timings, cut_off).await;
            drop(slot);
            match (outcome, answer) {
                (Ok(node), Some(answer)) => {
                    _ = answer.send(committed(&order, &node, timings, false))
                }
                (Err(failure), Some(answer)) => _ = answer.send(failure.into()),
                (Err(failure), None) if custody.is_some() => agent.requeue(order, failure).await,
                // Settling tells the scheduler.
                (_, None) => {}
            }
        });
        answered
            .await
            .map_err(|_| Closed("the agent is stopping").into())
    }

    async fn answer_settle(&self, order: Order) -> Result<Reply, Reply> {
        let complaint = "berth.ticket: it is required, since nothing else stops a late commit";
        let Some(ticket) = &order.ticket else {
            return Err(Reply::bad_request(complaint));
        };
        self.require_open()?;
        Ok(Reply::json(
            StatusCode::OK,
            &self.settle(&order, ticket).await?,
        ))
    }
}

fn order(body: &[u8]) -> Result<Order, String> {
    let request = Envelope::parse(body)?;
    let pod = Submission::parse(request.required::<&RawValue>("pod")?.get().as_bytes())?;
    let ticket = request
        .optional::<Attempt>("berth")?
        .map(|attempt| attempt.ticket);
    Order::new(pod, request.required("nodeName")?, ticket)
}

fn committed(order: &Order, node: &Name, timings: Timings, provisional: bool) -> Reply {
    let body = Committed {
        namespace: order.key.0.to_string(),
        pod_name: order.key.1.to_string(),
        node_name: node.to_string(),
        timings: Some(timings),
        berth: order.ticket.as_ref().map(|_| Standing { provisional }),
    };
    Reply::json(StatusCode::CREATED, &body)
}

/// Why the agent takes no requests just now.
pub(super) struct Closed(&'static str);

impl From<Closed> for Reply {
    fn from(Closed(cause): Closed) -> Self {
        Self::error(StatusCode::SERVICE_UNAVAILABLE, cause)
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        let failed =
            |status, cause| Self::error(status, format_args!("{} [{cause}]", wire::COMMIT_FAILED));
        match failure {
            Failure::Conflict(cause) => failed(StatusCode::CONFLICT, cause),
            Failure::Rejected(cause) => failed(StatusCode::UNPROCESSABLE_ENTITY, cause),
            Failure::Unknown(cause) => Self::error(StatusCode::SERVICE_UNAVAILABLE, cause),
        }
    }
}
