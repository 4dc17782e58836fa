//! Catches the signals that ask the process to stop.

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

/// SIGTERM and SIGINT.
pub struct Signals(mpsc::UnboundedReceiver<()>);

impl Signals {
    pub fn catch() -> anyhow::Result<Self> {
        let (sender, signals) = mpsc::unbounded_channel();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let mut stream = signal(kind).context("cannot catch signals")?;
            let sender = sender.clone();
            tokio::spawn(async move {
                while stream.recv().await.is_some() && sender.send(()).is_ok() {}
            });
        }
        Ok(Self(signals))
    }

    pub fn has_come(&self) -> bool {
        !self.0.is_empty()
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}
