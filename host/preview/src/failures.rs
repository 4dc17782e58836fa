//! The plugins that failed during a simulation or an explanation.
//!
//! A Score that fails is skipped by default, so the placements alone would look healthy.

use std::collections::BTreeMap;

use berth_cluster::Name;
use berth_plugin::Failures;
use serde::{Serialize, Serializer};

/// It serialises as an object of counts by plugin.
#[derive(Default)]
pub struct PluginFailures(BTreeMap<Name, Failures>);

impl PluginFailures {
    pub fn new(taken: Vec<Failures>) -> Self {
        let mut by_plugin = BTreeMap::<Name, Failures>::new();
        // Several profiles may run one plugin.
        for failures in taken {
            by_plugin
                .entry(failures.first.plugin.clone())
                .and_modify(|earlier| earlier.count += failures.count)
                .or_insert(failures);
        }
        Self(by_plugin)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn total(&self) -> u64 {
        self.0.values().map(|failures| failures.count).sum()
    }

    pub fn counts(&self) -> BTreeMap<Name, u64> {
        let counts = self.0.iter().map(|(plugin, it)| (plugin.clone(), it.count));
        counts.collect()
    }

    /// One sentence for each plugin.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(plugin, Failures { count, first })| {
            let how_often = match count {
                1 => "once,".into(),
                _ => format!("{count} times, first"),
            };
            format!(
                "{plugin} failed {how_often} in {}: {}",
                first.point, first.cause
            )
        })
    }
}

impl Serialize for PluginFailures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.counts().serialize(serializer)
    }
}
