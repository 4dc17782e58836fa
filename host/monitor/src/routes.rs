//! The routes of `--listen`: the probes, the metrics and the list of plugins.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{Monitor, listen_on, lock};

impl Monitor {
    /// Serves on a thread of its own, so that neither loading nor scheduling can delay a probe.
    pub fn listen(self: Arc<Self>, address: SocketAddr) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = listen_on(address).with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let routes = Router::new()
            .route("/healthz", get("ok"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .route("/plugins", get(plugins));
        let serving = axum::serve(listener, routes.with_state(self)).into_future();
        let thread = std::thread::Builder::new().name("probes".into());
        thread.spawn(move || runtime.block_on(serving))?;
        Ok(())
    }
}

async fn ready(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let message = match &*lock(&monitor.api_server_fault) {
        Some(cause) => format!("cannot reach the API server: {cause}"),
        None if !monitor.is_ready() => "not ready".into(),
        None => return (StatusCode::OK, "ok".into()),
    };
    (StatusCode::SERVICE_UNAVAILABLE, message)
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &monitor.metrics.registry());
    let content_type = [(
        CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    encoded
        .map(|()| (content_type, text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn plugins(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let list = json!(monitor.plugins()).to_string();
    ([(CONTENT_TYPE, "application/json")], list)
}
