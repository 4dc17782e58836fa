//! `leaderElection`, which both formats write as kube-scheduler does.

use std::time::Duration;

use serde::Deserialize;

use crate::{Error, Place};

/// The settings of leader election.
#[derive(Clone, Debug, PartialEq)]
pub struct Election {
    pub enabled: bool,
    pub namespace: String,
    /// None stands for a name that follows from the scheduler's.
    pub name: Option<String>,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Default for Election {
    fn default() -> Self {
        Self {
            enabled: false,
            namespace: "kube-system".into(),
            name: None,
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map such as {leaderElect: true}"
)]
pub(crate) struct Written {
    leader_elect: bool,
    resource_lock: String,
    resource_namespace: String,
    resource_name: String,
    lease_duration: String,
    renew_deadline: String,
    retry_period: String,
}

impl Written {
    pub fn convert(self, place: &Place) -> Result<Election, Error> {
        let default = Election::default();
        let lease_duration = duration(&self.lease_duration, &place.key("leaseDuration"))?
            .unwrap_or(default.lease_duration);
        let renew_deadline = duration(&self.renew_deadline, &place.key("renewDeadline"))?
            .unwrap_or(default.renew_deadline);
        let retry_period = duration(&self.retry_period, &place.key("retryPeriod"))?
            .unwrap_or(default.retry_period);
        if renew_deadline >= lease_duration || retry_period >= renew_deadline {
            return Err(place.error(
                "retryPeriod must be less than renewDeadline, and that less than leaseDuration",
            ));
        }
        if !["", "leases"].contains(&&*self.resource_lock) {
            return Err(place.key("resourceLock").error("the only lock is leases"));
        }
        let unless_empty = |text: String| (!text.is_empty()).then_some(text);
        Ok(Election {
            enabled: self.leader_elect,
            namespace: unless_empty(self.resource_namespace).unwrap_or(default.namespace),
            name: unless_empty(self.resource_name),
            lease_duration,
            renew_deadline,
            retry_period,
        })
    }
}

/// Reads a duration as Go writes it. None stands for the default, which zero also selects.
pub(crate) fn duration(text: &str, place: &Place) -> Result<Option<Duration>, Error> {
    if text.is_empty() {
        return Ok(None);
    }
    let parsed = text
        .parse::<jiff::SignedDuration>()
        .and_then(Duration::try_from);
    match parsed {
        Ok(Duration::ZERO) => Ok(None),
        Ok(duration) if duration.as_secs() <= 3600 => Ok(Some(duration)),
        _ => Err(place.error("expected a time such as 15s, of up to 1h")),
    }
}
