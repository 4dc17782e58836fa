//! The policy in force, and the change from one policy to the next.

use std::collections::BTreeSet;

use berth_cluster::{Kind, KubernetesVersion, Name, Pod};
use berth_plugin::{ExtensionPoint, Plugin};

use crate::cache::Listed;
use crate::framework::Framework;
use crate::kinds::KindsRead;
use crate::policy::{Backoff, DataSource, GangSettings, PluginId, Policy};

/// A profile's position in the policy in force. A reload voids it.
pub(crate) type ProfileId = usize;

/// The running plugins of every profile.
pub struct Profiles {
    pub(crate) frameworks: Vec<Framework>,
    pub(crate) backoff: Backoff,
    pub(crate) gangs: Option<GangSettings>,
    /// The QueueSort plugin. All profiles share the queue, so the first that has one decides.
    pub(crate) sorter: Option<(ProfileId, PluginId)>,
    data_sources: Vec<DataSource>,
    /// The version that the policy decides as, whatever the API server's.
    pinned_version: Option<KubernetesVersion>,
    server_version: KubernetesVersion,
    kinds: KindsRead,
    /// The kinds that any plugin reads in the version in force.
    watched: BTreeSet<Kind>,
    /// Those of `watched` that enforced plugins read.
    required: BTreeSet<Kind>,
    /// A policy that takes over once the kinds that it requires are listed.
    next: Option<Policy>,
    result_cache: bool,
    /// Those of the policies that have been replaced.
    earlier_cache_hits: u64,
}

impl Profiles {
    pub(crate) fn new(policy: Policy, result_cache: bool) -> Self {
        let start = |profile| Framework::new(profile, result_cache);
        let mut profiles = policy.profiles.iter().enumerate();
        let sorter = profiles
            .find_map(|(id, it)| Some((id, it.lists.at(ExtensionPoint::QueueSort).next()?)));
        let kinds = policy.kinds();
        let version = policy.kubernetes.unwrap_or_default();
        Self {
            pinned_version: policy.kubernetes,
            server_version: KubernetesVersion::default(),
            watched: kinds.watched(version),
            required: kinds.required(version),
            kinds,
            sorter,
            backoff: policy.backoff,
            gangs: policy.gangs,
            data_sources: policy.data_sources,
            frameworks: policy.profiles.into_iter().map(start).collect(),
            next: None,
            result_cache,
            earlier_cache_hits: 0,
        }
    }

    /// The version of Kubernetes to decide as.
    pub fn version(&self) -> KubernetesVersion {
        self.pinned_version.unwrap_or(self.server_version)
    }

    pub(crate) fn set_server_version(&mut self, version: KubernetesVersion) {
        self.server_version = version;
        self.watched = self.kinds.watched(self.version());
        self.required = self.kinds.required(self.version());
    }

    /// The plugins in force, each with whether it is a shadow.
    pub fn plugins(&self) -> impl Iterator<Item = (&Plugin, bool)> {
        self.frameworks.iter().flat_map(Framework::plugins)
    }

    pub fn scheduler_names(&self) -> Vec<Name> {
        self.frameworks
            .iter()
            .map(|it| it.scheduler_name.clone())
            .collect()
    }

    /// How many node results the result caches have supplied.
    pub fn cache_hits(&self) -> u64 {
        let in_force: u64 = self.frameworks.iter().map(Framework::cache_hits).sum();
        self.earlier_cache_hits + in_force
    }

    /// The profile with the pod's `schedulerName`.
    pub(crate) fn find(&self, pod: &Pod) -> Option<ProfileId> {
        self.frameworks
            .iter()
            .position(|it| it.scheduler_name == pod.scheduler_name)
    }

    /// The kinds that the policy in force or the next one reads.
    pub(crate) fn watched_kinds(&self) -> BTreeSet<Kind> {
        let upcoming = self
            .next
            .iter()
            .flat_map(|next| next.watched_kinds(self.server_version));
        self.watched.iter().cloned().chain(upcoming).collect()
    }

    /// The next policy's source of this kind, or else that of the policy in force.
    pub(crate) fn data_source(&self, kind: &Kind) -> Option<&DataSource> {
        let upcoming = self.next.as_ref().and_then(|next| next.data_source(kind));
        upcoming.or_else(|| self.data_sources.iter().find(|source| source.kind == *kind))
    }

    /// The kind of this name, if the policy in force reads it.
    pub(crate) fn watched_kind(&self, name: &str) -> Option<&Kind> {
        self.watched.get(name)
    }

    pub(crate) fn can_decide(&self, listed: &Listed) -> bool {
        let mut unlisted = self.required.difference(&listed.kinds);
        unlisted.all(|kind| listed.excused.contains(kind))
    }

    /// Sets the policy that `switch_if_ready` will switch to.
    pub(crate) fn offer(&mut self, policy: Policy) {
        self.next = Some(policy);
    }

    /// Switches to the next policy if it can decide, and returns whether it did.
    pub(crate) fn switch_if_ready(&mut self, listed: &Listed) -> bool {
        // A policy that never became ready may be waiting for a kind that the next one does without.
        let is_stuck = !self.can_decide(listed);
        // A reload that needs a further forbidden kind would stop pods that are being scheduled now.
        // But with several profiles, holding it back would freeze the other teams' policies too.
        let is_shared = self.frameworks.len() > 1;
        let is_met = |kind: &Kind| {
            listed.kinds.contains(kind)
                || self.required.contains(kind)
                || (is_shared && listed.excused.contains(kind))
        };
        let ready = self.next.take_if(|next| {
            let version = next.kubernetes.unwrap_or(self.server_version);
            is_stuck || next.kinds().required(version).iter().all(is_met)
        });
        let has_switched = ready.is_some();
        if let Some(policy) = ready {
            self.switch_to(policy);
        }
        for framework in &mut self.frameworks {
            framework.ready_shadows(&listed.kinds);
        }
        has_switched
    }

    pub(crate) fn switch_to(&mut self, policy: Policy) {
        let cache_hits = self.cache_hits();
        let server_version = self.server_version;
        *self = Self::new(policy, self.result_cache);
        self.set_server_version(server_version);
        self.earlier_cache_hits = cache_hits;
        tracing::info!("the new policy is in force");
    }
}
