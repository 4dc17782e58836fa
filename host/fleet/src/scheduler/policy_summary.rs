//! What an attempt needs to know of the policy. The policy itself, with its plugins, stays on the
//! engine's thread.

use berth_cluster::Path;
use berth_pipeline::{Backoff, Policy, Sampling};
use berth_plugin::ExtensionPoint;

use crate::wire::compact::SampleOptions;

/// Tells the scheduler's plugins which cluster a node is in.
pub const CLUSTER_LABEL: &str = "berth.dev/cluster";

/// Made anew at each reload. An attempt keeps the one that it started with.
pub struct PolicySummary {
    /// What the plugins read of a node, and so what agents have to send.
    pub sample_options: SampleOptions,
    /// `nodesToSampleBp`.
    pub basis_points: u32,
    /// `commitCandidateNodes`.
    pub candidates: usize,
    pub backoff: Backoff,
    pub has_filter_or_score: bool,
    pub has_reserve: bool,
    pub reads_cluster_label: bool,
}

impl PolicySummary {
    pub fn of(policy: &Policy) -> Self {
        let profile = policy.profiles.first();
        let runs = |point| profile.is_some_and(|profile| !profile.lists[point].is_empty());
        let has_reserve = runs(ExtensionPoint::Reserve);

        let mut options = SampleOptions {
            defaulted: true,
            ..SampleOptions::default()
        };
        for spec in profile.iter().flat_map(|profile| &profile.plugins) {
            let declared = spec.plugin.declared();
            let parts = declared.node_parts().into_iter().map(String::from);
            options.parts.extend(parts);
            options.last_pod_added |= declared.last_pod_added || declared.everything;
        }
        // Reserve is about one node, so no two may be grouped.
        if has_reserve {
            options.parts.insert("metadata.name".into());
        }

        let label = format!("metadata.labels[{CLUSTER_LABEL}]");
        let covers_label = |part: &String| Path::new(part).covers(Path::new(&label));
        Self {
            basis_points: match profile.map(|profile| profile.sampling) {
                Some(Sampling::BasisPoints(basis_points)) => basis_points,
                _ => 10_000,
            },
            candidates: profile.map_or(1, |profile| profile.commit_candidates),
            backoff: policy.backoff,
            has_filter_or_score: runs(ExtensionPoint::Filter) || runs(ExtensionPoint::Score),
            has_reserve,
            reads_cluster_label: options.parts.iter().any(covers_label),
            sample_options: options,
        }
    }
}
