//! Makes the pods that the controllers of Deployments, ReplicaSets, StatefulSets and Jobs would.
//!
//! Pods that the input already has count towards their workload, so only the missing ones are made.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use berth_cluster::{Labels, Pod, Selector};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::json::{append, set, set_default};
use crate::orphans::Orphans;

const DEPLOYMENT: &str = "apps/v1/Deployment";
const REPLICA_SET: &str = "apps/v1/ReplicaSet";
const STATEFUL_SET: &str = "apps/v1/StatefulSet";
const JOB: &str = "batch/v1/Job";
const TEMPLATE_HASH: &str = "pod-template-hash";
const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
const MAX_NEW_PODS: usize = 1_000_000;

/// The fields of all four kinds. Each has only some of them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Labels,
    resource_version: Option<Value>,
    owner_references: Vec<Owner>,
    deletion_timestamp: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    selector: Option<Selector>,
    template: Option<serde_json::Map<String, Value>>,
    ordinals: HashMap<String, u32>,
    volume_claim_templates: Vec<Value>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    completion_mode: String,
    suspend: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
}

/// A kind without its API version, a namespace and a name.
type Id = (String, String, String);

fn id_of(item: &Item) -> Id {
    (
        item.short_kind().into(),
        item.namespace.clone(),
        item.name.clone(),
    )
}

/// Returns the pods that the workloads lack, given the `pods` that exist.
///
/// The ReplicaSets and claims that go with the new pods are added to the inventory.
pub fn expand<'a>(
    inventory: &mut Inventory,
    pods: impl Iterator<Item = &'a Pod>,
) -> Result<Vec<Item>, Error> {
    let items = [DEPLOYMENT, REPLICA_SET, STATEFUL_SET, JOB]
        .into_iter()
        .flat_map(|kind| inventory.all(kind));
    let workloads = items
        .map(|item| Ok((item.clone(), item.decode()?)))
        .collect::<Result<Vec<(Item, Workload)>, Error>>()?;
    if workloads.is_empty() {
        return Ok(Vec::new());
    }
    let mut expansion = Expansion {
        inventory,
        names: HashSet::new(),
        owned: HashMap::new(),
        orphans: Orphans::default(),
        pods: Vec::new(),
    };
    for pod in pods {
        expansion.count_existing(pod);
    }

    // A ReplicaSet that belongs to a Deployment makes no pods of its own.
    let mut sets = vec![Vec::new(); workloads.len()];
    let mut independent = Vec::new();
    let positions: HashMap<Id, usize> = workloads
        .iter()
        .map(|(item, _)| id_of(item))
        .zip(0..)
        .collect();
    for (position, workload) in workloads.iter().enumerate() {
        match deployment_of(workload, &workloads, &positions) {
            Some(deployment) => sets[deployment].push(workload),
            None => independent.push(position),
        }
    }
    // A StatefulSet's names are fixed, so it takes them first.
    independent.sort_by_key(|position| workloads[*position].0.kind != STATEFUL_SET);
    // All are counted first, so that a mistyped number is refused before any memory is spent on it.
    let mut counts = Vec::new();
    let mut total = 0;
    for position in independent {
        let (item, workload) = &workloads[position];
        let count = expansion.count_missing(item, workload, &sets[position]);
        total += count;
        if total > MAX_NEW_PODS {
            return Err(item.error(format!(
                "its {count} replicas would make more than {MAX_NEW_PODS} new pods"
            )));
        }
        counts.push((position, count));
    }
    for (position, count) in counts {
        let (item, workload) = &workloads[position];
        expansion.expand(item, workload, &sets[position], count)?;
    }
    Ok(expansion.pods)
}

/// For a ReplicaSet, the position of the Deployment that owns it or would adopt it.
fn deployment_of(
    (item, set): &(Item, Workload),
    workloads: &[(Item, Workload)],
    positions: &HashMap<Id, usize>,
) -> Option<usize> {
    if item.kind != REPLICA_SET {
        return None;
    }
    if let Some(Owner { kind, name }) = set.metadata.owner_references.first() {
        let owner = (kind.clone(), item.namespace.clone(), name.clone());
        return positions
            .get(&owner)
            .copied()
            .filter(|_| kind == "Deployment");
    }
    // Deployments come first in the list.
    let mut deployments = workloads.iter().take_while(|(it, _)| it.kind == DEPLOYMENT);
    deployments.position(|(candidate, deployment)| {
        let selects = |selector: &Selector| selector.matches(&set.metadata.labels);
        candidate.namespace == item.namespace && deployment.selector().is_some_and(selects)
    })
}

impl Workload {
    /// An empty one adopts nothing.
    fn selector(&self) -> Option<&Selector> {
        self.spec
            .selector
            .as_ref()
            .filter(|selector| !selector.is_empty())
    }

    /// How many pods it should have now.
    fn wanted(&self, kind: &str) -> usize {
        if self.metadata.deletion_timestamp.is_some() {
            0
        } else if kind == JOB {
            self.wanted_by_job()
        } else {
            self.spec.replicas.unwrap_or(1) as usize
        }
    }

    fn wanted_by_job(&self) -> usize {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        let has_ended = conditions.any(|it| {
            it["status"] == "True" && (it["type"] == "Complete" || it["type"] == "Failed")
        });
        if self.spec.suspend || has_ended {
            return 0;
        }
        let parallelism = self.spec.parallelism.unwrap_or(1) as usize;
        let succeeded = self.status["succeeded"].as_u64().unwrap_or(0) as usize;
        match self.spec.completions {
            Some(completions) => parallelism.min((completions as usize).saturating_sub(succeeded)),
            // Without a number of completions, the first success ends the Job.
            None if succeeded > 0 => 0,
            None => parallelism,
        }
    }
}

/// The pods that exist and those made so far, while the workloads are gone through.
struct Expansion<'a, 'p> {
    inventory: &'a mut Inventory,
    /// The namespace and name of every pod.
    names: HashSet<(String, String)>,
    /// The number of live pods of each owner.
    owned: HashMap<Id, usize>,
    orphans: Orphans<'p>,
    /// The new pods.
    pods: Vec<Item>,
}

impl<'p> Expansion<'_, 'p> {
    fn count_existing(&mut self, pod: &'p Pod) {
        self.names
            .insert((pod.namespace.to_string(), pod.name.to_string()));
        if pod.finished || pod.terminating {
            return;
        }
        let owners = pod
            .field("metadata.ownerReferences")
            .and_then(|json| serde_json::from_str::<Vec<Owner>>(&json).ok());
        let Some(Owner { kind, name }) = owners.into_iter().flatten().next() else {
            self.orphans.add(pod);
            return;
        };
        // If the ReplicaSet is not in the input, its name, DEPLOYMENT-HASH, gives its Deployment.
        let is_implied = kind == "ReplicaSet"
            && self
                .inventory
                .get(REPLICA_SET, &pod.namespace, &name)
                .is_none();
        let id = match name.rsplit_once('-').filter(|_| is_implied) {
            Some((deployment, _)) => (
                "Deployment".into(),
                pod.namespace.to_string(),
                deployment.into(),
            ),
            None => (kind, pod.namespace.to_string(), name),
        };
        *self.owned.entry(id).or_default() += 1;
    }

    /// How many pods one workload lacks. `sets` are a Deployment's ReplicaSets.
    fn count_missing(
        &mut self,
        item: &Item,
        workload: &Workload,
        sets: &[&(Item, Workload)],
    ) -> usize {
        let wanted = workload.wanted(&item.kind);
        let owners = sets.iter().map(|(set, _)| set).chain([item]);
        let owned: usize = owners
            .filter_map(|owner| self.owned.get(&id_of(owner)))
            .sum();
        let adopted = workload
            .selector()
            .map_or(0, |selector| self.orphans.adopt(&item.namespace, selector));
        // A workload that does not come from the cluster may differ from the one that made its pods.
        let is_written = workload.metadata.resource_version.is_none();
        if is_written && owned + adopted > 0 && item.kind != JOB {
            item.warn(format!(
                "its {} existing pods stay as they are, since rollouts and scaling down are not simulated",
                owned + adopted
            ));
        }
        // A StatefulSet goes through all its ordinals, and skips those whose pods exist.
        if item.kind == STATEFUL_SET {
            wanted
        } else {
            wanted.saturating_sub(owned + adopted)
        }
    }

    /// Makes the pods that `count_missing` counted.
    fn expand(
        &mut self,
        item: &Item,
        workload: &Workload,
        sets: &[&(Item, Workload)],
        count: usize,
    ) -> Result<(), Error> {
        if count == 0 {
            return Ok(());
        }

        let pod = self.pod_template(item, workload, sets)?;
        let first = workload.spec.ordinals.get("start").copied().unwrap_or(0) as usize;
        let numbers = if item.kind == STATEFUL_SET {
            first..first + count
        } else {
            0..usize::MAX
        };
        let goal = self.pods.len() + count;
        for number in numbers {
            let name = format!("{}-{number}", item.name);
            if self.pods.len() == goal {
                break;
            }
            let is_free = self.names.insert((item.namespace.clone(), name.clone()));
            if is_free {
                self.add_pod(item, workload, pod.clone(), &name, number);
            }
        }
        Ok(())
    }

    /// The workload's template, with the owner and the labels that its controller adds.
    fn pod_template(
        &mut self,
        item: &Item,
        workload: &Workload,
        sets: &[&(Item, Workload)],
    ) -> Result<Value, Error> {
        let Some(template) = &workload.spec.template else {
            return Err(item.error("spec.template is missing"));
        };
        let mut pod = Value::from(template.clone());
        let (owner_kind, owner) = match &*item.kind {
            DEPLOYMENT => (REPLICA_SET, self.replica_set(item, sets, &mut pod)?),
            kind => (kind, item.name.clone()),
        };
        let (api_version, kind) = owner_kind.rsplit_once('/').unwrap_or_default();
        let owner =
            json!([{"apiVersion": api_version, "kind": kind, "name": owner, "controller": true}]);
        set(&mut pod, &["metadata", "ownerReferences"], owner);
        if item.kind == JOB {
            for key in ["job-name", "batch.kubernetes.io/job-name"] {
                set_default(&mut pod, &["metadata", "labels", key], &*item.name);
            }
        }
        Ok(pod)
    }

    /// Returns the name of the ReplicaSet for a Deployment's new pods, and gives `pod` its hash.
    ///
    /// If there is none it makes one, because default topology spreading uses its selector.
    fn replica_set(
        &mut self,
        item: &Item,
        sets: &[&(Item, Workload)],
        pod: &mut Value,
    ) -> Result<String, Error> {
        if let Some((current, workload)) = sets.iter().max_by_key(|(_, set)| set.spec.replicas) {
            let template = workload
                .spec
                .template
                .as_ref()
                .and_then(|template| template.get("metadata"));
            if let Some(hash) = template.and_then(|metadata| metadata["labels"].get(TEMPLATE_HASH))
            {
                set(pod, &["metadata", "labels", TEMPLATE_HASH], hash.clone());
            }
            return Ok(current.name.clone());
        }
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let hash = format!("{:08x}", hasher.hash_one(pod.to_string()) as u32);
        set_default(pod, &["metadata", "labels", TEMPLATE_HASH], &*hash);
        let name = format!("{}-{hash}", item.name);
        let selector = item.value()?["spec"]["selector"].clone();
        self.inventory.add_if_absent(item.dependent(
            REPLICA_SET,
            &name,
            json!({"spec": {"selector": selector}}),
        ));
        Ok(name)
    }

    /// Adds one replica, with the claims that would be made for it.
    fn add_pod(
        &mut self,
        item: &Item,
        workload: &Workload,
        mut pod: Value,
        name: &str,
        number: usize,
    ) {
        let mut add_claim = |name: &str, claim: Value| {
            self.inventory
                .add_if_absent(item.dependent("v1/PersistentVolumeClaim", name, claim))
        };
        if workload.spec.completion_mode == "Indexed" {
            for map in ["labels", "annotations"] {
                set(
                    &mut pod,
                    &["metadata", map, COMPLETION_INDEX],
                    number.to_string(),
                );
            }
        }
        if item.kind == STATEFUL_SET {
            set(
                &mut pod,
                &["metadata", "labels", "statefulset.kubernetes.io/pod-name"],
                name,
            );
            set(
                &mut pod,
                &["metadata", "labels", "apps.kubernetes.io/pod-index"],
                number.to_string(),
            );
        }
        for template in &workload.spec.volume_claim_templates {
            let volume = template["metadata"]["name"].as_str().unwrap_or_default();
            let claim = format!("{volume}-{name}");
            add_claim(&claim, template.clone());
            if let Some(Value::Array(volumes)) = pod.pointer_mut("/spec/volumes") {
                volumes.retain(|other| other["name"] != volume);
            }
            append(
                &mut pod,
                &["spec", "volumes"],
                vec![json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}})],
            );
        }
        for volume in pod["spec"]["volumes"].as_array().into_iter().flatten() {
            let Some(mut claim) = volume["ephemeral"].get("volumeClaimTemplate").cloned() else {
                continue;
            };
            let owner = json!([{"uid": format!("{}/{name}", item.namespace), "controller": true}]);
            set(&mut claim, &["metadata", "ownerReferences"], owner);
            add_claim(
                &format!("{name}-{}", volume["name"].as_str().unwrap_or_default()),
                claim,
            );
        }
        self.pods.push(item.dependent("v1/Pod", name, pod));
    }
}
