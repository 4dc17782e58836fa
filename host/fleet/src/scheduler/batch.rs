//! Requests for samples that come while a Berth agent is busy travel together.

use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::peer::{Answer, NoAnswer, Peer};
use crate::lock;
use crate::wire::MOST_IN_A_BATCH;

/// A batch leaves when an earlier one is answered, or after this.
const LINGER: Duration = Duration::from_millis(20);
/// A full batch of such requests is still within an agent's limit.
const LARGEST_REQUEST: usize = 32 << 10;

type Outcome = Result<Answer, NoAnswer>;

#[derive(Default)]
pub struct Batches {
    line: Mutex<Line>,
    answered: Notify,
}

#[derive(Default)]
struct Line {
    is_allowed: bool,
    in_flight: usize,
    /// Behind the request that is gathering them.
    gathered: Option<Vec<(Bytes, oneshot::Sender<Outcome>)>>,
}

enum Turn {
    Alone,
    Gather,
    Follow(oneshot::Receiver<Outcome>),
}

impl Batches {
    pub fn allow(&self, is_allowed: bool) {
        lock(&self.line).is_allowed = is_allowed;
    }

    fn join(&self, request: &Bytes) -> Turn {
        let line = &mut *lock(&self.line);
        let may_wait = line.is_allowed && line.in_flight > 0 && request.len() <= LARGEST_REQUEST;
        match &mut line.gathered {
            Some(others) if may_wait && others.len() + 1 < MOST_IN_A_BATCH => {
                let (sender, outcome) = oneshot::channel();
                others.push((request.clone(), sender));
                return Turn::Follow(outcome);
            }
            none @ None if may_wait => *none = Some(Vec::new()),
            _ => {
                line.in_flight += 1;
                return Turn::Alone;
            }
        }
        Turn::Gather
    }
}

impl Peer {
    /// Must be awaited to its end, since others may travel with it.
    pub async fn sample(&self, route: &str, request: Bytes) -> Outcome {
        let Batches { line, answered } = &self.batches;
        let earlier_is_answered = answered.notified();
        let others = match self.batches.join(&request) {
            Turn::Follow(outcome) => return outcome.await.unwrap_or_else(|_| Err(unreadable())),
            Turn::Alone => Vec::new(),
            Turn::Gather => {
                let _ = timeout(LINGER, earlier_is_answered).await;
                let mut line = lock(line);
                line.in_flight += 1;
                line.gathered.take().unwrap_or_default()
            }
        };
        let outcome = if others.is_empty() {
            self.post(route, request).await
        } else {
            let requests: Vec<&[u8]> = [&request]
                .into_iter()
                .chain(others.iter().map(|it| &it.0))
                .map(|it| &**it)
                .collect();
            let body = [&b"["[..], &requests.join(&b','), b"]"].concat();
            let mut outcomes = split(
                self.post(&format!("{route}/batch"), body.into()).await,
                requests.len(),
            )
            .into_iter();
            let own = outcomes.next().unwrap_or_else(|| Err(unreadable()));
            others
                .into_iter()
                .zip(outcomes)
                .for_each(|((_, other), outcome)| _ = other.send(outcome));
            own
        };
        lock(line).in_flight -= 1;
        answered.notify_waiters();
        outcome
    }
}

fn split(outcome: Outcome, count: usize) -> Vec<Outcome> {
    let Ok(Answer {
        status: StatusCode::OK,
        body,
    }) = outcome
    else {
        return vec![outcome; count];
    };
    let answer = |(status, json): (u16, &RawValue)| {
        let status = StatusCode::from_u16(status).map_err(|_| unreadable())?;
        Ok(Answer {
            status,
            body: body.slice_ref(json.get().as_bytes()),
        })
    };
    serde_json::from_slice::<Vec<_>>(&body)
        .unwrap_or_default()
        .into_iter()
        .map(answer)
        .collect()
}

fn unreadable() -> NoAnswer {
    NoAnswer {
        cause: "the answer to a batch cannot be read".into(),
        may_have_arrived: true,
    }
}
