//! The link to the API server: its connections and its credential, and their renewal.
//!
//! A [`Session`] is one pool of connections with one credential. It is replaced when its credential
//! is refused or rotated, or when a request gets no answer. HTTP/1.1 cannot ping, so one silent
//! connection has to stand for all: after a load balancer has failed over, none of them works.

mod endpoint;
mod health;
mod proxy;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use berth_monitor::Monitor;
use parking_lot::Mutex;
use tokio::sync::{Notify, futures::Notified};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use self::endpoint::Endpoint;
use self::health::Health;

/// A renewal may run an exec plugin, so the pause between two doubles while they do not help.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(30);
const FILE_POLL: Duration = Duration::from_secs(10);

/// What every request to one API server shares.
pub struct Link {
    pub health: Health,
    endpoint: Arc<Endpoint>,
    session: Mutex<Session>,
    /// Held during a renewal, so that requests which fail together share one.
    pacing: tokio::sync::Mutex<Pacing>,
    silence: Notify,
}

/// One pool of connections with one credential.
#[derive(Clone)]
pub struct Session {
    pub client: kube::Client,
    serial: u64,
}

struct Pacing {
    last_renewal: Instant,
    pause: Duration,
}

impl Link {
    /// A `monitor` is told whether the server can be reached.
    pub async fn open(
        kubeconfig: Option<&Path>,
        monitor: Option<Arc<Monitor>>,
    ) -> anyhow::Result<Arc<Self>> {
        let endpoint = Endpoint::find(kubeconfig)?;
        let server = endpoint.config.cluster_url.to_string();
        let proxy = endpoint.proxy.as_ref().map(|proxy| proxy.uri().to_string());
        tracing::info!(server, proxy, "connecting");
        let files = endpoint.credential_files();
        let endpoint = Arc::new(endpoint);
        let client = build_client(&endpoint)
            .await
            .context("cannot set up the client")?;
        let link = Arc::new(Self {
            health: Health::new(server, monitor),
            endpoint,
            session: Mutex::new(Session { client, serial: 0 }),
            pacing: Pacing {
                last_renewal: Instant::now(),
                pause: Duration::ZERO,
            }
            .into(),
            silence: Notify::new(),
        });
        if !files.is_empty() {
            tokio::spawn(link.clone().follow_files(files));
        }
        Ok(link)
    }

    pub fn namespace(&self) -> &str {
        &self.endpoint.config.default_namespace
    }

    pub fn session(&self) -> Session {
        self.session.lock().clone()
    }

    /// Replaces a session that has failed. Returns whether there is a newer one now.
    pub async fn renew(self: &Arc<Self>, failed: &Session) -> bool {
        let link = self.clone();
        let serial = failed.serial;
        // As a task, it goes on if its caller gives up.
        let renewal = tokio::spawn(async move { link.replace_session(serial).await });
        renewal.await.unwrap_or(false)
    }

    /// Replaces a session that has gone silent, and has the watches move to the new one.
    pub async fn renew_after_silence(self: &Arc<Self>, silent: &Session) {
        let was_current = self.session.lock().serial == silent.serial;
        if self.renew(silent).await && was_current {
            self.silence.notify_waiters();
        }
    }

    /// Ends once a connection has been found silent.
    pub fn silence(&self) -> Notified<'_> {
        self.silence.notified()
    }

    async fn replace_session(&self, serial: u64) -> bool {
        let mut pacing = self.pacing.lock().await;
        if self.session.lock().serial != serial {
            return true;
        }
        let age = pacing.last_renewal.elapsed();
        if age < pacing.pause {
            return false;
        }
        let built = timeout(RENEWAL_TIMEOUT, build_client(&self.endpoint)).await;
        pacing.last_renewal = Instant::now();
        pacing.pause = if age > 2 * LONGEST_PAUSE {
            SHORTEST_PAUSE
        } else {
            (2 * pacing.pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        };
        match built.context("it took too long").flatten() {
            Ok(client) => {
                *self.session.lock() = Session {
                    client,
                    serial: serial + 1,
                };
                true
            }
            Err(error) => {
                self.health
                    .summarize("cannot renew the credential", &format_args!("{error:#}"));
                false
            }
        }
    }

    /// Takes up a rotated token or certificate before the old one is refused.
    async fn follow_files(self: Arc<Self>, mut in_use: Vec<Option<Vec<u8>>>) {
        loop {
            sleep(FILE_POLL).await;
            let files = self.endpoint.credential_files();
            if files != in_use && self.renew(&self.session()).await {
                in_use = files;
            }
        }
    }
}

async fn build_client(endpoint: &Arc<Endpoint>) -> anyhow::Result<kube::Client> {
    let endpoint = endpoint.clone();
    spawn_blocking(move || endpoint.client()).await?
}
