//! What the scheduler and the agent have in common: the cache, the profiles and the outgoing commands.

use std::collections::BTreeSet;

use berth_cluster::{Cluster, Kind, Name, Object, Unavailable};

use crate::cache::Cache;
use crate::cycle::Cycles;
use crate::messages::{Change, Command};
use crate::policy::{DataSource, Options, Policy};
use crate::profiles::Profiles;
use crate::writes::Writes;

/// The state of an [`Engine`](crate::Engine) that has nothing to do with pending pods.
pub struct Core {
    pub(crate) cache: Cache,
    pub(crate) profiles: Profiles,
    pub(crate) cycles: Cycles,
    pub(crate) writes: Writes,
    /// What the driver has yet to collect.
    pub(crate) commands: Vec<Command>,
}

/// What an event about watched objects brought about.
#[derive(Default)]
pub(crate) struct ObjectsChanged {
    pub has_changed: bool,
    /// The namespace and the name, if it was about one object.
    pub object: Option<(Name, Name)>,
    /// The next policy may have been waiting for this, or classes may stand for other resources now.
    pub may_change_rules: bool,
}

impl Core {
    pub(crate) fn new(policy: Policy, options: Options) -> Self {
        let mut cache = Cache::default();
        cache
            .cluster
            .set_version(policy.kubernetes.unwrap_or_default());
        Self {
            cache,
            profiles: Profiles::new(policy, options.result_cache),
            cycles: Cycles::new(options.seed),
            writes: Writes::default(),
            commands: Vec::new(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cache.cluster
    }

    pub fn profiles(&self) -> &Profiles {
        &self.profiles
    }

    /// What the driver must watch, beside nodes and pods. It changes with the policy.
    pub fn watched_kinds(&self) -> BTreeSet<Kind> {
        self.profiles.watched_kinds()
    }

    /// What the driver must poll for a kind, in place of watching it.
    pub fn data_source(&self, kind: &Kind) -> Option<&DataSource> {
        self.profiles.data_source(kind)
    }

    pub(crate) fn take_commands(&mut self) -> Vec<Command> {
        self.writes.send(&mut self.commands);
        std::mem::take(&mut self.commands)
    }

    /// Whether every first list has arrived. Nothing is decided before that.
    pub fn is_ready(&self) -> bool {
        let listed = &self.cache.listed;
        listed.nodes && listed.pods && self.profiles.can_decide(listed)
    }

    pub(crate) fn change_objects(&mut self, kind: &Kind, change: Change<Object>) -> ObjectsChanged {
        let is_first_list = !self.cache.listed.kinds.contains(kind);
        // A watch that was just stopped may still have events in flight.
        if is_first_list
            && !(matches!(change, Change::Listed(_)) && self.watched_kinds().contains(kind))
        {
            return ObjectsChanged::default();
        }
        let object = match &change {
            Change::Applied(it) | Change::Deleted(it) => {
                Some((it.namespace.clone(), it.name.clone()))
            }
            Change::Listed(_) => None,
        };
        let has_changed = self.cache.change_objects(kind, change);
        if has_changed && kind.is_about_devices() {
            for framework in &mut self.profiles.frameworks {
                framework.warm_up();
            }
        }
        ObjectsChanged {
            has_changed,
            object,
            may_change_rules: is_first_list || kind.as_str() == Kind::DEVICE_CLASS,
        }
    }

    pub(crate) fn mark_unavailable(&mut self, kind: &Kind, why: Unavailable) -> ObjectsChanged {
        if !self.watched_kinds().contains(kind) {
            return ObjectsChanged::default();
        }
        ObjectsChanged {
            may_change_rules: true,
            object: None,
            has_changed: self.cache.mark_unavailable(kind, why),
        }
    }

    /// Switches to the next policy if it can decide, and drops the objects that no policy reads.
    ///
    /// Returns whether the rules have changed: the policy in force, the version that it decides as,
    /// or the resources that device classes stand for.
    pub(crate) fn follow_policy(&mut self) -> bool {
        let has_switched = self.profiles.switch_if_ready(&self.cache.listed);
        self.cache.keep_kinds(&self.profiles.watched_kinds());

        let version = self.profiles.version();
        let is_new_version = version != self.cluster().version();
        if is_new_version {
            self.cache.cluster.set_version(version);
            for framework in &mut self.profiles.frameworks {
                framework.forget_results();
            }
        }
        self.cache.cluster.review_device_classes() || has_switched || is_new_version
    }
}
