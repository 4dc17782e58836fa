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

use crate::Monitor;

impl Monitor {
    /// Serves on the current runtime, for as long as that lives.
    pub async fn listen(self: Arc<Self>, address: SocketAddr) -> anyhow::Result<()> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
        let routes = Router::new()
            .route("/healthz", get("ok"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .route("/plugins", get(plugins));
        tokio::spawn(axum::serve(listener, routes.with_state(self)).into_future());
        Ok(())
    }
}

async fn ready(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    if monitor.is_ready() {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready")
    }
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
    let (plugins, config_error) = monitor.plugins();
    (
        [(CONTENT_TYPE, "application/json")],
        json!({"plugins": plugins, "configError": config_error}).to_string(),
    )
}
