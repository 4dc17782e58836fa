//! Requests for samples that come while a Berth agent is busy travel together.
//!
//! There is no task for this. The first request that has to wait leads a batch: it collects those
//! that follow, posts them all, and hands each its answer.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::client::{Answer, Client, NoAnswer};
use crate::wire::MAX_BATCH_LEN;

/// A batch leaves when an earlier one is answered, or after this.
const LINGER: Duration = Duration::from_millis(20);
/// A full batch of such requests is still within an agent's limit. A larger one travels alone.
const MAX_REQUEST_BYTES: usize = 32 << 10;

type Outcome = Result<Answer, NoAnswer>;

/// Batches the requests to one agent.
#[derive(Default)]
pub struct Batcher {
    state: Mutex<State>,
    answered: Notify,
}

#[derive(Default)]
struct State {
    is_enabled: bool,
    in_flight: usize,
    /// `Some` while a leader is waiting to leave.
    followers: Option<Vec<Follower>>,
}

struct Follower {
    request: Bytes,
    outcome: oneshot::Sender<Outcome>,
}

enum Role {
    Alone,
    Leader,
    Follower(oneshot::Receiver<Outcome>),
}

impl Batcher {
    /// Batching is off until the agent has shown that it is Berth's. Vela's has no such route.
    pub fn set_enabled(&self, is_enabled: bool) {
        self.state.lock().is_enabled = is_enabled;
    }

    /// Posts a request, alone or in a batch. Must be awaited to its end, since others may
    /// follow it.
    pub async fn post(&self, client: &Client, route: &str, request: Bytes) -> Outcome {
        // Made before `join`, so that an answer in between is not missed.
        let earlier_is_answered = self.answered.notified();
        let followers = match self.join(&request) {
            Role::Follower(outcome) => {
                return outcome.await.unwrap_or(Err(NoAnswer::UnreadableBatch));
            }
            Role::Alone => Vec::new(),
            Role::Leader => {
                let _ = timeout(LINGER, earlier_is_answered).await;
                let mut state = self.state.lock();
                state.in_flight += 1;
                state.followers.take().unwrap_or_default()
            }
        };
        let outcome = if followers.is_empty() {
            client.post(route, request).await
        } else {
            post_batch(client, route, request, followers).await
        };
        self.state.lock().in_flight -= 1;
        self.answered.notify_waiters();
        outcome
    }

    fn join(&self, request: &Bytes) -> Role {
        let state = &mut *self.state.lock();
        let may_wait =
            state.is_enabled && state.in_flight > 0 && request.len() <= MAX_REQUEST_BYTES;
        match &mut state.followers {
            Some(followers) if may_wait && followers.len() + 1 < MAX_BATCH_LEN => {
                let (sender, receiver) = oneshot::channel();
                followers.push(Follower {
                    request: request.clone(),
                    outcome: sender,
                });
                Role::Follower(receiver)
            }
            None if may_wait => {
                state.followers = Some(Vec::new());
                Role::Leader
            }
            _ => {
                state.in_flight += 1;
                Role::Alone
            }
        }
    }
}

/// Sends each follower its outcome, and returns the leader's.
async fn post_batch(
    client: &Client,
    route: &str,
    leader: Bytes,
    followers: Vec<Follower>,
) -> Outcome {
    let mut pieces: Vec<&[u8]> = vec![b"[", &leader];
    for follower in &followers {
        pieces.push(b",");
        pieces.push(&follower.request);
    }
    pieces.push(b"]");
    let body = pieces.concat();

    let outcome = client.post(&format!("{route}/batch"), body.into()).await;
    let mut outcomes = split(outcome, 1 + followers.len()).into_iter();
    let own = outcomes.next().unwrap_or(Err(NoAnswer::UnreadableBatch));
    for (follower, outcome) in followers.into_iter().zip(outcomes) {
        let _ = follower.outcome.send(outcome);
    }
    own
}

/// The outcome of each request of a batch. There are too few if the answer cannot be read.
fn split(outcome: Outcome, count: usize) -> Vec<Outcome> {
    let body = match outcome {
        Ok(answer) if answer.status == StatusCode::OK => answer.body,
        failed => return vec![failed; count],
    };
    let to_outcome = |(status, json): (u16, &RawValue)| {
        let status = StatusCode::from_u16(status).map_err(|_| NoAnswer::UnreadableBatch)?;
        let body = body.slice_ref(json.get().as_bytes());
        Ok(Answer { status, body })
    };
    let answers: Vec<_> = serde_json::from_slice(&body).unwrap_or_default();
    answers.into_iter().map(to_outcome).collect()
}
