//! Judges pods in a simulator, filled from manifests or from a live cluster.

use std::collections::{HashMap, HashSet};

use anyhow::anyhow;
use berth_cluster::{Kind, Node, Object, Pod, Unavailable};
use berth_manifests::Purpose;
use berth_pipeline::{Change, Event, Simulator};
use berth_preview::{Alike, Explained, Subject};

use crate::cli::cluster::ClusterArgs;
use crate::cli::offline::{self, Offline};

pub struct Local {
    simulator: Simulator,
    /// In the order of the input.
    subjects: Vec<Pod>,
    /// Positions in `subjects`, by `NAMESPACE/NAME`.
    positions: HashMap<String, usize>,
    /// Why admission refuses a pod, by `NAMESPACE/NAME`.
    refusals: HashMap<String, String>,
    is_live: bool,
}

impl Local {
    pub fn of_files(input: &offline::Args, target: Option<String>) -> anyhow::Result<Self> {
        let (_, policy, mut manifests) = input.load(Purpose::Inspection)?;
        let subject = Subject {
            namespace: input.namespace.clone().filter(|_| target.is_some()),
            target,
        };
        let refused = || manifests.controllers.refused();
        let pods = manifests.pods.iter().chain(refused().map(|it| &it.pod));
        let subjects = select(&subject, pods)?;
        let refusals = refused()
            .map(|it| (it.pod.to_string(), it.message.clone()))
            .collect();
        let offline = input.start(policy, &mut manifests)?;
        Ok(Self {
            refusals,
            ..Self::new(offline, subjects, false)
        })
    }

    pub fn of_cluster(
        input: &offline::Args,
        cluster: &ClusterArgs,
        target: Option<String>,
    ) -> anyhow::Result<Self> {
        let (loader, mut policy) = input.policy.load()?;
        let reader = cluster.connect(&loader)?;
        policy.kubernetes = policy.kubernetes.or_else(|| reader.version());
        let own_namespace = target.as_ref().map(|_| reader.namespace().into());
        let subject = Subject {
            namespace: input.namespace.clone().or(own_namespace),
            target,
        };
        let pods = reader.list(&Kind::pod(), Pod::salvage)?;
        let subjects = select(&subject, pods.iter())?;
        let nodes = reader.list(&Kind::node(), |json| {
            Node::parse(json).ok().or_else(|| Node::salvage(json))
        })?;
        let data_sources = policy.data_sources.clone();
        let has_claims = subjects
            .iter()
            .any(|pod| pod.field("spec.resourceClaims").is_some());
        let has_gangs = subjects.iter().any(|pod| pod.group.is_some());
        let objects = |kind: &Kind| match data_sources.iter().find(|source| source.kind == *kind) {
            Some(source) => Ok(reader
                .poll(source)
                .iter()
                .filter_map(|json| Object::parse(json).ok())
                .collect()),
            None => match reader.list(kind, |json| Object::parse(json).ok()) {
                Err(error) if kind.is_about_devices() && !has_claims => {
                    tracing::warn!("{error:#}; devices are left out");
                    Ok(Vec::new())
                }
                Err(error) if kind.is_pod_group() && !has_gangs => {
                    tracing::warn!("{error:#}; gangs are left out");
                    Ok(Vec::new())
                }
                listed => listed,
            },
        };
        let mut offline = input.start_with(policy, nodes, pods, objects)?;
        for kind in offline.simulator.core().watched_kinds() {
            if kind.is_pod_group() && reader.lacks(&kind) {
                let event = Event::Unavailable(kind, Unavailable::Absent);
                offline.simulator.apply(event, offline.now);
            }
        }
        let own_names = offline.simulator.core().profiles().scheduler_names();
        let mut others = HashSet::new();
        for pod in subjects
            .iter()
            .filter(|pod| !own_names.contains(&pod.scheduler_name))
        {
            if others.insert(&pod.scheduler_name) {
                tracing::warn!(
                    "{pod} is for the scheduler {}; this is how Berth would judge it",
                    pod.scheduler_name
                );
            }
        }
        Ok(Self::new(offline, subjects, true))
    }

    fn new(offline: Offline, subjects: Vec<Pod>, is_live: bool) -> Self {
        let mut simulator = offline.simulator;
        // Other pending pods matter only if they are of a gang, or if room is kept for them.
        let matters = |pod: &Pod| pod.group.is_some() || (is_live && pod.nominated_node.is_some());
        for pod in offline.pending.into_iter().filter(matters) {
            simulator.apply(Event::Pod(Change::Applied(pod)), offline.now);
        }
        Self {
            simulator,
            positions: subjects.iter().map(Pod::to_string).zip(0..).collect(),
            subjects,
            refusals: HashMap::new(),
            is_live,
        }
    }

    pub fn groups(&self) -> Vec<Alike> {
        Alike::group(&self.subjects)
    }

    pub fn names(&self) -> Vec<String> {
        self.subjects.iter().map(Pod::to_string).collect()
    }

    /// `name` is one of `names`.
    pub fn explain(&mut self, name: &str) -> Explained {
        if let Some(message) = self.refusals.get(name) {
            return Explained {
                pod: name.into(),
                message: Some(message.clone()),
                ..Explained::default()
            };
        }
        let pod = &self.subjects[self.positions[name]];
        if pod.node_name.is_none() {
            return self.simulator.ask(pod, |scheduler, pod, random| {
                Explained::pending(scheduler, pod, random, self.is_live)
            });
        }
        self.simulator.release_devices(pod);
        self.simulator.ask(pod, Explained::known)
    }
}

fn select<'a>(subject: &Subject, pods: impl Iterator<Item = &'a Pod>) -> anyhow::Result<Vec<Pod>> {
    let selected = subject.select(pods).map_err(|message| anyhow!(message))?;
    Ok(selected.into_iter().cloned().collect())
}
