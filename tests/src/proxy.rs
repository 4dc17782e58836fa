//! Stands between a client and its server, to delay, drop or fail what passes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures::{StreamExt, stream};
use http::StatusCode;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::api::RUNTIME;
use crate::control_plane::write_kubeconfig;
use crate::{Api, ControlPlane};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub authorization: Option<String>,
    /// A body that is no JSON is a string.
    pub body: Value,
    pub time: Instant,
}

pub enum Action {
    Pass,
    /// Answers with this code, and forwards nothing.
    Answer(u16),
    /// Answers with this code, these headers and this body, and forwards nothing.
    Reply(u16, Vec<(&'static str, String)>, Value),
    /// Answers with this object, and forwards nothing.
    Pretend(Value),
    /// Forwards it, and answers with this code whatever the server says.
    PassAndAnswer(u16),
    /// Forwards it once the gate is open.
    Hold(Gate),
    /// Answers 504 at once, and still forwards it once the gate is open.
    LandLate(Gate),
    /// Replaces one text with another in the reply.
    Rewrite(&'static str, &'static str),
}

/// Shut until it is opened.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    async fn passed(&self) {
        let _ = self.0.subscribe().wait_for(|is_open| *is_open).await;
    }
}

type Rule = Box<dyn FnMut(&Request) -> Action + Send>;

struct Shared {
    upstream: kube::Client,
    rule: Mutex<Rule>,
    seen: Mutex<Vec<Request>>,
    watches_flow: Gate,
    /// Rises to end every open watch as expired.
    era: watch::Sender<u32>,
}

pub struct Proxy {
    pub url: String,
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

impl Proxy {
    /// With kube-scheduler's rights.
    pub fn start(plane: &ControlPlane) -> Self {
        Self::before(&plane.scheduler_kubeconfig())
    }

    /// Before whatever server this kubeconfig names.
    pub fn before(upstream: &Path) -> Self {
        let shared = Arc::new(Shared {
            upstream: Api::connect(upstream).0,
            rule: Mutex::new(Box::new(|_| Action::Pass)),
            seen: Mutex::default(),
            watches_flow: Gate::default(),
            era: watch::Sender::default(),
        });
        shared.watches_flow.open();
        let listener = RUNTIME
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let address = listener.local_addr().unwrap();
        let kubeconfig = upstream.with_file_name(format!("proxy-{}.kubeconfig", address.port()));
        let url = format!("http://{address}");
        write_kubeconfig(&kubeconfig, &url, None);
        let routes = axum::Router::new()
            .fallback(handle)
            .with_state(shared.clone());
        Self {
            url,
            kubeconfig,
            shared,
            server: RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() }),
        }
    }

    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Action + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// The requests so far whose path has this text.
    pub fn seen(&self, part: &str) -> Vec<Request> {
        self.shared
            .seen
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.path.contains(part))
            .cloned()
            .collect()
    }

    pub fn forget_requests(&self) {
        self.shared.seen.lock().unwrap().clear();
    }

    /// Withholds the events of every watch.
    pub fn freeze_watches(&self) {
        self.shared.watches_flow.0.send_replace(false);
    }

    /// Drops what was withheld, and makes each watcher list again.
    pub fn force_relist(&self) {
        self.shared.era.send_modify(|era| *era += 1);
        self.shared.watches_flow.open();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    parts: http::request::Parts,
    body: Bytes,
) -> Response {
    let (method, path) = (parts.method.to_string(), parts.uri.to_string());
    let request = Request {
        method,
        path,
        authorization: parts
            .headers
            .get("authorization")
            .map(|it| it.to_str().unwrap().into()),
        body: serde_json::from_slice(&body)
            .unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
        time: Instant::now(),
    };
    let action = shared.rule.lock().unwrap()(&request);
    let is_watch = request.path.contains("watch=");
    shared.seen.lock().unwrap().push(request);

    let (upstream, mut era) = (shared.upstream.clone(), shared.era.subscribe());
    let forward = async move {
        let mut request = http::Request::from_parts(parts, body.into());
        request.headers_mut().remove("host");
        request.headers_mut().remove("accept-encoding");
        upstream.send(request).await
    };
    let reply = match &action {
        Action::Pass | Action::Rewrite(..) => forward.await,
        Action::Answer(code) => return failure(*code),
        Action::Reply(code, headers, body) => {
            let code = StatusCode::from_u16(*code).unwrap();
            return (code, AppendHeaders(headers.clone()), body.to_string()).into_response();
        }
        Action::Pretend(object) => {
            return ([("content-type", "application/json")], object.to_string()).into_response();
        }
        Action::PassAndAnswer(code) => {
            let _ = forward.await;
            return failure(*code);
        }
        Action::Hold(gate) | Action::LandLate(gate) => {
            let gate = gate.clone();
            // A task of its own goes on after the client has given up.
            let landing = tokio::spawn(async move {
                gate.passed().await;
                forward.await
            });
            if matches!(action, Action::LandLate(_)) {
                return failure(504);
            } else {
                landing.await.unwrap()
            }
        }
    };
    let Ok((mut head, body)) = reply.map(http::Response::into_parts) else {
        return failure(502);
    };
    if let (Action::Rewrite(from, to), false) = (action, is_watch) {
        head.headers.remove("content-length");
        head.headers.remove("transfer-encoding");
        return (
            head,
            String::from_utf8_lossy(&body.collect_bytes().await.unwrap()).replace(from, to),
        )
            .into_response();
    }
    if !is_watch {
        return Response::from_parts(head, Body::new(body));
    }
    let flow = shared.watches_flow.clone();
    let events = body.into_data_stream().then(move |chunk| {
        let flow = flow.clone();
        async move {
            flow.passed().await;
            chunk
        }
    });
    let expiry =
        json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}});
    let own_era = era.clone();
    // A watch that the server has ended gets nothing more.
    let ending = async move {
        own_era
            .has_changed()
            .unwrap_or(false)
            .then(|| Ok(format!("{expiry}\n").into()))
    };
    let events = events
        .take_until(async move { era.changed().await })
        .chain(stream::once(ending).filter_map(std::future::ready));
    Response::from_parts(head, Body::from_stream(events))
}

fn failure(code: u16) -> Response {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "injected"});
    (
        StatusCode::from_u16(code).unwrap(),
        [("content-type", "application/json")],
        status.to_string(),
    )
        .into_response()
}

impl Request {
    pub fn is_binding(&self) -> bool {
        self.path.contains("/binding")
    }
}
