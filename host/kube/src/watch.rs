//! List, then watch. Objects are decoded one by one, so that a bad one costs only itself.

use std::time::Duration;

use berth_cluster::{DecodeError, Kind, Node, Object, Pod};
use berth_pipeline::{Change, Event};
use http::StatusCode;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::api::{Api, Backoff, Error, escaped, within};
use crate::inbox::Inbox;
use crate::resources::{Envelope, Metadata, Resource};

/// Bookmarks come every minute, so a longer silence means a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);
const COMPLAIN_EVERY: Duration = Duration::from_secs(30);
/// A finished pod holds nothing, and this way its end arrives as a deletion.
pub const UNFINISHED: &str =
    "&fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed";

/// A kind to follow, and how its objects become events.
pub trait Subject: Send + Sync + 'static {
    type Item: Send;
    const QUERY: &str = "";

    fn name(&self) -> &str;
    fn resource(&self, api: &Api) -> impl Future<Output = Result<Resource, Error>> + Send;
    fn parse(json: &str) -> Result<Self::Item, DecodeError>;
    fn event(&self, change: Change<Self::Item>) -> Event;

    fn salvage(_json: &str) -> Option<Self::Item> {
        None
    }

    /// Whether the server may not have the kind at all, as with a custom resource.
    fn may_be_absent(&self) -> bool {
        false
    }
}

pub struct Nodes;
pub struct Pods;

impl Subject for Nodes {
    type Item = Node;

    fn name(&self) -> &str {
        "v1/Node"
    }

    async fn resource(&self, _: &Api) -> Result<Resource, Error> {
        Ok(Resource::core("nodes"))
    }

    fn parse(json: &str) -> Result<Node, DecodeError> {
        Node::parse(json)
    }

    fn salvage(json: &str) -> Option<Node> {
        Node::salvage(json)
    }

    fn event(&self, change: Change<Node>) -> Event {
        Event::Node(change)
    }
}

impl Subject for Pods {
    type Item = Pod;
    const QUERY: &str = UNFINISHED;

    fn name(&self) -> &str {
        "v1/Pod"
    }

    async fn resource(&self, _: &Api) -> Result<Resource, Error> {
        Ok(Resource::core("pods"))
    }

    fn parse(json: &str) -> Result<Pod, DecodeError> {
        Pod::parse(json)
    }

    fn salvage(json: &str) -> Option<Pod> {
        Pod::salvage(json)
    }

    fn event(&self, change: Change<Pod>) -> Event {
        Event::Pod(change)
    }
}

impl Subject for Kind {
    type Item = Object;

    fn name(&self) -> &str {
        self.as_str()
    }

    async fn resource(&self, api: &Api) -> Result<Resource, Error> {
        Resource::discover(api, self).await
    }

    fn parse(json: &str) -> Result<Object, DecodeError> {
        Object::parse(json)
    }

    fn event(&self, change: Change<Object>) -> Event {
        Event::Object(self.clone(), change)
    }

    fn may_be_absent(&self) -> bool {
        true
    }
}

#[derive(Deserialize)]
struct Notice<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

struct Watch<S> {
    subject: S,
    api: Api,
    inbox: Inbox,
    /// Where to resume. None calls for a list.
    position: Option<(Resource, String)>,
}

/// Runs until it is aborted.
pub async fn follow<S: Subject>(subject: S, api: Api, inbox: Inbox) {
    let mut watch = Watch {
        subject,
        api,
        inbox,
        position: None,
    };
    let mut backoff = Backoff::default();
    let mut last_complaint: Option<Instant> = None;
    loop {
        let started = Instant::now();
        let ended = watch.list_and_watch().await;
        if started.elapsed() > Duration::from_secs(5) {
            backoff = Backoff::default();
        }
        if let Err(error) = ended {
            let is_expired = error.is(StatusCode::GONE);
            if watch.subject.may_be_absent() && error.is(StatusCode::NOT_FOUND) {
                watch
                    .inbox
                    .send(vec![watch.subject.event(Change::Listed(Vec::new()))])
                    .await;
            }
            // Only a broken connection leaves the position trustworthy.
            if !matches!(error, Error::NoAnswer(_)) && !error.is(StatusCode::TOO_MANY_REQUESTS) {
                watch.position = None;
            }
            if !is_expired && last_complaint.is_none_or(|time| time.elapsed() > COMPLAIN_EVERY) {
                last_complaint = Some(Instant::now());
                tracing::warn!(
                    kind = watch.subject.name(),
                    cause = error.to_string(),
                    "cannot watch; trying again"
                );
            }
        }
        backoff.pause().await;
    }
}

impl<S: Subject> Watch<S> {
    async fn list_and_watch(&mut self) -> Result<(), Error> {
        let (resource, version) = match &self.position {
            Some(position) => position.clone(),
            None => {
                let listed = self.list().await?;
                self.position.insert(listed).clone()
            }
        };
        let collection = resource.collection();
        let seconds = fastrand::u32(300..600);
        let query = format!(
            "watch=1&allowWatchBookmarks=1&timeoutSeconds={seconds}&resourceVersion={}",
            escaped(&version)
        );
        let mut body = self
            .api
            .stream(&format!("{collection}?{query}{}", S::QUERY))
            .await?;
        let mut buffer = Vec::new();
        while let Some(frame) = within(LONGEST_SILENCE, async {
            body.frame().await.transpose().map_err(Error::no_answer)
        })
        .await?
        {
            let Ok(data) = frame.into_data() else {
                continue;
            };
            buffer.extend_from_slice(&data);
            if let Some(newline) = data.iter().rposition(|byte| *byte == b'\n') {
                let whole = buffer.len() - data.len() + newline + 1;
                self.deliver(&buffer[..whole]).await?;
                buffer.drain(..whole);
            }
        }
        Ok(())
    }

    /// The engine gets the list only when it is whole.
    async fn list(&self) -> Result<(Resource, String), Error> {
        let resource = self.subject.resource(&self.api).await?;
        let mut objects = Vec::new();
        let version = resource
            .list(&self.api, S::QUERY, |json| {
                objects.extend(self.decode(json))
            })
            .await?;
        self.inbox
            .send(vec![self.subject.event(Change::Listed(objects))])
            .await;
        Ok((resource, version))
    }

    async fn deliver(&mut self, lines: &[u8]) -> Result<(), Error> {
        let mut events = Vec::new();
        let mut last = None;
        for notice in serde_json::Deserializer::from_slice(lines).into_iter() {
            let Notice { r#type, object } = notice?;
            let change = match r#type {
                "ADDED" | "MODIFIED" => self.decode(object.get()).map(Change::Applied),
                "DELETED" => self.decode(object.get()).map(Change::Deleted),
                "BOOKMARK" => None,
                _ => return Err(failure(object)),
            };
            events.extend(change.map(|change| self.subject.event(change)));
            last = Some(object);
        }
        if let (Some(object), Some((_, version))) = (last, &mut self.position) {
            *version = serde_json::from_str::<Envelope>(object.get())?
                .metadata
                .resource_version;
        }
        self.inbox.send(events).await;
        Ok(())
    }

    fn decode(&self, json: &str) -> Option<S::Item> {
        S::parse(json).map(Some).unwrap_or_else(|error| {
            let envelope = serde_json::from_str::<Envelope>(json);
            let Metadata {
                namespace, name, ..
            } = envelope.map(|it| it.metadata).unwrap_or_default();
            tracing::warn!(
                kind = self.subject.name(),
                namespace,
                name,
                cause = error.to_string(),
                "an object cannot be read in full"
            );
            S::salvage(json)
        })
    }
}

/// The error that a watch ends with.
fn failure(status: &RawValue) -> Error {
    #[derive(Default, Deserialize)]
    struct Status {
        code: u16,
        message: String,
    }
    let Status { code, message } = serde_json::from_str(status.get()).unwrap_or_default();
    Error::Status {
        code: StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        message,
    }
}
