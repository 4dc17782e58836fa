//! Puts questions to the engine, one at a time, and so that they take little of its time.

use std::sync::Arc;
use std::time::Duration;

use berth_monitor::Monitor;
use berth_pipeline::{Engine, Question, Scheduler};
use berth_server::ApiError;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

/// After each answer, the engine is left alone for this many times as long as that took.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Asker {
    monitor: Arc<Monitor>,
    questions: Option<mpsc::Sender<Question>>,
    /// When the next question may be put. It is locked while one is under way.
    rested: Arc<Mutex<Instant>>,
}

impl Asker {
    pub fn new(monitor: Arc<Monitor>, questions: Option<mpsc::Sender<Question>>) -> Self {
        Self {
            monitor,
            questions,
            rested: Arc::new(Mutex::new(Instant::now())),
        }
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Scheduler) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let Some(questions) = &self.questions else {
            return Err(ApiError::bad_request(
                "this is a simulation; give its files to `berth explain -f`",
            ));
        };
        if !self.monitor.is_leading() {
            return Err(ApiError::unavailable(
                "this scheduler is starting or standing by; ask the leader",
            ));
        }
        let exchange = async {
            let mut rested = self.rested.clone().lock_owned().await;
            sleep_until(*rested).await;
            let (reply, answer) = oneshot::channel();
            // The lock goes with the question, so that a client cannot skip the rest by hanging up.
            let timed = move |scheduler: &mut Scheduler| {
                let started = Instant::now();
                if scheduler.core().is_ready() && !reply.is_closed() {
                    let _ = reply.send(question(scheduler));
                }
                *rested = Instant::now() + LONGEST_REST.min(started.elapsed() * REST_FACTOR);
            };
            questions.send(Box::new(timed)).await.ok()?;
            answer.await.ok()
        };
        let answer = timeout(PATIENCE, exchange).await.ok().flatten();
        answer.ok_or_else(|| ApiError::unavailable("the scheduler has not answered; try again"))
    }
}
