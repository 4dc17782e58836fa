//! The scheduler's REST API.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::json;
use serde_json::value::to_raw_value;

use super::Scheduler;
use super::book::{Job, Refusal};
use super::store::Accepted;
use crate::server::{Reply, Request, Routes};
use crate::submission::{Key, Submission};

impl Routes for Scheduler {
    /// More than etcd stores by default.
    const MAX_BODY_MIB: usize = 2;
    const STATUS: &[&str] = &["status"];

    async fn answer(
        self: &Arc<Self>,
        Request {
            method,
            path,
            query,
            body,
        }: Request<'_>,
    ) -> Result<Reply, Reply> {
        let key = |namespace: &str, name: &str| (namespace.into(), name.into());
        match (method, path) {
            (&Method::GET, ["status"]) => Ok(Reply::json(
                StatusCode::OK,
                &json!({"application": "polaris-scheduler", "status": "ok"}),
            )),
            (&Method::POST, ["pods"]) => self.submit(job(&body).map_err(Reply::bad_request)?).await,
            (&Method::GET, ["pods"]) => Ok(Reply::json(
                StatusCode::OK,
                &json!({"pods": self.book.unplaced()}),
            )),
            (&Method::GET, ["pods", namespace, name]) => Ok(Reply::json(
                StatusCode::OK,
                &self.book.status(&key(namespace, name))?,
            )),
            (&Method::DELETE, ["pods", namespace, name]) => {
                self.cancel(
                    &key(namespace, name),
                    query.split('&').any(|pair| pair == "force=true"),
                )
                .await
            }
            _ => Err(Reply::no_route()),
        }
    }
}

impl Scheduler {
    async fn submit(self: &Arc<Self>, job: Job) -> Result<Reply, Reply> {
        let echo = Bytes::copy_from_slice(job.record.pod.get().as_bytes());
        let (is_new, written) = self.book.accept(&job)?;
        // Before the wait, which ends early if the client hangs up.
        if is_new {
            self.start(job);
        }
        written.durable().await;
        Ok(Reply::raw_json(StatusCode::CREATED, echo))
    }

    async fn cancel(&self, key: &Key, force: bool) -> Result<Reply, Reply> {
        let (status, written) = self.book.cancel(key, force)?;
        written.durable().await;
        Ok(Reply::json(StatusCode::OK, &status))
    }
}

fn job(body: &[u8]) -> Result<Job, String> {
    let mut pod = Submission::parse(body)?;
    if let Some(prefix) = pod.object()["metadata"]["generateName"]
        .as_str()
        .filter(|it| !it.is_empty() && !pod.has_name())
    {
        // Longer than an API server's suffix, since a clash here replaces a pod.
        let name = format!("{prefix}{:012x}", crate::unique_number() >> 16);
        pod.set_name(&name);
    }
    let json = to_raw_value(pod.object()).map_err(|error| error.to_string())?;
    Job::new(
        pod.key()?,
        Accepted {
            pod: json,
            digest: pod.digest(),
            accepted_at: Timestamp::now(),
        },
        pod,
    )
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full(size) => Self::error(
                StatusCode::TOO_MANY_REQUESTS,
                format_args!("{size} pods are unplaced, which fills incomingPodsBufferSize"),
            ),
            Refusal::TooLate(place) => Self::error(
                StatusCode::CONFLICT,
                format_args!(
                    "{place}; once it is gone from there, DELETE it here with ?force=true"
                ),
            ),
            Refusal::Unknown => Self::error(StatusCode::NOT_FOUND, "no such pod was accepted"),
            Refusal::Unreadable(error) => Self::error(
                StatusCode::INTERNAL_SERVER_ERROR,
                format_args!("the store cannot be read: {error:#}"),
            ),
        }
    }
}
