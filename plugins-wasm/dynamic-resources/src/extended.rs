//! Extended resources that a device class stands for.
//!
//! On a node that has none of such a resource, the containers' requests for it become one claim,
//! which the scheduler makes. The pod's status tells the kubelet which container gets which request.

use std::collections::BTreeMap;

use berth_sdk::{Nodes, Pod, Result, objects};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::amount::Amounts;
use crate::claim::{Alternative, CLAIM, Claim, FINALIZER, Request, or_default};

const ANNOTATION: &str = "resource.kubernetes.io/extended-resource-claim";

pub struct Extended {
    /// The class of each resource.
    classes: BTreeMap<String, String>,
    /// The init containers, and then the others.
    containers: Vec<Container>,
    /// One that an earlier attempt has made.
    pub claim: Option<Claim>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    resources: Resources,
    /// Whether it ends before the next container starts.
    #[serde(skip)]
    is_brief: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    #[serde(deserialize_with = "or_default")]
    requests: Amounts,
}

/// The claim that a node calls for.
#[derive(Default)]
pub struct Plan {
    /// The class and the count of each request, by its name.
    counts: BTreeMap<String, (String, u64)>,
    /// For `status.extendedResourceClaimStatus`.
    pub mappings: Vec<Value>,
}

/// What one container asks for of one resource.
struct Wish<'a> {
    position: usize,
    container: &'a Container,
    request: String,
    count: u64,
}

impl Extended {
    /// None if the pod requests no such resource.
    pub fn of(pod: &Pod) -> Result<Option<Self>> {
        let classes: BTreeMap<String, String> = pod.get("deviceClasses")?;
        if classes.is_empty() {
            return Ok(None);
        }
        let mut containers: Vec<Container> = pod.get("spec.initContainers")?;
        for container in &mut containers {
            container.is_brief = container.restart_policy.as_deref() != Some("Always");
        }
        containers.extend(pod.get::<Vec<Container>>("spec.containers")?);
        Ok(Some(Self {
            classes,
            containers,
            claim: earlier_claim(pod)?,
        }))
    }

    pub fn classes(&self) -> impl Iterator<Item = &String> {
        self.classes.values()
    }

    /// The nodes' positions, grouped by their plan. A node that has every resource itself needs none.
    pub fn plans(&self, nodes: &Nodes) -> Vec<(Option<Plan>, Vec<usize>)> {
        let amounts: Vec<&[i64]> = self
            .classes
            .keys()
            .map(|resource| nodes.allocatable(resource))
            .collect();
        let lacks = |position: usize| amounts.iter().map(move |amounts| amounts[position] == 0);
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for position in 0..nodes.len() {
            match groups
                .iter_mut()
                .find(|group| lacks(group[0]).eq(lacks(position)))
            {
                Some(group) => group.push(position),
                None => groups.push(vec![position]),
            }
        }
        let plan = |position| {
            let mut plan = Plan::default();
            for ((resource, class), _) in self
                .classes
                .iter()
                .zip(lacks(position))
                .filter(|(_, lacks)| *lacks)
            {
                plan.add(resource, class, &self.wishes(resource));
            }
            (!plan.counts.is_empty()).then_some(plan)
        };
        groups
            .into_iter()
            .map(|group| (plan(group[0]), group))
            .collect()
    }

    /// For each node, whether the claim of an earlier attempt is in the way there.
    pub fn unsuited_nodes(&self, nodes: &Nodes) -> Vec<bool> {
        let mut is_unsuited = vec![false; nodes.len()];
        let Some(claim) = &self.claim else {
            return is_unsuited;
        };
        let is_usable =
            claim.status.allocation.is_some() && claim.metadata.deletion_timestamp.is_none();
        for (plan, positions) in self.plans(nodes) {
            let suits = is_usable
                && plan.is_some_and(|plan| plan.requests() == claim.spec.devices.requests);
            for position in positions {
                is_unsuited[position] = !suits;
            }
        }
        is_unsuited
    }

    fn wishes(&self, resource: &str) -> Vec<Wish<'_>> {
        let mut wishes = Vec::new();
        for (position, container) in self.containers.iter().enumerate() {
            let requests = &container.resources.requests;
            let count = requests
                .get(resource)
                .and_then(|amount| amount.units())
                .unwrap_or(0);
            if count > 0 {
                let rank = requests.keys().take_while(|name| *name != resource).count();
                let request = format!("container-{position}-request-{rank}");
                wishes.push(Wish {
                    position,
                    container,
                    request,
                    count: count as u64,
                });
            }
        }
        wishes
    }
}

impl Plan {
    /// An init container borrows the devices of those that start after it. One more request covers
    /// what the neediest of them still lacks, and they all share it.
    fn add(&mut self, resource: &str, class: &str, wishes: &[Wish]) {
        let (brief, lasting): (Vec<&Wish>, Vec<&Wish>) =
            wishes.iter().partition(|wish| wish.container.is_brief);
        let later_than = |wish: &Wish| {
            lasting
                .iter()
                .filter(|it| it.position > wish.position)
                .collect::<Vec<_>>()
        };
        let lack_of = |wish: &Wish| {
            later_than(wish)
                .iter()
                .fold(wish.count, |lack, it| lack.saturating_sub(it.count))
        };
        let neediest = brief
            .iter()
            .rev()
            .max_by_key(|wish| lack_of(wish))
            .filter(|wish| lack_of(wish) > 0);

        let mut map = |wish: &Wish, request: &str| {
            self.mappings.push(json!({"containerName": wish.container.name, "resourceName": resource, "requestName": request}));
        };
        for wish in &lasting {
            map(wish, &wish.request);
            self.counts
                .insert(wish.request.clone(), (class.into(), wish.count));
        }
        for wish in &brief {
            let mut lack = wish.count;
            for lender in later_than(wish) {
                if lack > 0 {
                    map(wish, &lender.request);
                    lack = lack.saturating_sub(lender.count);
                }
            }
            if let Some(neediest) = neediest.filter(|_| lack > 0) {
                map(wish, &neediest.request);
            }
        }
        if let Some(neediest) = neediest {
            self.counts
                .insert(neediest.request.clone(), (class.into(), lack_of(neediest)));
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        let request = |(name, (class, count)): (&String, &(String, u64))| Request {
            name: name.clone(),
            exactly: Some(Alternative {
                device_class_name: class.clone(),
                allocation_mode: "ExactCount".into(),
                count: *count,
                ..Alternative::default()
            }),
            first_available: Vec::new(),
        };
        self.counts.iter().map(request).collect()
    }

    /// The claim to create. It has the finalizer from the start, which spares a write.
    pub fn manifest(&self, pod: &Pod) -> Value {
        let request = |(name, (class, count)): (&String, &(String, u64))| json!({"name": name, "exactly": {"deviceClassName": class, "allocationMode": "ExactCount", "count": count}});
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.field("metadata.uid"), "controller": true});
        json!({
            "metadata": {"annotations": {ANNOTATION: "true"}, "finalizers": [FINALIZER], "ownerReferences": [owner]},
            "spec": {"devices": {"requests": self.counts.iter().map(request).collect::<Vec<_>>()}},
        })
    }
}

/// The claim that a scheduler has made for this pod's extended resources.
pub fn earlier_claim(pod: &Pod) -> Result<Option<Claim>> {
    let owned = [
        ("metadata.ownerReferences[*].name", pod.name()),
        ("metadata.namespace", pod.namespace()),
    ];
    let claims: Vec<Claim> = objects::find(CLAIM, &owned)?;
    let is_it =
        |claim: &Claim| claim.metadata.annotations[ANNOTATION] == "true" && claim.is_owned_by(pod);
    Ok(claims.into_iter().find(is_it))
}
