//! Devices that need preparing after they are allocated, and before the pod is bound.

use std::time::Duration;

use berth_sdk::{Rejection, host};

use crate::claim::{Allocated, Claim};

/// A rejection that ends by itself, for as long as one of the claim's devices is not ready.
pub fn wait_for(claim: &Claim) -> Option<Rejection> {
    let (result, condition) = claim.first_unmet_condition()?;
    let Allocated {
        driver,
        pool,
        device,
        ..
    } = result;
    let reason =
        format!("device {driver}/{pool}/{device} has not met its binding condition {condition}");
    Some(Rejection::unresolvable(reason).transient())
}

impl Claim {
    /// Whether one of its devices has failed, or has taken too long.
    pub fn cannot_bind(&self, timeout: Duration) -> bool {
        let has_failed = |result: &Allocated| {
            let mut failures = result.binding_failure_conditions.iter();
            failures.any(|condition| self.is_true(result, condition))
        };
        let since = self
            .status
            .allocation
            .as_ref()
            .and_then(|it| it.allocation_timestamp);
        let is_late = |since: jiff::Timestamp| {
            host::now() - since.as_millisecond() >= timeout.as_millis() as i64
        };
        self.results().iter().any(has_failed)
            || (self.first_unmet_condition().is_some() && since.is_some_and(is_late))
    }

    pub fn first_unmet_condition(&self) -> Option<(&Allocated, &String)> {
        self.results().iter().find_map(|result| {
            let mut conditions = result.binding_conditions.iter();
            Some((
                result,
                conditions.find(|condition| !self.is_true(result, condition))?,
            ))
        })
    }

    fn is_true(&self, result: &Allocated, condition: &str) -> bool {
        let reports = self.status.devices.iter().filter(|status| {
            (&status.driver, &status.pool, &status.device)
                == (&result.driver, &result.pool, &result.device)
                && (status.share_id.is_none() || status.share_id == result.share_id)
        });
        let mut conditions = reports.flat_map(|status| &status.conditions);
        conditions.any(|it| it["type"] == condition && it["status"] == "True")
    }
}
