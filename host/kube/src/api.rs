//! Requests to the API server, as raw JSON and each with a timeout.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use berth_cluster::Pod;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{Method, Request, StatusCode};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

const TIMEOUT: Duration = Duration::from_secs(15);
/// The API server gives up on a read after a minute.
const READ_TIMEOUT: Duration = Duration::from_secs(65);

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message} ({})", code.as_u16())]
    Status { code: StatusCode, message: String },
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
    #[error("the API server's answer cannot be read: {0}")]
    Garbled(String),
}

impl Error {
    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Whether the request was refused on its merits, so that it had no effect and repeating it is useless.
    pub fn is_definite(&self) -> bool {
        let is_passing =
            self.is(StatusCode::TOO_MANY_REQUESTS) || self.is(StatusCode::REQUEST_TIMEOUT);
        matches!(self, Self::Status { code, .. } if code.is_client_error() && !is_passing)
    }

    pub fn no_answer(cause: impl Into<anyhow::Error>) -> Self {
        Self::NoAnswer(cause.into().root_cause().to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Garbled(error.to_string())
    }
}

/// A client of one API server.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The end of this replica's term as the leader, if there is an election.
    term: Option<watch::Receiver<Instant>>,
}

impl Api {
    /// Without a file: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        let mut config = match kubeconfig {
            Some(path) => {
                let context = || format!("cannot use the kubeconfig {}", path.display());
                let file = Kubeconfig::read_from(path).with_context(context)?;
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                    .await
                    .with_context(context)?
            }
            None => kube::Config::infer()
                .await
                .context("found no cluster; name one with --kubeconfig")?,
        };
        // A hidden retry would hide that a binding's outcome is unknown.
        config.default_retry = false;
        config.headers.push((
            USER_AGENT,
            concat!("berth/", env!("CARGO_PKG_VERSION")).try_into()?,
        ));
        tracing::info!(server = %config.cluster_url, "connecting");
        Ok(Self {
            client: config.try_into().context("cannot set up the client")?,
            term: None,
        })
    }

    /// Each write waits until the term is valid.
    pub(crate) fn only_during(self, term: watch::Receiver<Instant>) -> Self {
        Self {
            term: Some(term),
            ..self
        }
    }

    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get(&self, path: &str) -> Result<Bytes, Error> {
        within(READ_TIMEOUT, async { read(self.stream(path).await?).await }).await
    }

    pub async fn stream(&self, path: &str) -> Result<Body, Error> {
        within(
            READ_TIMEOUT,
            self.send(Method::GET, path, "application/json", Body::empty()),
        )
        .await
    }

    pub async fn create(&self, path: &str, object: &impl serde::Serialize) -> Result<Bytes, Error> {
        self.write(
            Method::POST,
            path,
            "application/json",
            serde_json::to_vec(object)?,
        )
        .await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Bytes, Error> {
        self.write(
            Method::PUT,
            path,
            "application/json",
            object.to_string().into(),
        )
        .await
    }

    pub async fn merge_patch(&self, path: &str, patch: &Value) -> Result<Bytes, Error> {
        self.write(
            Method::PATCH,
            path,
            "application/merge-patch+json",
            patch.to_string().into(),
        )
        .await
    }

    /// A strategic patch, which leaves other conditions alone.
    pub async fn patch_status(&self, pod: &Pod, patch: &Value) -> Result<Bytes, Error> {
        let path = format!("{}/status", pod_path(pod));
        self.write(
            Method::PATCH,
            &path,
            "application/strategic-merge-patch+json",
            patch.to_string().into(),
        )
        .await
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<Bytes, Error> {
        self.write(
            Method::DELETE,
            path,
            "application/json",
            options.to_string().into(),
        )
        .await
    }

    /// The pod as it is now. None if it is gone, or a namesake has replaced it.
    pub async fn read_back(&self, pod: &Pod) -> Result<Option<Pod>, Error> {
        match within(TIMEOUT, self.get(&pod_path(pod))).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            reply => Ok(Some(parse_pod(&reply?)?).filter(|current| current.uid == pod.uid)),
        }
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Bytes, Error> {
        if let Some(mut term) = self.term.clone() {
            term.wait_for(|ends| *ends > Instant::now())
                .await
                .map_err(|_| Error::NoAnswer("the lease is lost".into()))?;
        }
        within(TIMEOUT, async {
            read(self.send(method, path, content_type, body.into()).await?).await
        })
        .await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Body,
    ) -> Result<Body, Error> {
        #[derive(Deserialize)]
        struct Status {
            message: String,
        }

        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, content_type);
        let response = self
            .client
            .send(request.body(body).map_err(Error::no_answer)?)
            .await
            .map_err(Error::no_answer)?;
        let code = response.status();
        if code.is_success() {
            return Ok(response.into_body());
        }
        let status = serde_json::from_slice(&read(response.into_body()).await?);
        let message = status.map_or_else(
            |_| code.canonical_reason().unwrap_or_default().into(),
            |Status { message }| message,
        );
        Err(Error::Status { code, message })
    }
}

async fn read(body: Body) -> Result<Bytes, Error> {
    body.collect_bytes().await.map_err(Error::no_answer)
}

/// Gives a request a deadline.
pub async fn within<T>(
    timeout: Duration,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let timed_out = |_| Error::NoAnswer(format!("timed out after {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, request)
        .await
        .map_err(timed_out)?
}

pub fn parse_pod(json: &[u8]) -> Result<Pod, Error> {
    str::from_utf8(json)
        .ok()
        .and_then(Pod::salvage)
        .ok_or_else(|| Error::Garbled("it is not a pod".into()))
}

pub fn version_of(pod: &Pod) -> String {
    pod.field("metadata.resourceVersion")
        .unwrap_or_default()
        .into_owned()
}

pub fn pod_path(pod: &Pod) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        escaped(&pod.namespace),
        escaped(&pod.name)
    )
}

/// For a segment of a path, or a value in a query.
pub fn escaped(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

/// Pauses that double, with jitter so that requests which failed together do not return together.
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_millis(100))
    }
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(3);

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.0 = Self::LONGEST.min(self.0 * 2);
    }
}

/// Repeats a request that is safe to repeat, until it gets a definite answer or `patience` runs out.
pub async fn persist<T, F>(patience: Duration, request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let deadline = Instant::now() + patience;
    let mut backoff = Backoff::default();
    loop {
        match request().await {
            Err(error) if !error.is_definite() && Instant::now() < deadline => {
                backoff.pause().await
            }
            reply => return reply,
        }
    }
}
