//! Requests to the API server, as raw JSON and each with a timeout.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Pod;
use berth_monitor::Monitor;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::error::Error;
use crate::link::{Link, Session};

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const TIMEOUT: Duration = Duration::from_secs(15);
/// The API server gives up on a list after a minute.
const LIST_TIMEOUT: Duration = Duration::from_secs(65);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A client of one API server.
///
/// A request that is answered with `Retry-After` returns its error only after that time. So every
/// retry obeys it, and whatever slot the request holds keeps others back meanwhile.
#[derive(Clone)]
pub struct Api {
    link: Arc<Link>,
    timeout: Duration,
    /// The end of this replica's term as the leader, if there is an election.
    term: Option<watch::Receiver<Instant>>,
}

/// The body of a watch.
pub struct Stream {
    body: Body,
    link: Arc<Link>,
    session: Session,
}

impl Api {
    /// Without a file: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        monitor: Option<Arc<Monitor>>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            link: Link::open(kubeconfig, context, monitor).await?,
            timeout: TIMEOUT,
            term: None,
        })
    }

    /// Each write waits until the term is valid.
    pub fn only_during(self, term: watch::Receiver<Instant>) -> Self {
        Self {
            term: Some(term),
            ..self
        }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// Logs a failed request, or counts it towards the next summary of those with this message.
    pub fn complain(&self, message: &str, error: &Error) {
        self.link.health.complain(message, error);
    }

    pub async fn get(&self, path: &str) -> Result<Bytes, Error> {
        self.exchange(Method::GET, path, JSON, Bytes::new()).await
    }

    pub async fn get_page(&self, path: &str) -> Result<Bytes, Error> {
        self.clone().with_timeout(LIST_TIMEOUT).get(path).await
    }

    pub async fn get_protobuf(&self, path: &str) -> Result<Bytes, Error> {
        self.exchange(Method::GET, path, PROTOBUF, Bytes::new())
            .await
    }

    /// The answer is JSON.
    pub async fn replace_protobuf(&self, path: &str, object: Vec<u8>) -> Result<Bytes, Error> {
        self.exchange(Method::PUT, path, PROTOBUF, object.into())
            .await
    }

    pub async fn watch(&self, path: &str) -> Result<Stream, Error> {
        let (body, session) = self.send(Method::GET, path, JSON, Bytes::new()).await?;
        Ok(Stream {
            body,
            session,
            link: self.link.clone(),
        })
    }

    pub async fn create(&self, path: &str, object: &impl serde::Serialize) -> Result<Bytes, Error> {
        self.write(Method::POST, path, JSON, object).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Bytes, Error> {
        self.write(Method::PUT, path, JSON, object).await
    }

    pub async fn merge_patch(&self, path: &str, patch: &Value) -> Result<Bytes, Error> {
        self.write(Method::PATCH, path, "application/merge-patch+json", patch)
            .await
    }

    /// A strategic patch, which leaves other conditions alone.
    pub async fn patch_status(&self, pod: &Pod, patch: &Value) -> Result<Bytes, Error> {
        let path = format!("{}/status", pod_path(pod));
        let content_type = "application/strategic-merge-patch+json";
        self.write(Method::PATCH, &path, content_type, patch).await
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<Bytes, Error> {
        self.write(Method::DELETE, path, JSON, options).await
    }

    /// The pod as it is now. None if it is gone, or a namesake has replaced it.
    pub async fn read_back(&self, pod: &Pod) -> Result<Option<Pod>, Error> {
        match self.get(&pod_path(pod)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            reply => Ok(Some(parse_pod(&reply?)?).filter(|current| current.uid == pod.uid)),
        }
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &impl serde::Serialize,
    ) -> Result<Bytes, Error> {
        let body = serde_json::to_vec(body)?;
        self.exchange(method, path, content_type, body.into()).await
    }

    /// Sends a request, and reads the whole answer.
    async fn exchange(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Bytes,
    ) -> Result<Bytes, Error> {
        let (body, session) = self.send(method, path, content_type, body).await?;
        match timeout(self.timeout, body.collect_bytes()).await {
            Ok(read) => read.map_err(Error::no_answer),
            Err(_) => Err(give_up(&self.link, &session, self.timeout)),
        }
    }

    /// Sends a request, and returns the body of a successful answer.
    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Bytes,
    ) -> Result<(Body, Session), Error> {
        // A request with no body has the type of its answer in that place.
        let accept = if method == Method::GET {
            content_type
        } else {
            JSON
        };
        let mut may_repeat = true;
        loop {
            if method != Method::GET {
                self.wait_for_term().await?;
            }
            let request = Request::builder()
                .method(&method)
                .uri(path)
                .header(ACCEPT, accept)
                .header(CONTENT_TYPE, content_type)
                .body(body.clone().into())
                .map_err(Error::no_answer)?;
            let session = self.link.session();
            let deadline = Instant::now() + self.timeout;
            let response = match timeout_at(deadline, session.client.send(request)).await {
                Ok(Ok(response)) => response,
                // Some servers refuse an expired certificate in the handshake.
                Ok(Err(error)) => {
                    drop(self.link.renew(&session));
                    return Err(Error::no_answer(error));
                }
                Err(_) => return Err(give_up(&self.link, &session, self.timeout)),
            };
            if response.status().is_success() {
                return Ok((response.into_body(), session));
            }
            // The server has done nothing with it, so even a write can be repeated.
            if response.status() == StatusCode::UNAUTHORIZED
                && std::mem::take(&mut may_repeat)
                && timeout_at(deadline, self.link.renew(&session)).await == Ok(true)
            {
                continue;
            }
            return Err(refusal(response, deadline).await);
        }
    }

    async fn wait_for_term(&self) -> Result<(), Error> {
        let Some(mut term) = self.term.clone() else {
            return Ok(());
        };
        match term.wait_for(|ends| *ends > Instant::now()).await {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::NoAnswer("the lease is lost".into())),
        }
    }
}

impl Stream {
    /// The next bytes. None once the server has ended the watch, or another connection has gone silent.
    pub async fn next(&mut self, longest_silence: Duration) -> Result<Option<Bytes>, Error> {
        let frame = tokio::select! {
            frame = timeout(longest_silence, self.body.frame()) => frame,
            () = self.link.silence() => return Ok(None),
        };
        match frame {
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(Some(Err(error))) => Err(Error::no_answer(error)),
            Ok(None) => Ok(None),
            Err(_) => Err(give_up(&self.link, &self.session, longest_silence)),
        }
    }
}

/// Leaves the connections of a session that has not answered in time.
fn give_up(link: &Link, session: &Session, waited: Duration) -> Error {
    link.reconnect(session);
    Error::NoAnswer(format!("timed out after {} s", waited.as_secs()))
}

/// Reads an answer that is no success, and waits as long as it asks.
async fn refusal(response: Response<Body>, deadline: Instant) -> Error {
    #[derive(Deserialize)]
    struct Status {
        #[serde(default)]
        kind: String,
        message: String,
    }

    let code = response.status();
    let has_audit_id = response.headers().contains_key("audit-id");
    let retry_after = response.headers().get(RETRY_AFTER);
    let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
    let body = timeout_at(deadline, response.into_body().collect_bytes()).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let Status { kind, message } = serde_json::from_slice(&body).unwrap_or_else(|_| Status {
        kind: String::new(),
        message: code.canonical_reason().unwrap_or_default().into(),
    });
    if let Some(seconds) = seconds {
        obey_retry_after(seconds).await;
    }
    // From a gateway, these say nothing of the object. Believing a 404 would lose a pod or the Lease.
    let is_from_gateway = !has_audit_id && kind != "Status";
    if is_from_gateway && [StatusCode::NOT_FOUND, StatusCode::GATEWAY_TIMEOUT].contains(&code) {
        return Error::NoAnswer(format!("something before it answered {code}"));
    }
    Error::Status { code, message }
}

pub async fn obey_retry_after(seconds: u64) {
    sleep(LONGEST_RETRY_AFTER.min(Duration::from_secs(seconds))).await;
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
