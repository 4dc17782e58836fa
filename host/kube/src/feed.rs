//! Keeps an engine's cache in step with the cluster.

use std::collections::BTreeMap;
use std::time::SystemTime;

use berth_cluster::{Kind, Time};
use berth_pipeline::{Change, Engine, Event};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::api::Api;
use crate::watch::{Nodes, Pods, follow};

/// The way to the engine.
#[derive(Clone)]
pub struct Inbox(pub(crate) mpsc::Sender<Vec<Event>>);

impl Inbox {
    /// Events that come after the engine has stopped are of no use to anyone.
    pub async fn send(&self, events: Vec<Event>) {
        if !events.is_empty() {
            let _ = self.0.send(events).await;
        }
    }
}

pub struct Feed {
    pub inbox: Inbox,
    pub events: mpsc::Receiver<Vec<Event>>,
    api: Api,
    pods: JoinHandle<()>,
    watches: BTreeMap<Kind, JoinHandle<()>>,
    /// The wall clock at one instant. Time is counted from there, so that it never goes back.
    epoch: (Time, Instant),
}

impl Feed {
    /// Starts to list nodes and pods. Watches pause while `batches` of their events are waiting.
    pub fn start(api: Api, batches: usize) -> Self {
        let (sender, events) = mpsc::channel(batches);
        let inbox = Inbox(sender);
        tokio::spawn(follow(Nodes, api.clone(), inbox.clone()));
        let pods = tokio::spawn(follow(Pods, api.clone(), inbox.clone()));
        let epoch = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now());
        Self { inbox, events, api, pods, watches: BTreeMap::new(), epoch }
    }

    pub fn now(&self) -> Time {
        self.epoch.0 + self.epoch.1.elapsed()
    }

    /// Applies only the events that are there now, so that a flood of them cannot starve the pods.
    pub fn apply_waiting(&mut self, engine: &mut Engine) -> bool {
        let waiting = self.events.len();
        for _ in 0..waiting {
            let Ok(events) = self.events.try_recv() else { break };
            self.apply(engine, events);
        }
        waiting > 0
    }

    pub fn apply(&mut self, engine: &mut Engine, events: Vec<Event>) {
        let now = self.now();
        for event in events {
            let may_change_policy = matches!(event, Event::Reloaded(_) | Event::Object(_, Change::Listed(_)));
            engine.apply(event, now);
            if may_change_policy {
                self.follow_kinds(engine);
            }
        }
    }

    /// Starts and stops watches to match what the plugins read.
    pub fn follow_kinds(&mut self, engine: &Engine) {
        let wanted = engine.watched_kinds();
        self.watches.extract_if(.., |kind, _| !wanted.contains(kind)).for_each(|(_, watch)| watch.abort());
        for kind in wanted {
            let start =
                |kind: &Kind| tokio::spawn(follow(kind.clone(), self.api.clone(), self.inbox.clone()));
            self.watches.entry(kind).or_insert_with_key(start);
        }
    }

    /// Lists the pods anew, since a watch may lag by any time. The engine is not ready until that is done.
    pub async fn relist_pods(&mut self, engine: &mut Engine) {
        self.pods.abort();
        let _ = (&mut self.pods).await;
        self.apply_waiting(engine);
        engine.await_pod_list();
        self.pods = tokio::spawn(follow(Pods, self.api.clone(), self.inbox.clone()));
    }
}
