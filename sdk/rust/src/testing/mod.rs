//! Unit tests with plain `cargo test`.
//!
//! The plugin runs natively on the scheduler's own cache. Bad input, a failure or an undeclared read
//! panics, and so fails the test.

pub(crate) mod exports;
pub(crate) mod imports;
mod points;

pub use serde_json::json;

use std::sync::Arc;

use berth_cluster::{Declarations, Kind, Node, Object, OtherPod};
use serde_json::Value;

use self::imports::{SCENE, Scene};
use crate::{Nodes, Plugin, plugin};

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
    writes: Vec<String>,
}

/// What one call is about, beside its pod.
#[derive(Default)]
struct Stage {
    batch: Vec<u32>,
    others: Vec<OtherPod>,
    may_write: bool,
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
        self.cache
            .confirm(pod.counted_as(self.cache.version()), node.into());
        self
    }

    /// A pod for which preemption keeps room on the node.
    #[track_caller]
    pub fn nominee(mut self, node: &str, pod: Value) -> Self {
        let pod = self.parse_pod(pod);
        self.cache.add_nominee(pod, node.into());
        self
    }

    /// The kind is written like `v1/ConfigMap`.
    #[track_caller]
    pub fn object(mut self, kind: &str, object: Value) -> Self {
        let kind = valid(Kind::parse(kind).ok_or("write a kind like v1/ConfigMap"));
        self.cache
            .apply_object(&kind, valid(Object::parse(&object.to_string())));
        self.cache.review_device_classes();
        self
    }

    /// Sets the version of Kubernetes to decide as, such as `1.37`. Without one it is 1.34.
    #[track_caller]
    pub fn kubernetes(mut self, version: &str) -> Self {
        self.cache.set_version(valid(version.parse()));
        self
    }

    /// Sets the time, in Unix milliseconds.
    pub fn at(self, now: i64) -> Self {
        Self { now, ..self }
    }

    /// What the last call asked for, each as `VERB KIND NAMESPACE/NAME BODY`. Nothing is changed.
    pub fn writes(&self) -> &[String] {
        &self.writes
    }

    #[track_caller]
    fn id_of(&self, node: &str) -> u32 {
        valid(self.cache.node_id(node).ok_or("there is no such node"))
    }

    #[track_caller]
    fn run<R>(
        &mut self,
        plugin: &impl Plugin,
        pod: Value,
        stage: Stage,
        call: impl FnOnce(&Nodes) -> crate::Result<R>,
    ) -> R {
        let nodes = Nodes::batch(stage.batch.clone());
        let scene = Scene {
            declared: valid(Declarations::parse(&plugin::declarations(plugin))),
            pod: self.parse_pod(pod),
            cluster: std::mem::take(&mut self.cache),
            batch: stage.batch,
            others: stage.others,
            writes: stage.may_write.then(Vec::new),
            now: self.now,
            draws: 0,
        };
        SCENE.set(Some(scene));
        let result = call(&nodes);
        if let Some(scene) = SCENE.take() {
            self.cache = scene.cluster;
            self.writes = scene.writes.unwrap_or_default();
        }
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
