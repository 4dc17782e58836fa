//! The link to the API server: its connections and its credential, and their renewal.
//!
//! A [`Session`] is one pool of connections with one credential. It is replaced when its credential
//! is refused, expires or is rotated, and when a request times out. HTTP/1.1 cannot ping, so one
//! silent connection has to stand for all: after a load balancer has failed over, none works.

mod credential;
mod endpoint;
mod exec;
mod health;
mod proxy;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use berth_cluster::KubernetesVersion;
use berth_monitor::Monitor;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, futures::Notified};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use self::credential::{Credential, file_contents};
use self::endpoint::Endpoint;
use self::health::Health;

/// A renewal may run an exec plugin, so the pause between two doubles while they do not help.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How often the credential is looked at, to replace it before it is refused.
const POLL: Duration = Duration::from_secs(10);

/// What every request to one API server shares.
pub struct Link {
    pub health: Health,
    /// What the server last said that it is.
    pub version: Mutex<Option<KubernetesVersion>>,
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
    credential: Arc<Credential>,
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
        context: Option<&str>,
        monitor: Option<Arc<Monitor>>,
    ) -> anyhow::Result<Arc<Self>> {
        let endpoint = Endpoint::find(kubeconfig, context)?;
        let server = endpoint.config.cluster_url.to_string();
        let proxy = endpoint.proxy.as_ref().map(|proxy| proxy.uri().to_string());
        tracing::info!(server, proxy, "connecting");
        let files = file_contents(&endpoint.config.auth_info);
        let endpoint = Arc::new(endpoint);
        let (client, credential) = log_in(&endpoint, None)
            .await
            .context("cannot set up the client")?;
        let link = Arc::new(Self {
            health: Health::new(server, monitor),
            version: Mutex::default(),
            endpoint,
            session: Mutex::new(Session {
                client,
                credential,
                serial: 0,
            }),
            pacing: Pacing {
                last_renewal: Instant::now(),
                pause: Duration::ZERO,
            }
            .into(),
            silence: Notify::new(),
        });
        tokio::spawn(link.clone().follow_credential(files));
        Ok(link)
    }

    pub fn namespace(&self) -> &str {
        &self.endpoint.config.default_namespace
    }

    pub fn session(&self) -> Session {
        self.session.lock().clone()
    }

    /// Fetches the credential of a session that has failed anew, and ends with whether there is a
    /// newer one. It goes on if it is not awaited.
    pub fn renew(self: &Arc<Self>, failed: &Session) -> impl Future<Output = bool> + use<> {
        let link = self.clone();
        let credential = failed.credential.clone();
        let renewal = tokio::spawn(async move { link.replace_credential(credential).await });
        async { renewal.await.unwrap_or(false) }
    }

    /// Leaves the connections of a session that has gone silent, and has the watches do the same.
    pub fn reconnect(&self, silent: &Session) {
        let mut session = self.session.lock();
        if session.serial == silent.serial
            && let Ok(client) = self.endpoint.client(&session.credential)
        {
            session.client = client;
            session.serial += 1;
            self.silence.notify_waiters();
        }
    }

    /// Ends once a connection has been found silent.
    pub fn silence(&self) -> Notified<'_> {
        self.silence.notified()
    }

    async fn replace_credential(&self, old: Arc<Credential>) -> bool {
        let mut pacing = self.pacing.lock().await;
        if !Arc::ptr_eq(&self.session.lock().credential, &old) {
            return true;
        }
        let age = pacing.last_renewal.elapsed();
        if age < pacing.pause {
            return false;
        }
        let built = timeout(RENEWAL_TIMEOUT, log_in(&self.endpoint, Some(old))).await;
        pacing.last_renewal = Instant::now();
        pacing.pause = if age > 2 * LONGEST_PAUSE {
            SHORTEST_PAUSE
        } else {
            (2 * pacing.pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        };
        match built.context("it took too long").flatten() {
            Ok((client, credential)) => {
                let mut session = self.session.lock();
                let serial = session.serial + 1;
                *session = Session {
                    client,
                    credential,
                    serial,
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

    /// Replaces a credential that is about to expire, or whose files have changed.
    async fn follow_credential(self: Arc<Self>, mut files_in_use: Vec<Option<Vec<u8>>>) {
        loop {
            sleep(POLL).await;
            let session = self.session();
            let is_expiring = session
                .credential
                .expires
                .is_some_and(|time| time < Timestamp::now() + POLL);
            let files = file_contents(&self.endpoint.config.auth_info);
            if (is_expiring || files != files_in_use) && self.renew(&session).await {
                files_in_use = files;
            }
        }
    }
}

async fn log_in(
    endpoint: &Arc<Endpoint>,
    earlier: Option<Arc<Credential>>,
) -> anyhow::Result<(kube::Client, Arc<Credential>)> {
    let endpoint = endpoint.clone();
    let log_in = move || {
        let credential = Credential::fetch(&endpoint.config, earlier.as_deref())?;
        Ok((endpoint.client(&credential)?, Arc::new(credential)))
    };
    spawn_blocking(log_in).await?
}
