//! Carries one intent to its end. Without a clear answer, the pod goes nowhere else.

use std::time::Duration;

use berth_cluster::Name;
use berth_kube::Backoff;
use bytes::Bytes;
use http::StatusCode;
use serde_json::value::to_raw_value;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use super::Scheduler;
use super::book::Job;
use super::peer::{Answer, NoAnswer, Peer, shorten};
use super::store::Intent;
use crate::submission::Submission;
use crate::wire::{self, Attempt, Committed, Decision, Settled, Timings};

/// After this, a commit no longer holds up a decision pipeline.
const GRACE: Duration = Duration::from_secs(1);

pub enum Verdict {
    Placed(Name, Timings),
    /// The commit has not landed, and never will.
    Refused {
        cause: String,
        by_whole_cluster: bool,
    },
}

enum Reading {
    Final(Verdict),
    Provisional(Timings),
    Doubt(String),
}

impl Scheduler {
    /// None if the job has become void.
    pub(super) async fn commit(
        &self,
        job: &Job,
        peer: &Peer,
        intent: &Intent,
        slot: &mut Option<SemaphorePermit<'_>>,
    ) -> Option<Verdict> {
        let _committing = self.committing.read().await;
        let is_resumed = job.intent.is_some();
        if !is_resumed {
            self.book.intend(job, intent)?.durable().await;
        }
        let mut delivering = std::pin::pin!(self.deliver(job, peer, intent, is_resumed));
        let verdict = match timeout(GRACE, &mut delivering).await {
            Ok(verdict) => verdict,
            Err(_) => {
                *slot = None;
                peer.overdue_commits.inc();
                let verdict = delivering.await;
                peer.overdue_commits.dec();
                verdict
            }
        };
        if let Some(Verdict::Refused { .. }) = verdict {
            self.book.withdraw(job);
        }
        verdict
    }

    async fn deliver(
        &self,
        job: &Job,
        peer: &Peer,
        intent: &Intent,
        mut is_open: bool,
    ) -> Option<Verdict> {
        let body = match request(job, intent) {
            Ok(body) => body,
            Err(cause) => return Some(refused(cause, false)),
        };
        let (mut backoff, mut timings, mut has_complained) =
            (Backoff::default(), Timings::default(), false);
        loop {
            let reading = match (is_open, &intent.ticket) {
                (false, _) => read_commit(
                    peer.post(wire::COMMIT, body.clone()).await,
                    intent.ticket.is_none(),
                ),
                (true, Some(_)) => {
                    read_settlement(peer.post(wire::SETTLE, body.clone()).await, timings)
                }
                (true, None) => {
                    read_repeat(peer.post(wire::COMMIT, body.clone()).await, &intent.node)
                }
            };
            match reading {
                Reading::Final(verdict) => return Some(verdict),
                Reading::Provisional(so_far) => timings = so_far,
                Reading::Doubt(cause) => {
                    if !std::mem::replace(&mut has_complained, true) {
                        tracing::warn!(pod = %job, cluster = &*peer.name, cause, "the outcome of a commit is unknown");
                    }
                    self.book.explain(
                        job,
                        format!("the outcome of the commit is unknown: {cause}"),
                    );
                    backoff.pause().await;
                }
            }
            is_open = self.book.is_current(job).then_some(true)?;
        }
    }
}

fn request(
    job: &Job,
    Intent {
        node,
        ticket,
        annotations,
        ..
    }: &Intent,
) -> Result<Bytes, String> {
    let mut annotated = None;
    if !annotations.is_empty() {
        let mut pod = Submission::parse(job.record.pod.get().as_bytes())?;
        pod.annotate(annotations);
        annotated = Some(to_raw_value(pod.object()).map_err(|error| error.to_string())?);
    }
    let (pod, berth) = (
        annotated.as_ref().unwrap_or(&job.record.pod),
        ticket.clone().map(|ticket| Attempt { ticket }),
    );
    serde_json::to_vec(&Decision {
        pod,
        node_name: node,
        berth,
    })
    .map(Bytes::from)
    .map_err(|error| error.to_string())
}

fn read_commit(answer: Result<Answer, NoAnswer>, is_from_vela: bool) -> Reading {
    let answer = match answer {
        Ok(answer) => answer,
        Err(NoAnswer {
            cause,
            may_have_arrived: true,
        }) => return Reading::Doubt(cause),
        Err(NoAnswer { cause, .. }) => return Reading::Final(refused(cause, true)),
    };
    if answer.status == StatusCode::CREATED {
        return match serde_json::from_slice::<Committed>(&answer.body) {
            Ok(it)
                if it
                    .berth
                    .as_ref()
                    .is_some_and(|standing| standing.provisional) =>
            {
                Reading::Provisional(it.timings.unwrap_or_default())
            }
            Ok(it) => Reading::Final(Verdict::Placed(
                it.node_name.into(),
                it.timings.unwrap_or_default(),
            )),
            Err(error) => Reading::Doubt(format!("the reply cannot be read: {error}")),
        };
    }
    let (status, message) = (answer.status, answer.message());
    match message.strip_prefix(wire::COMMIT_FAILED) {
        Some(cause) => Reading::Final(refused(
            cause.trim_matches([' ', '[', ']']).into(),
            status == StatusCode::UNPROCESSABLE_ENTITY,
        )),
        // A proxy may answer these to a request that it has passed on.
        None if status.is_client_error() && ![408, 429, 499].contains(&status.as_u16()) => {
            Reading::Final(refused(message, true))
        }
        None if is_from_vela
            && status == StatusCode::INTERNAL_SERVER_ERROR
            && answer.body.is_empty() =>
        {
            Reading::Final(refused("the agent does not know the node".into(), false))
        }
        None => Reading::Doubt(message),
    }
}

fn read_settlement(answer: Result<Answer, NoAnswer>, timings: Timings) -> Reading {
    match answer {
        Ok(answer) if answer.status == StatusCode::OK => match serde_json::from_slice(&answer.body)
        {
            Ok(Settled::Committed { node_name }) => {
                Reading::Final(Verdict::Placed(node_name.into(), timings))
            }
            Ok(Settled::Aborted { message, rejected }) => Reading::Final(refused(
                message
                    .as_deref()
                    .map_or("the commit was aborted".into(), shorten),
                rejected,
            )),
            Err(error) => Reading::Doubt(format!("the reply cannot be read: {error}")),
        },
        Ok(answer) => Reading::Doubt(answer.message()),
        Err(silence) => Reading::Doubt(silence.cause),
    }
}

/// Vela's agent cannot abort. Nor does its refusal prove anything, since the pod itself may be what fills the node.
fn read_repeat(answer: Result<Answer, NoAnswer>, node: &Name) -> Reading {
    match read_commit(answer, true) {
        Reading::Final(Verdict::Refused { cause, .. }) | Reading::Doubt(cause) => {
            match cause.contains("already exists") {
                true => Reading::Final(Verdict::Placed(node.clone(), Timings::default())),
                false => Reading::Doubt(cause),
            }
        }
        placed => placed,
    }
}

fn refused(cause: String, by_whole_cluster: bool) -> Verdict {
    Verdict::Refused {
        cause,
        by_whole_cluster,
    }
}
