//! Sorts the input's workloads and pods into families: a Deployment with its ReplicaSets and their
//! pods, a CronJob with its Jobs and theirs, and any other workload with its own.

use std::collections::{HashMap, HashSet};

use berth_cluster::{Owner, Pod};

use super::spec::{CRON_JOB, DEPLOYMENT, JOB, KINDS, REPLICA_SET, Written};
use crate::error::Error;
use crate::inventory::Inventory;
use crate::pod_index::PodIndex;

pub struct Family<'a> {
    pub head: Written,
    /// Its ReplicaSets.
    pub sets: Vec<Written>,
    /// Those that are finished or terminating too.
    pub pods: Vec<&'a Pod>,
    /// Live pods with no owner, which its selector matches.
    pub adopted: Vec<&'a Pod>,
}

/// A kind without its API version, a namespace and a name.
type Id = [String; 3];

fn id(kind: &str, namespace: &str, name: &str) -> Id {
    [kind, namespace, name].map(String::from)
}

/// The families so far, and the position of each workload's.
#[derive(Default)]
struct Families<'a> {
    all: Vec<Family<'a>>,
    positions: HashMap<Id, usize>,
    /// The Deployments of each namespace.
    deployments: HashMap<String, Vec<usize>>,
    /// The CronJobs that have a Job under way.
    running: HashSet<Id>,
}

pub fn all<'a>(inventory: &Inventory, pods: &[&'a Pod]) -> Result<Vec<Family<'a>>, Error> {
    let mut families = Families::default();
    for item in KINDS.into_iter().flat_map(|kind| inventory.all(kind)) {
        families.add(Written::decode(item)?);
    }
    if families.all.is_empty() {
        return Ok(Vec::new());
    }
    let mut orphans = Vec::new();
    for pod in pods {
        match pod.owner() {
            Some(owner) => families.add_pod(pod, &owner),
            None if pod.finished || pod.terminating => {}
            None => orphans.push(*pod),
        }
    }

    let orphans = PodIndex::new(orphans);
    let mut adopted = HashSet::new();
    for Family {
        head, adopted: own, ..
    } in &mut families.all
    {
        if let Some(selector) = &head.selector {
            *own = orphans.select(&head.item.namespace, selector);
            own.retain(|pod| adopted.insert(&pod.uid));
        }
    }
    // A CronJob stands for one run, and a stored one may have that under way.
    families.all.retain(|Family { head, .. }| {
        let own_id = id(
            head.item.short_kind(),
            &head.item.namespace,
            &head.item.name,
        );
        !(head.item.kind == CRON_JOB && head.is_stored() && families.running.contains(&own_id))
    });
    Ok(families.all)
}

impl<'a> Families<'a> {
    fn add(&mut self, written: Written) {
        let item = &written.item;
        let own_id = id(item.short_kind(), &item.namespace, &item.name);
        if let Some(deployment) = self.deployment_of(&written) {
            self.positions.insert(own_id, deployment);
            return self.all[deployment].sets.push(written);
        }
        if item.kind == DEPLOYMENT {
            let of_namespace = self.deployments.entry(item.namespace.clone()).or_default();
            of_namespace.push(self.all.len());
        }
        if item.kind == JOB && !super::job::has_ended(&written) {
            let owners = written.metadata.owner_references.iter();
            self.running
                .extend(owners.map(|it| id(&it.kind, &item.namespace, &it.name)));
        }
        self.positions.insert(own_id, self.all.len());
        self.all.push(Family {
            head: written,
            sets: Vec::new(),
            pods: Vec::new(),
            adopted: Vec::new(),
        });
    }

    /// For a ReplicaSet, the Deployment that owns it or would adopt it.
    fn deployment_of(&self, set: &Written) -> Option<usize> {
        if set.item.kind != REPLICA_SET {
            return None;
        }
        if let Some(owner) = Owner::chief(set.metadata.owner_references.clone()) {
            let position = self
                .positions
                .get(&id(&owner.kind, &set.item.namespace, &owner.name));
            return position.copied().filter(|_| owner.kind == "Deployment");
        }
        let mut candidates = self.deployments.get(&set.item.namespace)?.iter().copied();
        candidates.find(|position| {
            let selector = self.all[*position].head.selector.as_ref();
            selector.is_some_and(|selector| selector.matches(&set.metadata.labels))
        })
    }

    fn add_pod(&mut self, pod: &'a Pod, owner: &Owner) {
        let position = self
            .positions
            .get(&id(&owner.kind, &pod.namespace, &owner.name));
        // If its ReplicaSet is not in the input, that one's name, DEPLOYMENT-HASH, gives the Deployment.
        let implied = || {
            let (name, _) = owner
                .name
                .rsplit_once('-')
                .filter(|_| owner.kind == "ReplicaSet")?;
            self.positions.get(&id("Deployment", &pod.namespace, name))
        };
        if let Some(position) = position.or_else(implied) {
            self.all[*position].pods.push(pod);
        }
    }
}
