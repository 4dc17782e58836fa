//! The client of one cluster's agent.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_cluster::Name;
use berth_config::{Named, RemoteCluster};
use berth_monitor::{Labels, labels};
use bytes::Bytes;
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use url::Url;

use super::batch::Batches;
use super::metrics::Metrics;
use super::sampling::Pace;
use super::shortlist::Recent;
use crate::security::{Followed, Tokens, certificates};
use crate::server::READ_TIMEOUT;

pub const TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: usize = 256 << 20;
const STALLED_AT: i64 = 3;
const LONGEST_MESSAGE: usize = 1000;

pub struct Peer {
    pub name: Name,
    pub pace: Pace,
    pub recent: Recent,
    pub batches: Batches,
    pub overdue_commits: Gauge,
    base: Url,
    /// Vela's documents end base URIs in `/v1`, which its agents do not serve.
    omits_version: AtomicBool,
    client: reqwest::Client,
    tokens: Option<Followed<Tokens>>,
    requests: Family<Labels, Counter>,
}

#[derive(Clone)]
pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

#[derive(Clone)]
pub struct NoAnswer {
    pub cause: String,
    pub may_have_arrived: bool,
}

impl Peer {
    pub fn new(cluster: &RemoteCluster, metrics: &Metrics) -> anyhow::Result<Self> {
        let located = |file: &Named, error: anyhow::Error| file.place.error(format!("{error:#}"));
        let tokens = cluster
            .token_file
            .as_ref()
            .map(|file| Tokens::follow(Path::new(&file.name)).map_err(|it| located(file, it)));
        let roots = cluster
            .ca_file
            .as_ref()
            .map(|file| roots(Path::new(&file.name)).map_err(|it| located(file, it)));
        let is_local = match cluster.base_uri.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(url::Host::Domain("localhost")),
        };
        let is_plain = cluster.base_uri.scheme() == "http";
        if is_plain && !is_local && tokens.is_some() {
            tracing::warn!(
                cluster = cluster.name,
                "without TLS, the token travels in the clear"
            );
        }
        berth_remote::choose_cryptography();
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT)
            // A commit on a connection that the agent is just closing would be in doubt.
            .pool_idle_timeout(READ_TIMEOUT / 2);
        if let Some(roots) = roots.transpose()?.or(is_plain.then(Vec::new)) {
            client = client.tls_certs_only(roots);
        }
        let overdue_commits = metrics
            .overdue_commits
            .get_or_create(&labels([("cluster", &cluster.name)]))
            .clone();
        Ok(Self {
            name: cluster.name.as_str().into(),
            pace: Pace::default(),
            recent: Recent::default(),
            batches: Batches::default(),
            overdue_commits,
            base: cluster.base_uri.clone(),
            omits_version: AtomicBool::new(false),
            client: if is_local { client.no_proxy() } else { client }.build()?,
            tokens: tokens.transpose()?,
            requests: metrics.requests.clone(),
        })
    }

    /// An agent whose API server is down still samples from its cache, and would trap each pod that it gets.
    pub fn is_stalled(&self) -> bool {
        self.overdue_commits.get() >= STALLED_AT
    }

    pub async fn post(&self, route: &str, body: Bytes) -> Result<Answer, NoAnswer> {
        let omits_version = self.omits_version.load(Ordering::Relaxed);
        let mut answer = self
            .send(self.url(route, omits_version), body.clone())
            .await;
        if answer
            .as_ref()
            .is_ok_and(|it| it.status == StatusCode::NOT_FOUND)
            && self.url(route, true) != self.url(route, false)
        {
            answer = self.send(self.url(route, !omits_version), body).await;
            if answer
                .as_ref()
                .is_ok_and(|it| it.status != StatusCode::NOT_FOUND)
            {
                self.omits_version.store(!omits_version, Ordering::Relaxed);
            }
        }
        let status = answer.as_ref().map_or("none", |it| it.status.as_str());
        self.requests
            .get_or_create(&labels([
                ("cluster", &self.name),
                ("route", route),
                ("status", status),
            ]))
            .inc();
        answer
    }

    fn url(&self, route: &str, omits_version: bool) -> Url {
        let mut segments: Vec<_> = self
            .base
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        segments.pop_if(|last| omits_version && *last == "v1");
        segments.push(route);
        let mut url = self.base.clone();
        url.set_path(&segments.join("/"));
        url
    }

    async fn send(&self, url: Url, body: Bytes) -> Result<Answer, NoAnswer> {
        let json = http::HeaderValue::from_static("application/json");
        let mut request = self
            .client
            .post(url)
            .header(CONTENT_TYPE, &json)
            .header(ACCEPT, json)
            .body(body);
        if let Some(tokens) = &self.tokens {
            request = request.bearer_auth(tokens.get().first());
        }
        let response = request
            .send()
            .await
            .map_err(|error| NoAnswer::new(!error.is_connect(), error.into()))?;
        let status = response.status();
        let body = Limited::new(reqwest::Body::from(response), MAX_REPLY_BYTES)
            .collect()
            .await;
        Ok(Answer {
            status,
            body: body
                .map_err(|it| NoAnswer::new(true, anyhow::Error::from_boxed(it)))?
                .to_bytes(),
        })
    }
}

impl NoAnswer {
    fn new(may_have_arrived: bool, error: anyhow::Error) -> Self {
        Self {
            cause: format!("no answer: {}", error.root_cause()),
            may_have_arrived,
        }
    }
}

impl Answer {
    /// What an error says.
    pub fn message(&self) -> String {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        body["error"]["message"]
            .as_str()
            .map_or_else(|| format!("the agent answered {}", self.status), shorten)
    }
}

pub fn shorten(message: &str) -> String {
    message[..message.floor_char_boundary(LONGEST_MESSAGE)].into()
}

fn roots(path: &Path) -> anyhow::Result<Vec<reqwest::Certificate>> {
    Ok(certificates(path)?
        .iter()
        .map(|der| reqwest::Certificate::from_der(der))
        .collect::<Result<_, _>>()?)
}
