//! A profile at work: its plugins, each with its cached results.

use berth_cluster::{Name, Path, Pod, Time};
use berth_plugin::{Failure, Plugin};

use crate::cycle::{Scene, Trial};
use crate::memo::Memo;
use crate::{OnFailure, Options, PluginSpec, Profile};

pub(crate) struct Pipeline {
    /// Its plugins have moved to `slots`, and its shadows to `trials`.
    pub profile: Profile,
    pub slots: Vec<Slot>,
    pub trials: Vec<Trial>,
    /// Where the next sample of nodes starts.
    pub next_sample: usize,
}

pub(crate) struct Slot {
    pub plugin: Plugin,
    pub memo: Memo,
    pub cacheable: bool,
    pub is_standard: bool,
    on_failure: Option<OnFailure>,
    /// The cycle whose pod `memo` is set to.
    cycle: u64,
    key: Vec<u8>,
    failure_logged_at: Option<Time>,
}

impl Pipeline {
    pub fn new(mut profile: Profile, options: Options) -> Self {
        let slot = |PluginSpec {
                        plugin,
                        on_failure,
                        is_standard,
                    }| Slot {
            is_standard,
            cacheable: options.result_cache && !plugin.declared().everything,
            plugin,
            on_failure,
            memo: Memo::default(),
            cycle: 0,
            key: Vec::new(),
            failure_logged_at: None,
        };
        let slots = profile.plugins.drain(..).map(slot).collect();
        let trials = profile
            .shadows
            .drain(..)
            .map(|shadow| Trial::new(shadow, options.simulation))
            .collect();
        Self {
            profile,
            slots,
            trials,
            next_sample: 0,
        }
    }

    pub fn name_of(&self, slot: usize) -> &Name {
        self.slots[slot].plugin.name()
    }
}

impl Slot {
    /// Sets `memo` to the pod's class.
    pub fn enter(&mut self, scene: &Scene) {
        if !self.cacheable || self.cycle == scene.serial {
            return;
        }
        self.cycle = scene.serial;
        self.key.clear();
        for path in &self.plugin.declared().pod {
            self.key.extend_from_slice(
                scene
                    .pod
                    .raw_field(Path::new(path))
                    .unwrap_or_default()
                    .as_bytes(),
            );
            // JSON has no raw zero byte, so keys of different fields cannot run together.
            self.key.push(0);
        }
        self.memo
            .select(&self.key, scene.cluster.node_count(), !scene.is_recheck);
    }

    /// Applies `onFailure`. A failure that is skipped gives None.
    pub fn settle<T>(
        &mut self,
        result: Result<T, Failure>,
        default: OnFailure,
        pod: &Pod,
        now: Time,
    ) -> Result<Option<T>, Failure> {
        let Err(failure) = result else {
            return result.map(Some);
        };
        let on_failure = self.on_failure.unwrap_or(default);
        if self
            .failure_logged_at
            .is_none_or(|logged| logged.as_secs() != now.as_secs())
        {
            self.failure_logged_at = Some(now);
            let (plugin, cause) = (&*failure.plugin, &failure.cause);
            tracing::warn!(plugin, %pod, cause, ?on_failure, "a plugin failed in {}", failure.point);
        }
        if on_failure == OnFailure::Skip {
            Ok(None)
        } else {
            Err(failure)
        }
    }
}
