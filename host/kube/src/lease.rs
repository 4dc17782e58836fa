//! Leader election on a Lease. Replicas compare no clocks: each times what it sees with its own.

use std::time::Duration;

use berth_monitor::Monitor;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::api::{Api, escaped};
use crate::error::Error;

/// The Lease to compete for, and the timing of the competition.
#[derive(Clone)]
pub struct Election {
    pub namespace: String,
    pub name: String,
    /// A replica that finds its own identity on the Lease takes it at once.
    pub identity: String,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// What the last leader may have left behind.
#[derive(Clone, Copy, PartialEq)]
pub enum Predecessor {
    None,
    /// All its requests had ended.
    Resigned,
    /// Its Bindings may still land.
    Vanished,
}

/// One replica's part in an election.
pub struct Lease {
    api: Api,
    election: Election,
    /// As last read or written.
    stored: Value,
    /// Until when this replica may write to the cluster.
    term: watch::Sender<Instant>,
}

impl Lease {
    /// From now on, writes through `api` wait until the lease is held.
    pub(crate) fn guarding(api: &mut Api, election: Election, monitor: &Monitor) -> Self {
        let term = watch::Sender::new(Instant::now());
        let leading = monitor.metrics.leading(&election.name);
        tokio::spawn(follow_term(term.subscribe(), move |leads| {
            leading.set(leads.into());
        }));
        let unguarded = std::mem::replace(api, api.clone().only_during(term.subscribe()));
        Self {
            // A request that hangs leaves time for a second one within the term.
            api: unguarded.with_timeout(election.renew_deadline / 2),
            election,
            stored: Value::Null,
            term,
        }
    }

    /// Returns once this replica holds the Lease.
    pub async fn acquire(&mut self) -> Predecessor {
        let mut unchanged_since = Instant::now();
        // The last holder that was logged.
        let mut announced = String::new();
        loop {
            let mut next_try = Instant::now()
                + self
                    .election
                    .retry_period
                    .mul_f64(0.5 + fastrand::f64() / 2.0);
            let before = self.stored.clone();
            if self.read().await.is_some() {
                if self.stored["spec"] != before["spec"] {
                    unchanged_since = Instant::now();
                }
                // A Lease that was deleted under its holder still has to run out.
                let known = if self.stored.is_null() {
                    &announced
                } else {
                    self.holder()
                };
                let seconds = self.stored["spec"]["leaseDurationSeconds"]
                    .as_u64()
                    .map(|it| it.min(86_400));
                let expires = unchanged_since
                    + seconds.map_or(self.election.lease_duration, Duration::from_secs);
                let predecessor = match known {
                    "" if self.stored.is_null() => Some(Predecessor::None),
                    "" => Some(Predecessor::Resigned),
                    holder if holder == self.election.identity => Some(Predecessor::Vanished),
                    _ => (expires <= Instant::now()).then_some(Predecessor::Vanished),
                };
                match predecessor {
                    Some(predecessor) if self.claim().await => return predecessor,
                    Some(_) => {}
                    None => next_try = next_try.min(expires),
                }
                if predecessor.is_none() && !self.holder().is_empty() && announced != self.holder()
                {
                    announced = self.holder().into();
                    tracing::info!(leader = announced, "standing by");
                }
            }
            sleep_until(next_try).await;
        }
    }

    /// Renews it until someone else is seen to hold it, and returns who.
    ///
    /// A term that lapses only stops the writes. They go on if a late renewal shows that nobody else has led.
    pub async fn hold(&mut self) -> String {
        let mut has_lapsed = false;
        loop {
            sleep(self.election.retry_period).await;
            let transitions = self.stored["spec"]["leaseTransitions"].clone();
            if !self.claim().await && self.read().await.is_some() {
                let is_ours = self.holder() == self.election.identity
                    && self.stored["spec"]["leaseTransitions"] == transitions;
                // Nobody else can have led within the term, so a Lease that was deleted is made again.
                let was_deleted = self.stored.is_null() && *self.term.borrow() > Instant::now();
                if !is_ours && !was_deleted {
                    self.term.send_replace(Instant::now());
                    return self.holder().into();
                }
                self.claim().await;
            }
            let is_valid = *self.term.borrow() > Instant::now();
            if !is_valid && !has_lapsed {
                tracing::warn!("the lease was not renewed in time; nothing is written until it is");
            } else if is_valid && has_lapsed {
                tracing::info!("the lease is renewed, and nobody else has led");
            }
            has_lapsed = !is_valid;
        }
    }

    /// Lets a standby lead at once.
    pub async fn release(&mut self) {
        self.term.send_replace(Instant::now());
        // A renewal may have been cut off, and may land at any moment.
        for _ in 0..2 {
            if self.read().await.is_none() || self.holder() != self.election.identity {
                return;
            }
            let mut lease = self.stored.clone();
            lease["spec"]["holderIdentity"] = "".into();
            if self.write(lease).await {
                return;
            }
        }
    }

    fn holder(&self) -> &str {
        self.stored["spec"]["holderIdentity"]
            .as_str()
            .unwrap_or_default()
    }

    /// Takes or renews the Lease, and returns whether that worked.
    async fn claim(&mut self) -> bool {
        let Election {
            name,
            identity,
            lease_duration,
            renew_deadline,
            ..
        } = self.election.clone();
        let sent = Instant::now();
        let now = format!("{:.6}", jiff::Timestamp::now());
        let old = &self.stored["spec"];
        let is_renewal = self.holder() == identity;
        let transitions = old["leaseTransitions"]
            .as_i64()
            .map_or(0, |it| it.saturating_add((!is_renewal).into()));
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": self.stored.get("metadata").unwrap_or(&json!({"name": name})),
            "spec": {
                "holderIdentity": identity,
                "leaseDurationSeconds": lease_duration.as_secs_f64().ceil() as u64,
                "acquireTime": old["acquireTime"].as_str().filter(|_| is_renewal).unwrap_or(&now),
                "renewTime": now,
                "leaseTransitions": transitions,
            },
        });
        let is_held = self.write(lease).await;
        if is_held {
            // From when it was sent, since a standby may have seen it long before the answer came.
            self.term.send_replace(sent + renew_deadline);
        }
        is_held
    }

    async fn read(&mut self) -> Option<()> {
        match self.api.get(&self.path()).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => self.stored = Value::Null,
            reply => self.store(reply)?,
        }
        Some(())
    }

    /// It fails if the Lease has changed since it was read.
    async fn write(&mut self, lease: Value) -> bool {
        let reply = if self.stored.is_null() {
            self.api.create(&self.collection(), &lease).await
        } else {
            self.api.replace(&self.path(), &lease).await
        };
        self.store(reply).is_some()
    }

    fn store(&mut self, reply: Result<bytes::Bytes, Error>) -> Option<()> {
        let is_lease = |it: &Value| it["spec"].is_object();
        let read = |bytes: bytes::Bytes| {
            Some(serde_json::from_slice(&bytes)?)
                .filter(is_lease)
                .ok_or(Error::Garbled("it is not a Lease".into()))
        };
        match reply.and_then(read) {
            Ok(lease) => {
                self.stored = lease;
                return Some(());
            }
            Err(error) if error.is(StatusCode::CONFLICT) => {}
            Err(error) => {
                let message = format!("cannot use the lease {}; trying again", self.election.name);
                self.api.complain(&message, &error);
            }
        }
        None
    }

    fn collection(&self) -> String {
        format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
            escaped(&self.election.namespace)
        )
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), escaped(&self.election.name))
    }
}

/// Tells whether the term is valid, each time that may have changed.
async fn follow_term(mut term: watch::Receiver<Instant>, tell: impl Fn(bool)) {
    loop {
        let ends = *term.borrow_and_update();
        let is_valid = ends > Instant::now();
        tell(is_valid);
        tokio::select! {
            changed = term.changed() => if changed.is_err() { return tell(false) },
            () = sleep_until(ends), if is_valid => {}
        }
    }
}
