//! Keeps an engine's cache in step with the cluster.

use std::collections::BTreeMap;
use std::time::SystemTime;

use berth_cluster::{Kind, Object, Time};
use berth_pipeline::{Change, DataSource, Engine, Event, Origin, Scheduler};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::api::Api;
use crate::data::{self, LastValues};
use crate::inbox::Inbox;
use crate::subjects::{Nodes, Pods};
use crate::watch::follow;

/// The watches of one cluster, and the events from them that the engine has yet to take.
pub struct Feed {
    pub inbox: Inbox,
    pub events: mpsc::Receiver<Vec<Event>>,
    source: Source,
    /// The task that follows each kind, with the source that it polls if it is outside data.
    watches: BTreeMap<Kind, (JoinHandle<()>, Option<DataSource>)>,
    /// The values of each source of outside data, with where they came from.
    last_values: BTreeMap<Kind, (Origin, LastValues)>,
    /// The wall clock at one instant. Time is counted from there, so that it never goes back.
    epoch: (Time, Instant),
}

type Lister = Box<dyn Fn(&Kind) -> Vec<Object>>;

enum Source {
    Cluster { api: Api, pods: JoinHandle<()> },
    Simulation(Lister),
}

impl Feed {
    /// Starts to list nodes and pods. Watches pause while `batches` of their events are waiting.
    pub(crate) fn start(api: Api, batches: usize) -> Self {
        Self::new(batches, |inbox| {
            tokio::spawn(follow(Nodes, api.clone(), inbox.clone()));
            Source::Cluster {
                pods: tokio::spawn(follow(Pods, api.clone(), inbox.clone())),
                api,
            }
        })
    }

    /// Nodes and pods come from whoever writes to the inbox, and other objects never change.
    pub fn simulated(batches: usize, objects: impl Fn(&Kind) -> Vec<Object> + 'static) -> Self {
        Self::new(batches, |_| Source::Simulation(Box::new(objects)))
    }

    fn new(batches: usize, source: impl FnOnce(&Inbox) -> Source) -> Self {
        let (inbox, events) = Inbox::new(batches);
        let epoch = (
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Instant::now(),
        );
        Self {
            source: source(&inbox),
            inbox,
            events,
            watches: BTreeMap::new(),
            last_values: BTreeMap::new(),
            epoch,
        }
    }

    pub fn now(&self) -> Time {
        self.epoch.0 + self.epoch.1.elapsed()
    }

    /// Applies only the events that are there now, so that a flood of them cannot starve the pods.
    pub fn apply_waiting(&mut self, engine: &mut impl Engine) -> bool {
        let waiting = self.events.len();
        for _ in 0..waiting {
            let Ok(events) = self.events.try_recv() else {
                break;
            };
            self.apply(engine, events);
        }
        waiting > 0
    }

    pub fn apply(&mut self, engine: &mut impl Engine, events: Vec<Event>) {
        let now = self.now();
        for event in events {
            let may_change_policy = matches!(
                event,
                Event::Reloaded(_)
                    | Event::ServerVersion(_)
                    | Event::Unavailable(..)
                    | Event::Object(_, Change::Listed(_))
            );
            engine.apply(event, now);
            if may_change_policy {
                self.follow_kinds(engine);
            }
        }
    }

    /// Starts and stops watches and polls to match what the plugins read.
    pub fn follow_kinds(&mut self, engine: &impl Engine) {
        let core = engine.core();
        let wanted = core.watched_kinds();
        self.watches.retain(|kind, (task, polled)| {
            let is_wanted = wanted.contains(kind) && polled.as_ref() == core.data_source(kind);
            if !is_wanted {
                task.abort();
            }
            is_wanted
        });
        self.last_values.retain(|kind, (origin, _)| {
            core.data_source(kind)
                .is_some_and(|source| source.origin == *origin)
        });
        for kind in wanted {
            self.watches.entry(kind).or_insert_with_key(|kind| {
                let inbox = self.inbox.clone();
                let polled = core.data_source(kind).cloned();
                let task = match (&self.source, polled.clone()) {
                    (Source::Cluster { api, .. }, None) => {
                        tokio::spawn(follow(kind.clone(), api.clone(), inbox))
                    }
                    (Source::Cluster { api, .. }, Some(source)) => {
                        let none_yet = || (source.origin.clone(), LastValues::default());
                        let (_, last) = self
                            .last_values
                            .entry(kind.clone())
                            .or_insert_with(none_yet);
                        tokio::spawn(data::follow(source, last.clone(), api.clone(), inbox))
                    }
                    (Source::Simulation(objects), _) => {
                        let listed = Event::Object(kind.clone(), Change::Listed(objects(kind)));
                        tokio::spawn(async move { inbox.send(vec![listed]).await })
                    }
                };
                (task, polled)
            });
        }
    }

    /// Lists a kind anew, if it is watched. The engine is not ready until that is done.
    pub async fn relist(&mut self, kind: &Kind, engine: &mut Scheduler) {
        if let Some((task, _)) = self.watches.get_mut(kind) {
            task.abort();
            let _ = task.await;
        }
        self.apply_waiting(engine);
        self.watches.remove(kind);
        engine.await_list(kind);
        self.follow_kinds(engine);
    }

    /// Lists the pods anew, since a watch may lag by any time. The engine is not ready until that is done.
    pub async fn relist_pods(&mut self, engine: &mut Scheduler) {
        if let Source::Cluster { pods, .. } = &mut self.source {
            pods.abort();
            let _ = pods.await;
        }
        self.apply_waiting(engine);
        if let Source::Cluster { api, pods } = &mut self.source {
            engine.await_pod_list();
            *pods = tokio::spawn(follow(Pods, api.clone(), self.inbox.clone()));
        }
    }
}
