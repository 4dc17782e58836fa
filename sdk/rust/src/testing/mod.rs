//! Unit tests with plain `cargo test`.
//!
//! The plugin runs natively on the scheduler's own cache. Bad input, a failure or an undeclared read
//! panics, and so fails the test.

pub(crate) mod imports;

pub use serde_json::json;

use std::sync::Arc;

use berth_cluster::{Declarations, Kind, Node, Object};
use serde_json::Value;

use self::imports::{SCENE, Scene};
use crate::{BatchFilter, BatchScore, Nodes, Plugin, Pod, PreFilter, Reserve, Reserved, plugin};

/// Builds a plugin from its `config`, as Berth does.
pub fn configure<T: Plugin>(config: Value) -> crate::Result<T> {
    plugin::configure(&config.to_string())
}

/// A cluster to try a plugin on. Objects are written as in manifests, less their names.
#[derive(Default)]
pub struct Cluster {
    cache: berth_cluster::Cluster,
    pods: usize,
    now: i64,
}

impl Cluster {
    pub fn new() -> Self {
        Self::default()
    }

    #[track_caller]
    pub fn node(mut self, name: &str, mut node: Value) -> Self {
        node["metadata"]["name"] = name.into();
        self.cache.apply_node(valid(Node::parse(&node.to_string())));
        self
    }

    #[track_caller]
    pub fn pod_on(mut self, node: &str, pod: Value) -> Self {
        let pod = self.parse_pod(pod);
        self.cache.confirm(pod, node.into());
        self
    }

    /// The kind is written like `v1/ConfigMap`.
    #[track_caller]
    pub fn object(mut self, kind: &str, object: Value) -> Self {
        let kind = valid(Kind::parse(kind).ok_or("write a kind like v1/ConfigMap"));
        self.cache
            .apply_object(&kind, valid(Object::parse(&object.to_string())));
        self
    }

    /// Sets the time, in Unix milliseconds.
    pub fn at(self, now: i64) -> Self {
        Self { now, ..self }
    }

    /// For each node in the order added: `"pass"`, or its reasons joined with commas.
    #[track_caller]
    pub fn filter<T: BatchFilter>(&mut self, plugin: &T, pod: Value) -> Vec<String> {
        let names: Vec<_> = self
            .cache
            .nodes()
            .map(|node| node.name.to_string())
            .collect();
        let describe = |rejection: Option<&crate::Rejection>| {
            rejection.map_or("pass".into(), |it| {
                it.reasons().collect::<Vec<_>>().join(", ")
            })
        };
        self.run(plugin, pod, None, |nodes| {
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

    /// The raw score of each node in the order added. It is empty if the plugin skips the pod.
    #[track_caller]
    pub fn score<T: BatchScore>(&mut self, plugin: &T, pod: Value) -> Vec<f64> {
        self.run(plugin, pod, None, |nodes| {
            match plugin.pre_score(&Pod::new())? {
                Some(state) => plugin.score_batch(&state, &Pod::new(), nodes),
                None => Ok(Vec::new()),
            }
        })
    }

    /// Places nothing.
    #[track_caller]
    pub fn reserve<T: Reserve>(&mut self, plugin: &T, pod: Value, node: &str) -> Reserved {
        let id = valid(self.cache.node_id(node).ok_or("there is no such node"));
        self.run(plugin, pod, Some(id), |nodes| {
            plugin.reserve(&Pod::new(), nodes.node(0))
        })
    }

    #[track_caller]
    fn run<R>(
        &mut self,
        plugin: &impl Plugin,
        pod: Value,
        only: Option<u32>,
        call: impl FnOnce(&Nodes) -> crate::Result<R>,
    ) -> R {
        let batch = only.map_or_else(
            || (0..self.cache.node_count() as u32).collect(),
            |id| vec![id],
        );
        let nodes = Nodes::batch(batch.clone());
        let declared = valid(Declarations::parse(&plugin::declarations(plugin)));
        let pod = self.parse_pod(pod);
        let cluster = std::mem::take(&mut self.cache);
        SCENE.set(Some(Scene {
            cluster,
            pod,
            batch,
            declared,
            now: self.now,
            draws: 0,
        }));
        let result = call(&nodes);
        self.cache = SCENE.take().map(|scene| scene.cluster).unwrap_or_default();
        valid(result)
    }

    #[track_caller]
    fn parse_pod(&mut self, mut pod: Value) -> Arc<berth_cluster::Pod> {
        self.pods += 1;
        if pod["metadata"]["name"].is_null() {
            pod["metadata"]["name"] = format!("pod-{}", self.pods).into();
        }
        Arc::new(valid(berth_cluster::Pod::parse(&pod.to_string())))
    }
}

/// A node with these labels.
pub fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// A node with these allocatable resources.
pub fn offering(resources: Value) -> Value {
    json!({"status": {"allocatable": resources}})
}

/// A pod with one container that requests these resources.
pub fn requesting(resources: Value) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": resources}}]}})
}

#[track_caller]
fn valid<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
