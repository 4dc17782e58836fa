//! List, then watch. Objects are decoded one by one, so that a bad one costs only itself.

use std::ops::Range;
use std::time::Duration;

use berth_cluster::{KubernetesVersion, Unavailable};
use berth_pipeline::{Change, Event};
use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::api::{Api, escaped, obey_retry_after};
use crate::backoff::Backoff;
use crate::error::Error;
use crate::inbox::Inbox;
use crate::resources::{Envelope, Metadata, PageEnd, Resource};
use crate::subjects::Subject;
use crate::version;

/// The server is asked to end each watch after so many seconds. An idle cluster sends nothing else,
/// so this is what tells its silence from that of a dead connection.
const WATCH_SECONDS: Range<u32> = 20..25;
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// A watch that stays open for this long has worked, whatever ends it.
const LONG_ENOUGH: Duration = Duration::from_secs(10);
/// A server that has just started forbids everything, until it has loaded its roles.
const FORBIDDEN_GRACE: Duration = Duration::from_secs(5);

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
    /// When this try's watch was opened.
    opened: Option<Instant>,
    /// When the last watch ended. None until one has been open.
    closed: Option<Instant>,
    /// What the engine was last told, until the kind is listed again.
    unavailable: Option<Unavailable>,
}

/// Runs until it is aborted.
pub async fn follow<S: Subject>(subject: S, api: Api, inbox: Inbox) {
    let mut watch = Watch {
        subject,
        api,
        inbox,
        position: None,
        opened: None,
        closed: None,
        unavailable: None,
    };
    let mut brief = Backoff::default();
    let mut long = Backoff::for_lists();
    loop {
        let started = Instant::now();
        let has_to_list = watch.position.is_none();
        let ended = watch.list_and_watch().await;
        let has_listed = has_to_list && watch.position.is_some();
        let mut failing_since = started;
        if let Some(opened) = watch.opened.take() {
            failing_since = Instant::now();
            watch.closed = Some(failing_since);
            if opened.elapsed() > LONG_ENOUGH {
                brief = Backoff::default();
                long = Backoff::for_lists();
                if ended.is_ok() {
                    continue;
                }
            }
        }
        let Err(error) = ended else {
            brief.pause().await;
            continue;
        };
        if !error.is_of_link() && !error.is(StatusCode::TOO_MANY_REQUESTS) {
            watch.position = None;
        }
        watch.report(&error, failing_since).await;

        // A list that was refused at the door has cost the server nothing.
        let was_turned_away = !has_listed && is_prompt_refusal(&error, started);
        if watch.position.is_none() && has_to_list && !was_turned_away {
            long.pause().await;
        } else {
            brief.pause().await;
        }
    }
}

fn is_prompt_refusal(error: &Error, sent: Instant) -> bool {
    let is_refusal = matches!(error, Error::NoAnswer(_))
        || error.is(StatusCode::UNAUTHORIZED)
        || error.is(StatusCode::FORBIDDEN)
        || error.is(StatusCode::NOT_FOUND);
    is_refusal && sent.elapsed() < Duration::from_secs(1)
}

impl<S: Subject> Watch<S> {
    async fn list_and_watch(&mut self) -> Result<(), Error> {
        let (resource, version) = match &self.position {
            Some(position) => position.clone(),
            None => {
                self.tell_version().await?;
                let listed = self.list().await?;
                self.unavailable = None;
                self.position.insert(listed).clone()
            }
        };
        let collection = resource.collection();
        let seconds = fastrand::u32(WATCH_SECONDS);
        let query = format!(
            "watch=1&allowWatchBookmarks=1&timeoutSeconds={seconds}&resourceVersion={}",
            escaped(&version)
        );
        let mut stream = self
            .api
            .watch(&format!("{collection}?{query}{}", S::QUERY))
            .await?;
        self.opened = Some(Instant::now());
        if self.subject.optional_kind().is_none() {
            self.api.link().health.note_watching(self.subject.name());
        }
        self.tell_version().await?;
        let mut buffer = Vec::new();
        while let Some(data) = stream.next(LONGEST_SILENCE).await? {
            buffer.extend_from_slice(&data);
            if let Some(newline) = data.iter().rposition(|byte| *byte == b'\n') {
                let whole = buffer.len() - data.len() + newline + 1;
                self.deliver(&buffer[..whole]).await?;
                buffer.drain(..whole);
            }
        }
        Ok(())
    }

    async fn tell_version(&mut self) -> Result<(), Error> {
        if !S::TELLS_VERSION {
            return Ok(());
        }
        let known = &self.api.link().version;
        match version::of_server(&self.api).await {
            Ok(version) => {
                if known.lock().replace(version) != Some(version) {
                    version::announce(version);
                }
                self.inbox.send(vec![Event::ServerVersion(version)]).await;
            }
            // The next watch asks again, and until then the last answer holds.
            Err(_) if known.lock().is_some() => {}
            Err(error) if error.is_definite() || matches!(error, Error::Garbled(_)) => {
                version::warn_of_unknown(&error);
                *known.lock() = Some(KubernetesVersion::OLDEST);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Tells the engine and people what they need to know of a failure.
    async fn report(&mut self, error: &Error, failing_since: Instant) {
        let name = self.subject.name();
        // An expired position is part of a watch's ordinary life.
        if error.is(StatusCode::GONE) {
            return;
        }
        let Some(kind) = self.subject.optional_kind() else {
            return self
                .api
                .link()
                .health
                .note_not_watching(name, failing_since, error);
        };
        let has_just_worked = self
            .closed
            .is_some_and(|time| time.elapsed() < FORBIDDEN_GRACE);
        let why = match error {
            _ if error.is(StatusCode::NOT_FOUND) => Unavailable::Absent,
            _ if error.is(StatusCode::FORBIDDEN) && !has_just_worked => Unavailable::Forbidden,
            // The watches of nodes and pods speak for the link.
            _ if error.is(StatusCode::FORBIDDEN) || (error.is_of_link() && has_just_worked) => {
                return;
            }
            _ => {
                return self
                    .api
                    .complain(&format!("cannot watch {name}; trying again"), error);
            }
        };
        if self.unavailable.replace(why) == Some(why) {
            return;
        }
        match why {
            // One line at start-up speaks for all of these.
            Unavailable::Absent if kind.is_pod_group() => {}
            Unavailable::Absent => tracing::info!(
                kind = name,
                "the server has no such kind, so it counts as empty"
            ),
            Unavailable::Forbidden => {
                let cause = error.to_string();
                tracing::warn!(
                    kind = name,
                    cause,
                    "cannot watch; what needs this kind waits"
                );
            }
        }
        self.inbox
            .send(vec![Event::Unavailable(kind.clone(), why)])
            .await;
    }

    /// The engine acts on the list only when it is whole.
    async fn list(&self) -> Result<(Resource, String), Error> {
        let resource = self.subject.resource(&self.api).await?;
        let mut listed = Vec::new();
        let mut token = String::new();
        let version = loop {
            let end = resource
                .list_page(&self.api, S::QUERY, &token, |json| {
                    listed.extend(self.decode(json))
                })
                .await?;
            let page = self.subject.page(&mut listed, token.is_empty());
            self.inbox.send(Vec::from_iter(page)).await;
            match end {
                PageEnd::Continue(next) => token = next,
                PageEnd::Last { version } => break version,
            }
        };
        self.inbox.send(vec![self.subject.listed(listed)]).await;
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
                _ => return Err(failure(object).await),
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

/// The error that a watch ends with. It is returned only after the pause that it asks for.
async fn failure(status: &RawValue) -> Error {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        code: u16,
        message: String,
        details: Details,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Details {
        retry_after_seconds: u64,
    }
    let Status {
        code,
        message,
        details,
    } = serde_json::from_str(status.get()).unwrap_or_default();
    obey_retry_after(details.retry_after_seconds).await;
    Error::Status {
        code: StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        message,
    }
}
