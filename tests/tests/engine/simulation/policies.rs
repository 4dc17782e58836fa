use std::sync::{Arc, Mutex};
use std::time::Duration;

use berth_cluster::{Kind, Name, Pod};
use berth_pipeline::{
    Backoff, CandidateSearch, Enabled, PluginLists, PluginSpec, Policy, Profile, Sampling,
};
use berth_plugin::{
    Access, ExtensionPoint, Failure, Module, Observer, OnFailure, Plugin, Settings,
};
use berth_tests::guests::probe;
use serde_json::{Value, json};

use crate::rig::Files;

/// The node that Reserve may refuse.
pub const REFUSED: &str = "n0";

pub struct Policies {
    fit: Module,
    taints: Module,
    probe: Module,
}

#[derive(Clone, Copy)]
pub struct Traits {
    /// It traps on pods with the label `poison`, and this says what becomes of them.
    pub traps: Option<OnFailure>,
    pub refuses: bool,
    pub writes: bool,
}

/// The Reserve and Unreserve calls of a plugin that accepts every node.
#[derive(Default)]
pub struct Calls(pub Mutex<Vec<(ExtensionPoint, Name)>>);

impl Observer for Calls {
    fn called(
        &self,
        point: ExtensionPoint,
        pod: &Arc<Pod>,
        _: Duration,
        failure: Option<&Failure>,
    ) {
        assert!(failure.is_none(), "{failure:?}");
        if point != ExtensionPoint::PreFilter {
            self.0.lock().unwrap().push((point, pod.uid.clone()));
        }
    }

    fn spared(&self, _: usize) {}
}

impl Policies {
    pub fn new() -> Self {
        let mut files = Files::new(
            "plugins: {filter: [{name: NodeResourcesFit}, {name: Probe}, {name: TaintToleration}]}",
            &[("Probe", probe())],
        );
        let plugins = files.loader.policy().unwrap().profiles.remove(0).plugins;
        Self {
            fit: plugins[0].plugin.module().clone(),
            probe: plugins[1].plugin.module().clone(),
            taints: plugins[2].plugin.module().clone(),
        }
    }

    pub fn policy(&self, traits: Traits, calls: &Arc<Calls>) -> Policy {
        let member = |name: &str, module: &Module, config: Value, on_failure| {
            let access = Access {
                write: vec![Kind::parse("v1/ConfigMap").unwrap()],
                ..Access::default()
            };
            let settings = Settings {
                config: Some(config.to_string()),
                access,
                ..Settings::default()
            };
            PluginSpec {
                plugin: Plugin::new(name.into(), module.clone(), settings).unwrap(),
                on_failure,
                is_standard: false,
            }
        };
        // A policy that does not write stops watching the ledger.
        let reads = if traits.writes {
            "objects:v1/ConfigMap"
        } else {
            "pod:metadata.name"
        };
        let ledger = json!({"reads": [reads], "usesLedger": traits.writes});
        let refuses: Vec<_> = traits.refuses.then_some(REFUSED).into_iter().collect();
        let rogue = json!({"reads": ["pod:metadata.labels"], "panicsOn": traits.traps.map(|_| "poison"), "refuses": refuses});
        let mut plugins = vec![
            member("Fit", &self.fit, json!({}), None),
            member("Ledger", &self.probe, ledger, None),
            member("Rogue", &self.probe, rogue, traits.traps),
            member("Taints", &self.taints, json!({}), None),
        ];
        plugins[1].plugin.set_observer(calls.clone());
        let enabled = |plugin| Enabled { plugin, weight: 1 };
        let mut lists = PluginLists::of_filters([3, 0, 2]);
        lists[ExtensionPoint::Score] = vec![enabled(0)];
        lists[ExtensionPoint::Reserve] = vec![enabled(1), enabled(2)];
        let profile = Profile {
            check_conflicts: Vec::new(),
            scheduler_name: "berth".into(),
            plugins,
            lists,
            commit_candidates: 2,
            sampling: Sampling::All,
            preemption: Some(CandidateSearch {
                percent: 10,
                nodes: 100,
            }),
            shadows: Vec::new(),
        };
        Policy {
            profiles: vec![profile],
            backoff: Backoff::default(),
            data_sources: Vec::new(),
            kubernetes: None,
            gangs: None,
        }
    }
}
