//! A method for each extension point, which calls it as Berth does. None of them places a pod.

use berth_cluster::OtherPod;
use serde_json::Value;

use super::exports::Exports;
use super::{Cluster, Stage};
use crate::{
    BatchFilter, BatchScore, Candidate, Nodes, Pod, PostBind, PostFilter, PreEnqueue, PreFilter,
    QueueSort, Reserve, Reserved, Unreserve, Verdict, Victims,
};

impl Cluster {
    #[track_caller]
    pub fn queue_sort<T: QueueSort>(&mut self, plugin: &T, pod: Value) -> Vec<f64> {
        self.run(plugin, pod, Stage::default(), |_| {
            plugin.queue_sort(&Pod::new())
        })
    }

    /// `"pass"`, or why the pod is held back.
    #[track_caller]
    pub fn pre_enqueue<T: PreEnqueue>(&mut self, plugin: &T, pod: Value) -> String {
        match self.run(plugin, pod, Stage::default(), |_| {
            plugin.pre_enqueue(&Pod::new())
        }) {
            Verdict::Pass => describe(None),
            Verdict::Reject(rejection) => describe(Some(&rejection)),
        }
    }

    /// For each node in the order added: `"pass"`, or its reasons joined with commas.
    #[track_caller]
    pub fn filter<T: BatchFilter>(&mut self, plugin: &T, pod: Value) -> Vec<String> {
        let names: Vec<_> = self
            .cache
            .nodes()
            .map(|node| node.name.to_string())
            .collect();
        self.run(plugin, pod, self.every_node(), |nodes| {
            let (named, state) = match plugin.pre_filter(&Pod::new())? {
                PreFilter::Proceed(state) => (names.clone(), state),
                PreFilter::Only(named, state) => (named, state),
                PreFilter::Skip => return Ok(vec![describe(None); nodes.len()]),
                PreFilter::Reject(rejection) => {
                    return Ok(vec![describe(Some(&rejection)); nodes.len()]);
                }
            };
            let verdicts = plugin.filter_batch(&state, &Pod::new(), nodes)?;
            let each = verdicts.iter().zip(&names);
            Ok(each
                .map(|(it, name)| {
                    if named.contains(name) {
                        describe(it)
                    } else {
                        "not named".into()
                    }
                })
                .collect())
        })
    }

    /// The score of each node in the order added, as Berth gets it: after PreFilter, and normalised
    /// if the plugin exports that. It is empty if the plugin skips the pod.
    #[track_caller]
    pub fn scores<T: BatchScore + Exports<M>, M>(&mut self, plugin: &T, pod: Value) -> Vec<f64> {
        self.restore_cycle_state(plugin, &pod);
        let mut scores = self.score(plugin, pod);
        if !scores.is_empty() {
            plugin.normalize_if_exported(&mut scores);
        }
        let is_normal = |score| (0.0..=100.0).contains(score);
        assert!(
            scores.iter().all(is_normal),
            "a score must be from 0 to 100"
        );
        scores
    }

    /// As [`scores`](Self::scores), with only PreScore and Score, so that the scores are raw.
    #[track_caller]
    pub fn score<T: BatchScore>(&mut self, plugin: &T, pod: Value) -> Vec<f64> {
        self.run(plugin, pod, self.every_node(), |nodes| {
            match plugin.pre_score(&Pod::new())? {
                Some(state) => plugin.score_batch(&state, &Pod::new(), nodes),
                None => Ok(Vec::new()),
            }
        })
    }

    /// An answer for each of the node's pods, in the order added.
    #[track_caller]
    pub fn victims<T: Victims + Exports<M>, M>(
        &mut self,
        plugin: &T,
        pod: Value,
        node: &str,
    ) -> Vec<Candidate> {
        self.restore_cycle_state(plugin, &pod);
        let node = self.id_of(node);
        let order = self.cache.eviction_order(node);
        let others = order
            .iter()
            .map(|pod| OtherPod {
                pod: pod.clone(),
                nominated_to: None,
            })
            .collect();
        let pods: Vec<_> = (0..order.len() as u32).map(Pod::other).collect();
        let stage = Stage {
            batch: vec![node],
            others,
            may_write: false,
        };
        let answers = self.run(plugin, pod, stage, |nodes| {
            plugin.victims(&Pod::new(), nodes.node(0), &pods)
        });
        assert_eq!(answers.len(), order.len(), "it must answer for each pod");
        let positions = self
            .cache
            .pods_on(node)
            .iter()
            .filter_map(|pod| order.iter().position(|it| it.uid == pod.uid));
        positions.map(|position| answers[position]).collect()
    }

    /// `rejected` names the nodes that the plugin's own Filter has ruled out.
    #[track_caller]
    pub fn post_filter<T: PostFilter + Exports<M>, M>(
        &mut self,
        plugin: &T,
        pod: Value,
        rejected: &[&str],
    ) -> Option<String> {
        self.restore_cycle_state(plugin, &pod);
        let stage = self.writing_on(rejected);
        self.run(plugin, pod, stage, |nodes| {
            plugin.post_filter(&Pod::new(), nodes)
        })
    }

    /// For a Reserve that relies on PreFilter, call [`filter`](Self::filter) first.
    #[track_caller]
    pub fn reserve<T: Reserve>(&mut self, plugin: &T, pod: Value, node: &str) -> Reserved {
        let stage = self.writing_on(&[node]);
        self.run(plugin, pod, stage, |nodes| {
            plugin.reserve(&Pod::new(), nodes.node(0))
        })
    }

    #[track_caller]
    pub fn unreserve<T: Unreserve>(&mut self, plugin: &T, pod: Value, node: &str) {
        self.run(plugin, pod, self.writing_on(&[]), |_| {
            plugin.unreserve(&Pod::new(), node);
            Ok(())
        });
    }

    #[track_caller]
    pub fn post_bind<T: PostBind>(&mut self, plugin: &T, pod: Value, node: &str) {
        self.run(plugin, pod, self.writing_on(&[]), |_| {
            plugin.post_bind(&Pod::new(), node)
        });
    }

    #[track_caller]
    fn restore_cycle_state<T: crate::Plugin + Exports<M>, M>(&mut self, plugin: &T, pod: &Value) {
        self.run(plugin, pod.clone(), Stage::default(), |_: &Nodes| {
            plugin.restore_cycle_state()
        });
    }

    fn every_node(&self) -> Stage {
        Stage {
            batch: (0..self.cache.node_count() as u32).collect(),
            ..Stage::default()
        }
    }

    #[track_caller]
    fn writing_on(&self, nodes: &[&str]) -> Stage {
        let mut batch: Vec<_> = nodes.iter().map(|name| self.id_of(name)).collect();
        batch.sort_unstable();
        Stage {
            batch,
            others: Vec::new(),
            may_write: true,
        }
    }
}

fn describe(rejection: Option<&crate::Rejection>) -> String {
    rejection.map_or("pass".into(), |it| {
        it.reasons().collect::<Vec<_>>().join(", ")
    })
}
