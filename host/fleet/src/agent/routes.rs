//! The agent's REST API, as `docs/rest-api.md` describes it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Path, State};
use axum::response::{IntoResponse, Response};
use berth_cluster::Name;
use berth_pipeline::Strategy;
use berth_server::{Api, ApiError, NoRoute, json_response, methods};
use bytes::Bytes;
use futures::future::join_all;
use http::StatusCode;
use http::request::Parts;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::ClusterAgent;
use super::commit_request::CommitRequest;
use super::failure::{CommitFailure, FailureKind};
use super::samples::{SampleBody, SampleError};
use crate::wire::{COMMIT_FAILED, Committed, CommittedExtension, MAX_BATCH_LEN, Timings};

const STATUS: &str = "/samples/status";
const COMMIT: &str = "/agent/scheduling-decision";
const SETTLE: &str = "/agent/settle";
/// Room for the largest pod that a scheduler accepts, and for what it adds.
const MAX_BODY_MIB: usize = 3;

pub(super) fn api(agent: Arc<ClusterAgent>) -> Api {
    let router = Router::new()
        .route(STATUS, methods().get(status))
        .route("/samples/{strategy}", methods().post(sample))
        .route("/samples/{strategy}/batch", methods().post(sample_batch))
        .route(COMMIT, methods().post(commit))
        .route(SETTLE, methods().post(settle))
        .with_state(agent);
    Api::new(router, STATUS, MAX_BODY_MIB)
}

/// The sampling strategy that the path names. One that is not enabled has no route.
struct EnabledStrategy(Strategy);

impl FromRequestParts<Arc<ClusterAgent>> for EnabledStrategy {
    type Rejection = NoRoute;

    async fn from_request_parts(
        parts: &mut Parts,
        agent: &Arc<ClusterAgent>,
    ) -> Result<Self, NoRoute> {
        let path = Path::<String>::from_request_parts(parts, agent).await;
        let Path(name) = path.map_err(|_| NoRoute)?;
        match name.as_str() {
            "random" if agent.config.samples_at_random => Ok(Self(Strategy::Random)),
            "round-robin" if agent.config.samples_in_turn => Ok(Self(Strategy::RoundRobin)),
            _ => Err(NoRoute),
        }
    }
}

async fn status(State(agent): State<Arc<ClusterAgent>>) -> Result<Response, ApiError> {
    require_ready(&agent)?;
    let mut routes = Vec::new();
    if agent.config.samples_at_random {
        routes.push("/samples/random");
    }
    if agent.config.samples_in_turn {
        routes.push("/samples/round-robin");
    }
    routes.extend([COMMIT, STATUS, SETTLE]);
    let nodes = agent
        .driver
        .ask(|driver| driver.cluster().node_count())
        .await;
    let body = json!({"status": "ok", "routes": routes, "nodesCount": nodes});
    Ok(json_response(StatusCode::OK, &body))
}

async fn sample(
    State(agent): State<Arc<ClusterAgent>>,
    EnabledStrategy(strategy): EnabledStrategy,
    body: Bytes,
) -> Result<Response, ApiError> {
    require_ready(&agent)?;
    let sample = agent.sample(strategy, &body).await?;
    Ok(json_response(StatusCode::OK, &sample))
}

/// Answers a list of requests with a `[STATUS, BODY]` for each.
async fn sample_batch(
    State(agent): State<Arc<ClusterAgent>>,
    EnabledStrategy(strategy): EnabledStrategy,
    body: Bytes,
) -> Result<Response, ApiError> {
    require_ready(&agent)?;
    let requests = match serde_json::from_slice::<Vec<&RawValue>>(&body) {
        Ok(requests) if requests.len() <= MAX_BATCH_LEN => requests,
        _ => {
            let message = format!("expected a list of up to {MAX_BATCH_LEN} requests");
            return Err(ApiError::bad_request(message));
        }
    };
    let sampling = requests
        .iter()
        .map(|request| agent.sample(strategy, request.get().as_bytes()));
    let mut answers = Vec::with_capacity(requests.len());
    for outcome in join_all(sampling).await {
        answers.push(match outcome.map_err(ApiError::from) {
            Ok(sample) => (StatusCode::OK.as_u16(), sample),
            Err(error) => (error.status.as_u16(), SampleBody::Plain(error.body())),
        });
    }
    Ok(json_response(StatusCode::OK, &answers))
}

async fn commit(State(agent): State<Arc<ClusterAgent>>, body: Bytes) -> Result<Response, ApiError> {
    let request = CommitRequest::parse(&body).map_err(ApiError::bad_request)?;
    require_ready(&agent)?;
    let Ok(permit) = agent.commit_permits.clone().try_acquire_owned() else {
        return Err(ApiError::unavailable("too many commits are under way"));
    };
    // The commit has a task of its own, so that a client who hangs up cannot stop it halfway.
    let (client, response) = oneshot::channel();
    tokio::spawn(commit_and_answer(agent, request, permit, client));
    response
        .await
        .map_err(|_| ApiError::unavailable("the agent is stopping"))
}

/// Answers once the pod is bound or, with `cutoffBeforeCommit`, as soon as its room is reserved.
async fn commit_and_answer(
    agent: Arc<ClusterAgent>,
    request: CommitRequest,
    permit: OwnedSemaphorePermit,
    client: oneshot::Sender<Response>,
) {
    // A scheduler without a ticket never asks again, so after an early answer, retrying is up to
    // this agent.
    let mut may_answer_early = agent.config.cuts_off;
    let mut requeue_slot = None;
    if may_answer_early && request.ticket.is_none() {
        requeue_slot = agent.take_requeue_slot(&request.key);
        may_answer_early = requeue_slot.is_some();
    }

    let mut unanswered = Some(client);
    let on_reserved = |timings| {
        if may_answer_early && let Some(client) = unanswered.take() {
            let _ = client.send(committed(&request, &request.node, timings, true));
        }
    };
    let mut timings = Timings::default();
    let outcome = agent.commit(&request, &mut timings, on_reserved).await;
    drop(permit);

    if let Some(client) = unanswered {
        let response = match outcome {
            Ok(node) => committed(&request, &node, timings, false),
            Err(failure) => ApiError::from(failure).into_response(),
        };
        let _ = client.send(response);
    } else if let Err(failure) = outcome
        && requeue_slot.is_some()
    {
        agent.requeue(request, failure).await;
    }
}

async fn settle(State(agent): State<Arc<ClusterAgent>>, body: Bytes) -> Result<Response, ApiError> {
    let request = CommitRequest::parse(&body).map_err(ApiError::bad_request)?;
    let Some(ticket) = &request.ticket else {
        let message = "berth.ticket: it is required, since nothing else stops a late commit";
        return Err(ApiError::bad_request(message));
    };
    require_ready(&agent)?;
    let settled = agent.settle(&request, ticket).await?;
    Ok(json_response(StatusCode::OK, &settled))
}

fn require_ready(agent: &ClusterAgent) -> Result<(), ApiError> {
    if agent.is_ready() {
        return Ok(());
    }
    Err(ApiError::unavailable(
        "the agent is starting, standing by or stopping",
    ))
}

fn committed(
    request: &CommitRequest,
    node: &Name,
    timings: Timings,
    provisional: bool,
) -> Response {
    let extension = CommittedExtension { provisional };
    let body = Committed {
        namespace: request.key.namespace.to_string(),
        pod_name: request.key.name.to_string(),
        node_name: node.to_string(),
        timings: Some(timings),
        berth: request.ticket.is_some().then_some(extension),
    };
    json_response(StatusCode::CREATED, &body)
}

impl From<SampleError> for ApiError {
    fn from(error: SampleError) -> Self {
        let status = match error {
            SampleError::Request(_) => StatusCode::BAD_REQUEST,
            SampleError::Plugin(_) | SampleError::Encode(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<CommitFailure> for ApiError {
    fn from(failure: CommitFailure) -> Self {
        let status = match failure.kind() {
            FailureKind::Conflict => StatusCode::CONFLICT,
            FailureKind::Rejected => StatusCode::UNPROCESSABLE_ENTITY,
            FailureKind::Unknown => return Self::unavailable(failure),
        };
        Self::new(status, format_args!("{COMMIT_FAILED} [{failure}]"))
    }
}
