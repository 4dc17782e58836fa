//! Pauses between the tries of a request.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::Error;

/// Pauses that double, with jitter so that requests which failed together do not return together.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            next: Duration::from_millis(100),
            longest: Duration::from_secs(3),
        }
    }
}

impl Backoff {
    /// For a list, which costs the server far more. Like client-go's, it starts at 0.8 s.
    pub(crate) fn for_lists() -> Self {
        Self {
            next: Duration::from_millis(1600),
            longest: Duration::from_secs(30),
        }
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.next = self.longest.min(self.next * 2);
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
