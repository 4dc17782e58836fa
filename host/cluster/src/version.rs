//! The versions of Kubernetes that Berth can decide as, and the one table of what differs between them.
//!
//! Nothing else compares versions. The host asks [`KubernetesVersion::has`], and plugins ask
//! `host.feature` with a feature's name.

use std::fmt;
use std::str::FromStr;

/// A minor version of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubernetesVersion(u16);

/// Turns the table into [`Feature`].
macro_rules! features {
    ($($(#[$doc:meta])* $feature:ident since $minor:literal,)*) => {
        /// A rule that kube-scheduler follows from some version on, with its default feature gates.
        ///
        /// Where a feature gate turns it on, it has that gate's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $($(#[$doc])* $feature,)*
        }

        impl Feature {
            pub const ALL: &[Self] = &[$(Self::$feature),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$feature => stringify!($feature),)*
                }
            }

            /// The first version that has it.
            pub fn since(self) -> KubernetesVersion {
                match self {
                    $(Self::$feature => KubernetesVersion($minor),)*
                }
            }
        }
    };
}

features! {
    /// Tolerations with `Gt` and `Lt`. The gate is off by default, but no pod has them unless it is on.
    TaintTolerationComparisonOperators since 35,
    /// Pods that name a Workload, as in 1.35 alone. This gate too decides whether any pod can.
    GenericWorkload since 35,
    /// A pod that waits before its binding shows its node in `status.nominatedNodeName`.
    NominatedNodeNameForExpectation since 35,
    /// DynamicResources prefers the nodes that have a request's earlier alternatives.
    DRAPrioritizedListScore since 35,
    /// A pool of devices is judged by all of its slices, and passed over if it is incomplete or invalid.
    DRAWholePools since 35,
    /// The error for a claim of over 32 devices names the request.
    DRAClaimLimitByRequest since 35,

    NodeDeclaredFeatures since 36,
    /// BalancedAllocation scores the change that the pod makes, and not the result.
    BalancedAllocationByChange since 36,
    /// ImageLocality counts the images of volumes.
    ImageVolumeLocality since 36,
    /// A pod holds the largest of its own old and new sizes.
    InPlacePodLevelResourcesVerticalScaling since 36,
    DRAPartitionableDevices since 36,
    DRADeviceTaints since 36,
    DRAConsumableCapacity since 36,
    DRAExtendedResource since 36,
    DRADeviceBindingConditions since 36,

    /// Nodes must declare that they can honour `bindMountOptions`.
    VolumeBindMountOptions since 37,
    /// A CSI driver can ask that pods stay off the nodes which lack it.
    VolumeLimitScaling since 37,
    StorageCapacityScoring since 37,
    /// During a resize, a pod holds the largest of its totals, and not of each container's sizes.
    ResizeByTotals since 37,
    NodeNameFirst since 37,
    /// A pod's message names the node and the number of victims that preemption has found.
    PreemptionPlacementMessage since 37,
    DRADeviceTaintRules since 37,
    /// A selector's error names the device, and PostFilter is silent unless it frees a claim.
    DRAPreciseMessages since 37,
    /// Configuration that applies to every request of a claim names none of them.
    DRAConfigForAllRequests since 37,
}

/// Why some text is not a version that Berth can decide as.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum VersionError {
    #[error("{0:?} is not a version of Kubernetes; write it like \"1.37\"")]
    Malformed(String),
    #[error("{0} is older than {oldest}, the oldest that Berth can decide as", oldest = KubernetesVersion::OLDEST)]
    TooOld(KubernetesVersion),
}

impl KubernetesVersion {
    pub const OLDEST: Self = Self(34);
    /// Any later version gets this one's rules.
    pub const NEWEST: Self = Self(37);

    pub fn has(self, feature: Feature) -> bool {
        self >= feature.since()
    }

    /// False for a name that is not in the table, which a plugin for a later Berth may ask about.
    pub fn has_named(self, name: &str) -> bool {
        let mut features = Feature::ALL.iter();
        features.any(|feature| feature.name() == name && self.has(*feature))
    }

    /// Whether kube-scheduler of this version reads the objects of a kind that a later one does.
    pub fn reads_kind(self, kind: &str) -> bool {
        kind != crate::Kind::DEVICE_TAINT_RULE || self.has(Feature::DRADeviceTaintRules)
    }
}

impl Default for KubernetesVersion {
    fn default() -> Self {
        Self::OLDEST
    }
}

impl FromStr for KubernetesVersion {
    type Err = VersionError;

    /// Takes `1.37`, and what servers report, such as `1.37+` or `v1.37.3-eks-1`.
    fn from_str(text: &str) -> Result<Self, VersionError> {
        let minor = || {
            let rest = text.trim().trim_start_matches('v').strip_prefix("1.")?;
            rest.split(['.', '+', '-']).next()?.parse().ok()
        };
        match minor().map(Self) {
            None => Err(VersionError::Malformed(text.into())),
            Some(version) if version < Self::OLDEST => Err(VersionError::TooOld(version)),
            Some(version) => Ok(version),
        }
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "1.{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_people_and_servers_write_them() {
        for text in ["1.36", "v1.36", "1.36+", "1.36.2", "v1.36.2-eks-1"] {
            assert_eq!(text.parse(), Ok(KubernetesVersion(36)), "{text}");
        }
        for text in ["", "36", "2.36", "1.", "1.x", "1.36x", "latest"] {
            let error = VersionError::Malformed(text.into());
            assert_eq!(text.parse::<KubernetesVersion>(), Err(error));
        }
        let too_old = "1.33".parse::<KubernetesVersion>().unwrap_err();
        assert_eq!(
            too_old.to_string(),
            "1.33 is older than 1.34, the oldest that Berth can decide as"
        );
    }

    #[test]
    fn the_oldest_version_has_no_feature_and_the_newest_has_all() {
        for feature in Feature::ALL {
            assert!(!KubernetesVersion::OLDEST.has_named(feature.name()));
            assert!(KubernetesVersion::NEWEST.has_named(feature.name()));
        }
        assert!(!KubernetesVersion(99).has_named("Unheard"));
    }

    #[test]
    fn the_manual_lists_every_feature_with_its_version() {
        let manual = include_str!("../../../docs/versions.md");
        for feature in Feature::ALL {
            let row = format!("| {} | `{}` |", feature.since(), feature.name());
            assert!(manual.contains(&row), "{row}");
        }
    }
}
