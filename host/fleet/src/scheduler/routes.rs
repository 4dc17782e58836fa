//! The scheduler's REST API, as `docs/rest-api.md` describes it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::response::Response;
use berth_server::{Api, ApiError, json_response, methods, raw_json_response};
use bytes::Bytes;
use http::StatusCode;
use serde_json::json;

use super::MultiClusterScheduler;
use super::ledger::LedgerError;
use super::queued_pod::QueuedPod;
use crate::submission::PodKey;

const STATUS: &str = "/status";
/// More than etcd stores by default.
const MAX_BODY_MIB: usize = 2;

pub(super) fn api(scheduler: Arc<MultiClusterScheduler>) -> Api {
    let router = Router::new()
        .route(STATUS, methods().get(status))
        .route("/pods", methods().get(list_pods).post(submit_pod))
        .route(
            "/pods/{namespace}/{name}",
            methods().get(get_pod).delete(cancel_pod),
        )
        .with_state(scheduler);
    Api::new(router, STATUS, MAX_BODY_MIB)
}

async fn status() -> Response {
    let body = json!({"application": "polaris-scheduler", "status": "ok"});
    json_response(StatusCode::OK, &body)
}

async fn list_pods(State(scheduler): State<Arc<MultiClusterScheduler>>) -> Response {
    let body = json!({"pods": scheduler.ledger.unplaced()});
    json_response(StatusCode::OK, &body)
}

async fn submit_pod(
    State(scheduler): State<Arc<MultiClusterScheduler>>,
    body: Bytes,
) -> Result<Response, ApiError> {
    let queued = QueuedPod::submitted(&body).map_err(ApiError::bad_request)?;
    let echo = Bytes::copy_from_slice(queued.record.pod.get().as_bytes());
    let acceptance = scheduler.ledger.accept(&queued)?;
    // This comes before the wait, which ends early if the client hangs up.
    if acceptance.is_new {
        scheduler.start_placing(queued, None);
    }
    acceptance.write.durable().await;
    Ok(raw_json_response(StatusCode::CREATED, echo))
}

async fn get_pod(
    State(scheduler): State<Arc<MultiClusterScheduler>>,
    Path(key): Path<PodKey>,
) -> Result<Response, ApiError> {
    let status = scheduler.ledger.status(&key)?;
    Ok(json_response(StatusCode::OK, &status))
}

async fn cancel_pod(
    State(scheduler): State<Arc<MultiClusterScheduler>>,
    Path(key): Path<PodKey>,
    RawQuery(query): RawQuery,
) -> Result<Response, ApiError> {
    let query = query.unwrap_or_default();
    let force = query.split('&').any(|pair| pair == "force=true");
    let (status, write) = scheduler.ledger.cancel(&key, force)?;
    write.durable().await;
    Ok(json_response(StatusCode::OK, &status))
}

impl From<LedgerError> for ApiError {
    fn from(error: LedgerError) -> Self {
        let status = match error {
            LedgerError::Full(_) => StatusCode::TOO_MANY_REQUESTS,
            LedgerError::NotWaiting(_) => StatusCode::CONFLICT,
            LedgerError::NotFound => StatusCode::NOT_FOUND,
            LedgerError::Store(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}
