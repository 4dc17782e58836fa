//! Holds back pods with resource claims. Placed without their devices, they could never start.

use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts};
use serde::de::IgnoredAny;

const REASON: &str =
    "pod has resourceClaims, and Berth does not support dynamic resource allocation";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DynamicResources {}

berth_sdk::export!(DynamicResources: BatchFilter);

impl Plugin for DynamicResources {
    const READS: &[&str] = &["pod:spec.resourceClaims"];
}

impl BatchFilter for DynamicResources {
    type State = std::convert::Infallible;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Self::State>> {
        let claims: Vec<IgnoredAny> = pod.get("spec.resourceClaims")?;
        Ok(if claims.is_empty() {
            PreFilter::Skip
        } else {
            PreFilter::Reject(Rejection::unresolvable(REASON))
        })
    }

    fn filter_batch(&self, never: &Self::State, _: &Pod, _: &Nodes) -> Result<Verdicts> {
        match *never {}
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::*;

    #[test]
    fn only_a_pod_with_claims_is_held_back() {
        let mut cluster = Cluster::new().node("a", json!({}));
        let pod = |claims| json!({"spec": {"resourceClaims": claims}});
        assert_eq!(
            cluster.filter(&DynamicResources {}, pod(json!([{"name": "gpu"}]))),
            [REASON]
        );
        assert_eq!(
            cluster.filter(&DynamicResources {}, pod(json!([]))),
            ["pass"]
        );
    }
}
