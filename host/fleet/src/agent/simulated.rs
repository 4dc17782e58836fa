//! A cluster that exists only in memory, for `berth agent -f`. It stands in for the API server.

use berth_cluster::Pod;
use berth_kube::{Feed, Inbox};
use berth_manifests::Manifests;
use berth_pipeline::{Binding, Change, Event};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::random::unique_number;
use crate::submission::{InvalidPod, PodKey, Submission};

/// Keeps the pods, and reports each change to them as a watch would.
pub struct SimulatedCluster {
    pods: Mutex<HashMap<PodKey, Pod>>,
    watch: Inbox,
}

impl SimulatedCluster {
    /// Starts as the manifests describe it. Up to `batches` of events may wait in the feed.
    pub async fn start(mut manifests: Manifests, batches: usize) -> (Self, Feed) {
        let nodes = std::mem::take(&mut manifests.nodes);
        let pods = std::mem::take(&mut manifests.pods);
        let version = manifests.version.unwrap_or_default();
        let feed = Feed::simulated(batches, move |kind| match manifests.objects(kind) {
            Ok(objects) => objects,
            Err(error) => {
                tracing::error!("{error}");
                Vec::new()
            }
        });
        let by_key = pods.iter().map(|pod| (PodKey::of(pod), pod.clone()));
        let cluster = Self {
            pods: Mutex::new(by_key.collect()),
            watch: feed.inbox.clone(),
        };
        let lists = vec![
            Event::ServerVersion(version),
            Event::Node(Change::Listed(nodes)),
            Event::Pod(Change::Listed(pods)),
        ];
        cluster.watch.send(lists).await;
        (cluster, feed)
    }

    /// Returns `None` if the name is taken.
    pub async fn create(
        &self,
        key: &PodKey,
        manifest: Submission,
    ) -> Result<Option<Pod>, InvalidPod> {
        if self.pods.lock().contains_key(key) {
            return Ok(None);
        }
        let pod = manifest.into_pod(Some(&format!("{:016x}", unique_number())))?;
        self.store(pod.clone()).await;
        Ok(Some(pod))
    }

    pub fn find(&self, key: &PodKey) -> Option<Pod> {
        self.pods.lock().get(key).cloned()
    }

    pub async fn delete(&self, pod: &Pod) {
        self.pods.lock().remove(&PodKey::of(pod));
        self.watch
            .send(vec![Event::Pod(Change::Deleted(pod.clone()))])
            .await;
    }

    pub async fn bind(&self, binding: &Binding) -> Result<(), InvalidPod> {
        let mut pod = Submission::parse(binding.pod.json().as_bytes())?;
        for (key, value) in &binding.annotations {
            pod.annotate(key, value);
        }
        pod.set_node(&binding.node);
        self.store(pod.into_pod(None)?).await;
        Ok(())
    }

    async fn store(&self, pod: Pod) {
        self.pods.lock().insert(PodKey::of(&pod), pod.clone());
        self.watch
            .send(vec![Event::Pod(Change::Applied(pod))])
            .await;
    }
}
