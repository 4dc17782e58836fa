//! A cluster that exists only in memory, and starts as some manifests describe it.

use std::sync::Mutex;

use berth_cluster::Pod;
use berth_kube::{Feed, Inbox};
use berth_manifests::Manifests;
use berth_pipeline::{Binding, Change, Event};
use foldhash::HashMap;

use crate::submission::{Key, Submission, key_of};
use crate::{lock, unique_number};

pub struct Simulated {
    pods: Mutex<HashMap<Key, Pod>>,
    watch: Inbox,
}

impl Simulated {
    pub async fn start(mut manifests: Manifests, batches: usize) -> (Self, Feed) {
        let (nodes, pods) = (
            std::mem::take(&mut manifests.nodes),
            std::mem::take(&mut manifests.pods),
        );
        let feed = Feed::simulated(batches, move |kind| {
            manifests
                .objects(kind)
                .inspect_err(|error| tracing::error!("{error}"))
                .unwrap_or_default()
        });
        let by_name = pods.iter().map(|pod| (key_of(pod), pod.clone())).collect();
        feed.inbox
            .send(vec![
                Event::Node(Change::Listed(nodes)),
                Event::Pod(Change::Listed(pods)),
            ])
            .await;
        (
            Self {
                pods: Mutex::new(by_name),
                watch: feed.inbox.clone(),
            },
            feed,
        )
    }

    pub async fn create(&self, key: &Key, manifest: Submission) -> Result<Option<Pod>, String> {
        if lock(&self.pods).contains_key(key) {
            return Ok(None);
        }
        let pod = manifest.into_pod(Some(&format!("{:016x}", unique_number())))?;
        self.store(pod.clone()).await;
        Ok(Some(pod))
    }

    pub fn find(&self, key: &Key) -> Option<Pod> {
        lock(&self.pods).get(key).cloned()
    }

    pub async fn discard(&self, pod: &Pod) -> bool {
        lock(&self.pods).remove(&key_of(pod));
        self.watch
            .send(vec![Event::Pod(Change::Deleted(pod.clone()))])
            .await;
        true
    }

    pub async fn bind(&self, binding: &Binding) -> Result<(), String> {
        let mut pod = Submission::parse(binding.pod.json().as_bytes())?;
        pod.annotate(&binding.annotations);
        pod.set_node(&binding.node);
        self.store(pod.into_pod(None)?).await;
        Ok(())
    }

    async fn store(&self, pod: Pod) {
        lock(&self.pods).insert(key_of(&pod), pod.clone());
        self.watch
            .send(vec![Event::Pod(Change::Applied(pod))])
            .await;
    }
}
