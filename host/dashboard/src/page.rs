//! The page's files, and the two routes that it polls. They are the page's own, and may change with it.

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use berth_monitor::{Journal, Monitor};
use berth_pipeline::Overview;
use berth_server::{json_response, methods, raw_json_response};
use bytes::Bytes;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use serde_json::json;

/// Each with its path and its type.
const FILES: [(&str, &str, &str); 3] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("../page/index.html"),
    ),
    (
        "/page/style.css",
        "text/css; charset=utf-8",
        include_str!("../page/style.css"),
    ),
    (
        "/page/script.js",
        "text/javascript; charset=utf-8",
        include_str!("../page/script.js"),
    ),
];
/// Even if a name were ever taken for markup, it could run no script and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

struct Page {
    monitor: Arc<Monitor>,
    journal: Option<Arc<Journal>>,
    latest: Mutex<Encoded>,
}

/// An overview, which is encoded once for all who look at it.
#[derive(Clone)]
struct Encoded {
    overview: Arc<Overview>,
    /// It differs from that of every other overview, across restarts too.
    version: u32,
    json: Bytes,
}

pub fn routes(monitor: Arc<Monitor>, journal: Option<Arc<Journal>>) -> Router {
    let mut router = Router::new()
        .route("/page/status", methods().get(status))
        .route("/page/overview", methods().get(overview));
    for (path, content_type, text) in FILES {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(
            path,
            methods().get(async move || (headers, text).into_response()),
        );
    }
    let latest = Mutex::new(Encoded::new(monitor.overview()));
    router.with_state(Arc::new(Page {
        monitor,
        journal,
        latest,
    }))
}

impl Encoded {
    fn new(overview: Arc<Overview>) -> Self {
        Self {
            json: serde_json::to_vec(&overview).unwrap_or_default().into(),
            version: fastrand::u32(..),
            overview,
        }
    }
}

impl Page {
    fn latest(&self) -> Encoded {
        let overview = self.monitor.overview();
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if !Arc::ptr_eq(&latest.overview, &overview) {
            *latest = Encoded::new(overview);
        }
        latest.clone()
    }
}

async fn status(State(page): State<Arc<Page>>) -> Response {
    let monitor = &page.monitor;
    let list = monitor.plugins();
    let status = json!({
        "isReady": monitor.is_ready(),
        "isLeading": monitor.is_leading(),
        "apiServerFault": monitor.api_server_fault(),
        "recordFault": page.journal.as_ref().and_then(|journal| journal.fault()),
        "configError": list.config_error,
        "plugins": list.plugins,
        "overviewVersion": page.latest().version,
    });
    json_response(StatusCode::OK, &status)
}

async fn overview(State(page): State<Arc<Page>>) -> Response {
    raw_json_response(StatusCode::OK, page.latest().json)
}
