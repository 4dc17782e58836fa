//! The kinds of objects that a policy reads.

use std::collections::BTreeSet;

use berth_cluster::{Kind, KubernetesVersion};

/// Each kind, once for every reader.
#[derive(Default)]
pub(crate) struct KindsRead(Vec<(Kind, Need)>);

/// Who reads a kind.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    /// False for a shadow, for whose objects nothing waits.
    pub is_enforced: bool,
    /// kube-scheduler has the plugin too, so it reads only what that version's does.
    pub is_standard: bool,
}

impl Need {
    pub const ENGINE: Self = Self {
        is_enforced: true,
        is_standard: true,
    };
}

impl KindsRead {
    pub fn add(&mut self, kind: Kind, need: Need) {
        self.0.push((kind, need));
    }

    pub fn watched(&self, version: KubernetesVersion) -> BTreeSet<Kind> {
        self.read_in(version)
            .map(|(kind, _)| kind.clone())
            .collect()
    }

    /// Those that must be listed before the policy can decide.
    pub fn required(&self, version: KubernetesVersion) -> BTreeSet<Kind> {
        let required = self.read_in(version).filter(|(_, need)| need.is_enforced);
        required.map(|(kind, _)| kind.clone()).collect()
    }

    fn read_in(&self, version: KubernetesVersion) -> impl Iterator<Item = &(Kind, Need)> {
        let all = self.0.iter();
        all.filter(move |(kind, need)| !need.is_standard || version.reads_kind(kind.as_str()))
    }
}
