//! Answers requests for samples, alone or in batches.

use std::sync::Arc;

use berth_cluster::Pod;
use berth_monitor::labels;
use berth_pipeline::{Draw, Engine, Strategy};
use futures::future::join_all;
use http::StatusCode;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Agent;
use super::core::Core;
use crate::server::Reply;
use crate::submission::Submission;
use crate::wire::compact::{self, Wanted};
use crate::wire::{Envelope, MOST_IN_A_BATCH, plain};

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Compact { berth: compact::Reply },
    Plain(Value),
}

impl Agent {
    pub(super) fn strategy(&self, name: &str) -> Option<Strategy> {
        match name {
            "random" if self.config.samples_at_random => Some(Strategy::Random),
            "round-robin" if self.config.samples_in_turn => Some(Strategy::RoundRobin),
            _ => None,
        }
    }

    pub(super) async fn answer_sample(
        &self,
        strategy: Strategy,
        request: &[u8],
    ) -> Result<Reply, Reply> {
        self.require_open()?;
        let (status, body) = self.sample(strategy, request).await;
        Ok(Reply::json(status, &body))
    }

    pub(super) async fn answer_batch(
        &self,
        strategy: Strategy,
        body: &[u8],
    ) -> Result<Reply, Reply> {
        self.require_open()?;
        let requests = serde_json::from_slice::<Vec<&RawValue>>(body)
            .ok()
            .filter(|it| it.len() <= MOST_IN_A_BATCH);
        let Some(requests) = requests else {
            return Err(Reply::bad_request(format_args!(
                "expected a list of up to {MOST_IN_A_BATCH} requests"
            )));
        };
        let answers = join_all(
            requests
                .iter()
                .map(|request| self.sample(strategy, request.get().as_bytes())),
        )
        .await;
        Ok(Reply::json(
            StatusCode::OK,
            &Vec::from_iter(answers.iter().map(|(status, body)| (status.as_u16(), body))),
        ))
    }

    async fn sample(&self, strategy: Strategy, request: &[u8]) -> (StatusCode, Body) {
        let error = |status, message| (status, Body::Plain(json!({"error": {"message": message}})));
        let (pod, basis_points, wanted) = match parse(request) {
            Ok(parts) => parts,
            Err(cause) => return error(StatusCode::BAD_REQUEST, cause),
        };
        let _slot = self.sample_slots.acquire().await;
        let draw = Draw {
            strategy,
            basis_points,
            only_with_room: wanted.is_some(),
        };
        let wanted = wanted.map(|wanted| (wanted, self.tickets.issue()));
        let (result, answer) = match self
            .core
            .ask(move |core| draw_and_encode(core, &pod, draw, wanted))
            .await
        {
            Ok((result, body)) => (result, (StatusCode::OK, body)),
            Err(cause) => ("error", error(StatusCode::INTERNAL_SERVER_ERROR, cause)),
        };
        self.samples
            .get_or_create(&labels([("result", result)]))
            .inc();
        answer
    }
}

fn parse(request: &[u8]) -> Result<(Arc<Pod>, u32, Option<Wanted>), String> {
    let request = Envelope::parse(request)?;
    let pod: &RawValue = request.required::<Envelope>("podInfo")?.required("pod")?;
    let wanted: Option<Wanted> = request.optional("berth")?;
    let pod = if wanted.as_ref().is_some_and(|wanted| wanted.defaulted) {
        Pod::parse(pod.get()).map_err(|error| error.to_string())?
    } else {
        let mut pod = Submission::parse(pod.get().as_bytes())?;
        if !pod.has_name() {
            pod.set_name("unnamed");
        }
        pod.into_pod(Some("sampled"))?
    };
    Ok((
        Arc::new(pod),
        request.optional("nodesToSampleBp")?.unwrap_or_default(),
        wanted,
    ))
}

/// Also returns the result, for the metric. A Berth peer has what it wants, and a ticket.
fn draw_and_encode(
    core: &mut Core,
    pod: &Arc<Pod>,
    draw: Draw,
    peer: Option<(Wanted, String)>,
) -> Result<(&'static str, Body), String> {
    let sample = core
        .sample(pod, draw)
        .map_err(|failure| failure.to_string())?;
    let (cluster, result) = (
        core.engine.core().cluster(),
        if sample.nodes.is_empty() {
            "empty"
        } else {
            "found"
        },
    );
    let body = match peer {
        Some((wanted, ticket)) => {
            compact::encode(sample, cluster, &wanted, ticket).map(|berth| Body::Compact { berth })
        }
        None if sample.nodes.is_empty() => Ok(Body::Plain(Value::Null)),
        None => plain::encode(&sample, cluster, |pod| core.is_committing(pod)).map(Body::Plain),
    };
    body.map(|body| (result, body))
        .map_err(|error| error.to_string())
}
