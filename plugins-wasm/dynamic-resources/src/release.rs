//! Gives back what a pod has been given and cannot use.

use berth_sdk::{Nodes, Pod, PostFilter, Result, Unreserve, host, objects};
use serde_json::json;

use crate::claim::{Claim, FINALIZER};
use crate::needs::{self, Needs};
use crate::{DynamicResources, extended};

impl Unreserve for DynamicResources {
    fn unreserve(&self, pod: &Pod, _: &str) {
        if let Err(error) = leave_claims(pod) {
            host::error(&format!("the pod stays listed in its claims: {error}"));
        }
    }
}

/// Allocations stay, since another pod may have joined one meanwhile. PostFilter frees them if need be.
fn leave_claims(pod: &Pod) -> Result<()> {
    for claim in needs::existing_claims(pod)? {
        if claim.is_reserved_for(pod) {
            objects::patch_status(
                &claim.reference(),
                &json!({"status": {"reservedFor": claim.other_users(pod)}}),
            );
        }
    }
    if pod.field("deviceClasses").is_some()
        && let Some(claim) = extended::earlier_claim(pod)?
    {
        delete(&claim);
    }
    Ok(())
}

impl PostFilter for DynamicResources {
    /// Frees one claim whose allocation has kept the pod off a node, so that it can be allocated anew.
    fn post_filter(&self, pod: &Pod, rejected: &Nodes) -> Result<Option<String>> {
        let Some(needs) = Needs::of(pod)?.ok().filter(|needs| !needs.is_empty()) else {
            return Ok(None);
        };
        // Devices that are being prepared for the pod are worth waiting for.
        let is_coming = |claim: &Claim| {
            claim.is_reserved_for(pod)
                && claim.first_unmet_condition().is_some()
                && !claim.cannot_bind(self.binding_timeout())
        };
        if needs.allocated().any(is_coming) {
            return Ok(None);
        }
        let is_in_the_way = |claim: &&Claim| {
            claim.status.allocation.is_some()
                && claim.other_users(pod).is_empty()
                && claim
                    .availability(rejected, self.binding_timeout())
                    .contains(&false)
        };
        if let Some(claim) = needs.claims.iter().find(is_in_the_way) {
            let cleared = json!({"allocation": null, "reservedFor": null, "devices": null});
            objects::patch_status(&claim.reference(), &json!({"status": cleared}));
            return Ok(Some("deallocation of ResourceClaim completed".into()));
        }
        if let Some(claim) = needs
            .extended
            .as_ref()
            .and_then(|extended| extended.claim.as_ref())
        {
            delete(claim);
            return Ok(Some("deletion of ResourceClaim completed".into()));
        }
        Ok((!needs.features.precise_messages).then(|| "still not schedulable".into()))
    }
}

fn delete(claim: &Claim) {
    let mut finalizers = claim.metadata.finalizers.clone();
    finalizers.retain(|finalizer| finalizer != FINALIZER);
    if finalizers != claim.metadata.finalizers {
        objects::patch(
            &claim.reference(),
            &json!({"metadata": {"finalizers": finalizers}}),
        );
    }
    // One that is being deleted goes with its last finalizer.
    if claim.metadata.deletion_timestamp.is_none() {
        objects::delete(&claim.reference());
    }
}
