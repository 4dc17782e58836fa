//! Watches over the plugins that run, and rolls back a new version that keeps failing.

use std::collections::HashMap;
use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_config::Config;
use berth_monitor::{Health, Monitor, Trouble};
use berth_pipeline::Policy;
use berth_plugin::Plugin;

use crate::catalog::Files;
use crate::versions::Versions;

/// A version that was rolled back, for the event that reports it.
pub struct Rollback {
    /// The pod that the new version last failed on.
    pub pod: Arc<Pod>,
    pub message: String,
}

/// The health of each plugin that runs.
pub struct Supervision {
    monitor: Arc<Monitor>,
    plugins: HashMap<Name, Supervised>,
    rollbacks: Vec<Rollback>,
}

struct Supervised {
    digest: String,
    is_shadow: bool,
    health: Arc<Health>,
}

impl Supervision {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self {
            monitor,
            plugins: HashMap::new(),
            rollbacks: Vec::new(),
        }
    }

    /// Makes each plugin of a new policy report its calls.
    pub fn observe(&mut self, policy: &mut Policy) {
        let mut earlier = std::mem::take(&mut self.plugins);
        for profile in &mut policy.profiles {
            for id in 0..profile.plugins.len() {
                let is_shadow = profile.is_shadow(id);
                let plugin = &mut profile.plugins[id].plugin;
                let name = plugin.name().clone();
                let supervised = self.plugins.entry(name).or_insert_with_key(|name| {
                    Supervised::after(earlier.remove(name), plugin, is_shadow, &self.monitor)
                });
                plugin.set_observer(supervised.health.clone());
            }
        }
    }

    /// Whether [`review`](Self::review) has something to do.
    pub fn has_news(&self) -> bool {
        self.plugins.values().any(|it| it.health.has_news())
    }

    /// Notes which versions have passed their probation, and marks those that keep failing as bad,
    /// so that the reload replaces them.
    pub fn review(&mut self, versions: &mut Versions, files: &Files, config: &Config) {
        for (
            name,
            Supervised {
                digest,
                is_shadow,
                health,
            },
        ) in &self.plugins
        {
            if health.take_proof() {
                versions.note_proven(name, digest);
            }
            let Some(Trouble { pod, failure }) = health.take_trouble() else {
                continue;
            };
            // A shadow's failures harm nobody, and a stock module has no earlier version.
            if *is_shadow || !files.contains_key(&**name) {
                continue;
            }
            let cause = format!("it kept failing in {}: {}", failure.point, failure.cause);
            if versions.mark_bad(name, digest, config, cause.clone()) {
                self.monitor.count_rollback(name);
                let message = format!(
                    "Rolled plugin {name} back from {digest} to its last good version: {cause}"
                );
                self.rollbacks.push(Rollback { pod, message });
            }
        }
    }

    pub fn take_rollbacks(&mut self) -> Vec<Rollback> {
        std::mem::take(&mut self.rollbacks)
    }
}

impl Supervised {
    /// A new module starts a new probation, and so does a shadow that is now enforced.
    fn after(
        earlier: Option<Self>,
        plugin: &Plugin,
        is_shadow: bool,
        monitor: &Arc<Monitor>,
    ) -> Self {
        let digest = plugin.module().digest();
        match earlier {
            Some(same) if same.digest == digest && same.is_shadow == is_shadow => same,
            _ => Self {
                digest: digest.into(),
                is_shadow,
                health: Arc::new(Health::new(plugin.name().clone(), monitor.clone())),
            },
        }
    }
}
