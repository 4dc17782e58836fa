//! Watches over the plugins that run, and rolls back a new version that keeps failing.

use std::collections::HashMap;
use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_monitor::{Health, Monitor, Trouble};
use berth_pipeline::Policy;

use crate::Loader;

/// For the event that reports it.
pub struct Rollback {
    /// The pod that the new version last failed on.
    pub pod: Arc<Pod>,
    pub message: String,
}

pub struct Supervision {
    pub monitor: Arc<Monitor>,
    /// By name, with the digest and whether it is a shadow. A promotion starts a new probation.
    health: HashMap<Name, (String, bool, Arc<Health>)>,
    pub rollbacks: Vec<Rollback>,
}

impl Supervision {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self {
            monitor,
            health: HashMap::new(),
            rollbacks: Vec::new(),
        }
    }

    pub fn observe(&mut self, policy: &mut Policy) {
        let mut earlier = std::mem::take(&mut self.health);
        for profile in &mut policy.profiles {
            for id in 0..profile.plugins.len() {
                let is_shadow = profile.is_shadow(id);
                let plugin = &mut profile.plugins[id].plugin;
                let digest = plugin.module().digest();
                let (.., health) =
                    self.health
                        .entry(plugin.name().clone())
                        .or_insert_with_key(|name| {
                            let same = earlier
                                .remove(name)
                                .filter(|known| known.0 == digest && known.1 == is_shadow);
                            let new = || Arc::new(Health::new(name.clone(), self.monitor.clone()));
                            same.unwrap_or_else(|| (digest.into(), is_shadow, new()))
                        });
                plugin.set_observer(health.clone());
            }
        }
    }

    pub fn has_news(&self) -> bool {
        self.health.values().any(|(.., health)| health.has_news())
    }
}

impl Loader {
    /// Strikes out the versions that keep failing, so that the reload replaces them.
    pub(crate) fn mark_failing_as_bad(&mut self) {
        let Some(Supervision {
            monitor,
            health,
            rollbacks,
        }) = &mut self.supervision
        else {
            return;
        };
        for (name, (digest, is_shadow, health)) in health {
            if health.take_proof() {
                self.versions.note_proven(name, digest);
            }
            let Some(Trouble { pod, failure }) = health.take_trouble() else {
                continue;
            };
            // A shadow's failures harm nobody, and are what it is there to show.
            let is_replaceable = !*is_shadow && self.files.contains_key(&**name);
            let cause = format!("it kept failing in {}: {}", failure.point, failure.cause);
            if is_replaceable
                && self
                    .versions
                    .mark_bad(name, digest, &self.wanted, cause.clone())
            {
                monitor.count_rollback(name);
                let message = format!(
                    "Rolled plugin {name} back from {digest} to its last good version: {cause}"
                );
                rollbacks.push(Rollback { pod, message });
            }
        }
    }

    pub fn take_rollbacks(&mut self) -> Vec<Rollback> {
        self.supervision
            .as_mut()
            .map(|it| std::mem::take(&mut it.rollbacks))
            .unwrap_or_default()
    }
}
