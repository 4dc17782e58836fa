//! The routes that commands and scripts ask. `docs/decisions.md` describes them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::response::Response;
use berth_monitor::{Journal, Monitor};
use berth_pipeline::Scheduler;
use berth_preview::{Alike, Explained, Subject};
use berth_server::{ApiError, json_response, methods};
use http::StatusCode;
use serde::Serialize;

use crate::questions::Asker;

pub const HEALTH: &str = "/healthz";

type Answer = Result<Response, ApiError>;

pub fn of_record(monitor: Arc<Monitor>, journal: Option<Arc<Journal>>) -> Router {
    let plugins = async move || json_response(StatusCode::OK, &monitor.plugins());
    Router::new()
        .route(HEALTH, methods().get("ok"))
        .route("/plugins", methods().get(plugins))
        .route("/decisions", methods().get(decisions))
        .route("/decisions/pods", methods().get(search))
        .with_state(journal)
}

pub fn of_engine(asker: Asker) -> Router {
    Router::new()
        .route("/explain/pods", methods().get(subjects))
        .route("/explain", methods().get(explain))
        .with_state(Arc::new(asker))
}

fn parameter(RawQuery(query): &RawQuery, key: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(query.as_deref()?.as_bytes());
    pairs
        .find(|(name, _)| name == key)
        .map(|(_, value)| value.into())
}

fn pod_parameter(query: &RawQuery) -> Result<String, ApiError> {
    parameter(query, "pod").ok_or_else(|| ApiError::bad_request("give ?pod=NAMESPACE/NAME"))
}

async fn decisions(State(journal): State<Option<Arc<Journal>>>, query: RawQuery) -> Answer {
    let pod = pod_parameter(&query)?;
    read(journal, move |journal| journal.decisions(&pod)).await
}

async fn search(State(journal): State<Option<Arc<Journal>>>, query: RawQuery) -> Answer {
    let part = parameter(&query, "search").unwrap_or_default();
    read(journal, move |journal| journal.search(&part)).await
}

/// Reads the disk on another thread, so that the page goes on meanwhile.
async fn read<T: Serialize>(
    journal: Option<Arc<Journal>>,
    find: impl FnOnce(&Journal) -> T + Send + 'static,
) -> Answer {
    let journal = journal.ok_or_else(|| {
        ApiError::bad_request(
            "this scheduler records no decisions, since its --decisions-size is 0",
        )
    })?;
    let reading =
        tokio::task::spawn_blocking(move || json_response(StatusCode::OK, &find(&journal)));
    reading.await.map_err(ApiError::unavailable)
}

async fn subjects(State(asker): State<Arc<Asker>>, query: RawQuery) -> Answer {
    let subject = Subject {
        target: parameter(&query, "target"),
        namespace: parameter(&query, "namespace"),
    };
    // Copying the list takes the engine far less time than looking through it would.
    let all =
        |scheduler: &mut Scheduler| Vec::from_iter(scheduler.pods().map(|(pod, _)| pod.clone()));
    let pods = asker.ask(all).await?;
    let mut selected = subject
        .select(pods.iter().map(|pod| &**pod))
        .map_err(not_found)?;
    selected.sort_by_key(|pod| (&pod.namespace, &pod.name));
    Ok(json_response(StatusCode::OK, &Alike::group(selected)))
}

async fn explain(State(asker): State<Arc<Asker>>, query: RawQuery) -> Answer {
    let wanted = pod_parameter(&query)?;
    let missing = format!("there is no unfinished pod {wanted}");
    let explain = move |scheduler: &mut Scheduler| {
        let wanted = wanted.split_once('/')?;
        let (pod, _) = scheduler
            .pods()
            .find(|(pod, _)| (&*pod.namespace, &*pod.name) == wanted)?;
        let pod = pod.clone();
        Some(Explained::known(
            scheduler,
            &pod,
            &mut fastrand::Rng::with_seed(0),
        ))
    };
    let explained = asker
        .ask(explain)
        .await?
        .ok_or_else(|| not_found(missing))?;
    Ok(json_response(StatusCode::OK, &explained))
}

fn not_found(message: String) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, message)
}
