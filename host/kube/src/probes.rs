//! `/healthz`, `/readyz` and `/metrics`. They read what the engine has published, and never wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use berth_cluster::Pod;
use berth_pipeline::{Engine, QueueLengths};
use http::{StatusCode, header};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

pub struct Probes {
    ready: AtomicBool,
    registry: Registry,
    attempts: Family<[(&'static str, String); 2], Counter>,
    /// Active, backoff and unschedulable.
    pending: [Gauge; 3],
}

impl Probes {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("scheduler");
        let (attempts, pending) = (Family::default(), Family::<_, Gauge>::default());
        registry.register(
            "schedule_attempts",
            "Bindings, and rejections that were reported",
            attempts.clone(),
        );
        registry.register("pending_pods", "Pods in each queue", pending.clone());
        let pending = ["active", "backoff", "unschedulable"]
            .map(|queue| pending.get_or_create(&[("queue", queue)]).clone());
        Self { ready: AtomicBool::new(false), registry, attempts, pending }
    }

    pub fn count_attempt(&self, pod: &Pod, result: &str) {
        self.attempts
            .get_or_create(&[("profile", pod.scheduler_name.to_string()), ("result", result.into())])
            .inc();
    }

    pub fn publish(&self, engine: &Engine) {
        if self.ready.swap(engine.is_ready(), Relaxed) != engine.is_ready() {
            tracing::info!(nodes = engine.cluster().node_count(), "the cache is whole; scheduling");
        }
        let QueueLengths { active, backoff, unschedulable } = engine.queue_lengths();
        self.pending
            .iter()
            .zip([active, backoff, unschedulable])
            .for_each(|(gauge, pods)| _ = gauge.set(pods as i64));
    }

    pub fn stop(&self) {
        self.ready.store(false, Relaxed);
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let routes = Router::new()
            .route("/healthz", get("ok"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics));
        if let Err(error) = axum::serve(listener, routes.with_state(self)).await {
            tracing::error!("the probes' server stopped: {error}");
        }
    }
}

async fn ready(State(probes): State<Arc<Probes>>) -> impl IntoResponse {
    if probes.ready.load(Relaxed) {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not scheduling")
    }
}

async fn metrics(State(probes): State<Arc<Probes>>) -> impl IntoResponse {
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &probes.registry);
    let content_type = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    encoded.map(|()| (content_type, text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
