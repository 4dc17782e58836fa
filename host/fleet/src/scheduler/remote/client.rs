//! The HTTP client of one agent. It knows URLs and credentials, and nothing of what the bodies
//! mean.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_config::{Named, RemoteCluster};
use berth_monitor::{Labels, labels};
use berth_server::{READ_TIMEOUT, Reloading, Tokens, certificates};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use url::{Host, Url};

use crate::scheduler::metrics::Metrics;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 256 << 20;
const MAX_MESSAGE_BYTES: usize = 1000;

/// Posts JSON to one agent, and counts the requests.
pub struct Client {
    cluster: String,
    base: Url,
    /// Whether to drop a final `/v1` from `base`. Vela's documents end base URIs in it, and Vela's
    /// agents do not serve it.
    omits_version: AtomicBool,
    http: reqwest::Client,
    tokens: Option<Reloading<Tokens>>,
    requests: Family<Labels, Counter>,
}

/// A whole response, of any status.
#[derive(Clone)]
pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

/// Why a request has no [`Answer`]. The requests of a batch share one.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NoAnswer {
    /// The request has certainly not arrived. In every other case it may have.
    #[error("no answer: {}", .0.root_cause())]
    NotConnected(Arc<anyhow::Error>),
    #[error("no answer: {}", .0.root_cause())]
    Interrupted(Arc<anyhow::Error>),
    #[error("the answer to a batch cannot be read")]
    UnreadableBatch,
}

impl From<reqwest::Error> for NoAnswer {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() {
            Self::NotConnected(Arc::new(error.into()))
        } else {
            Self::Interrupted(Arc::new(error.into()))
        }
    }
}

impl Client {
    pub fn new(config: &RemoteCluster, metrics: &Metrics) -> anyhow::Result<Self> {
        let is_local = is_local(&config.base_uri);
        let is_plain = config.base_uri.scheme() == "http";
        if is_plain && !is_local && config.token_file.is_some() {
            tracing::warn!(
                cluster = config.name,
                "without TLS, the token travels in the clear"
            );
        }

        berth_remote::choose_cryptography();
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            // A commit on a connection that the agent is just closing would be in doubt.
            .pool_idle_timeout(READ_TIMEOUT / 2);
        if let Some(file) = &config.ca_file {
            builder = builder.tls_certs_only(read_configured(file, read_roots)?);
        } else if is_plain {
            // The system's roots are not needed, and may be missing.
            builder = builder.tls_certs_only(Vec::new());
        }
        if is_local {
            builder = builder.no_proxy();
        }
        let http = builder.build()?;

        let tokens = match &config.token_file {
            Some(file) => Some(read_configured(file, Tokens::follow)?),
            None => None,
        };
        Ok(Self {
            cluster: config.name.clone(),
            base: config.base_uri.clone(),
            omits_version: AtomicBool::new(false),
            http,
            tokens,
            requests: metrics.requests.clone(),
        })
    }

    /// After a 404, this tries the other spelling of the base URI, and remembers it if it works.
    pub async fn post(&self, route: &str, body: Bytes) -> Result<Answer, NoAnswer> {
        let omits_version = self.omits_version.load(Ordering::Relaxed);
        let mut answer = self
            .send(self.url(route, omits_version), body.clone())
            .await;
        let is_not_found = matches!(&answer, Ok(answer) if answer.status == StatusCode::NOT_FOUND);
        if is_not_found && self.url(route, true) != self.url(route, false) {
            answer = self.send(self.url(route, !omits_version), body).await;
            if matches!(&answer, Ok(answer) if answer.status != StatusCode::NOT_FOUND) {
                self.omits_version.store(!omits_version, Ordering::Relaxed);
            }
        }

        let status = answer.as_ref().map_or("none", |it| it.status.as_str());
        let labels = labels([
            ("cluster", &self.cluster),
            ("route", route),
            ("status", status),
        ]);
        self.requests.get_or_create(&labels).inc();
        answer
    }

    fn url(&self, route: &str, omits_version: bool) -> Url {
        let segments = self.base.path().split('/');
        let mut segments: Vec<_> = segments.filter(|segment| !segment.is_empty()).collect();
        if omits_version && segments.last() == Some(&"v1") {
            segments.pop();
        }
        segments.push(route);
        let mut url = self.base.clone();
        url.set_path(&segments.join("/"));
        url
    }

    async fn send(&self, url: Url, body: Bytes) -> Result<Answer, NoAnswer> {
        let json = HeaderValue::from_static("application/json");
        let mut request = self
            .http
            .post(url)
            .header(CONTENT_TYPE, &json)
            .header(ACCEPT, json)
            .body(body);
        if let Some(tokens) = &self.tokens {
            request = request.bearer_auth(tokens.get().first());
        }
        let response = request.send().await?;
        let status = response.status();
        let body = Limited::new(reqwest::Body::from(response), MAX_ANSWER_BYTES);
        match body.collect().await {
            Ok(body) => Ok(Answer {
                status,
                body: body.to_bytes(),
            }),
            Err(error) => {
                let cause = anyhow::Error::from_boxed(error);
                Err(NoAnswer::Interrupted(Arc::new(cause)))
            }
        }
    }
}

impl Answer {
    /// The message of an error's body, or else the status.
    pub fn message(&self) -> String {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        match body["error"]["message"].as_str() {
            Some(message) => truncate(message),
            None => format!("the agent answered {}", self.status),
        }
    }
}

/// Bounds a message from an agent, since it is logged and kept in the pod's status.
pub fn truncate(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into()
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// Reads a file that the configuration names. An error points at that place in the configuration.
fn read_configured<T>(
    file: &Named,
    read: impl FnOnce(&Path) -> anyhow::Result<T>,
) -> Result<T, berth_config::Error> {
    read(Path::new(&file.name)).map_err(|error| file.place.error(format!("{error:#}")))
}

fn read_roots(path: &Path) -> anyhow::Result<Vec<reqwest::Certificate>> {
    let mut roots = Vec::new();
    for der in certificates(path)? {
        roots.push(reqwest::Certificate::from_der(&der)?);
    }
    Ok(roots)
}
