//! Which of a family's pods are from before a change, and the templates for old and new ones.

use std::collections::HashMap;

use berth_cluster::Pod;
use serde_json::{Value, json};

use super::family::Family;
use super::replicas::Revision;
use super::revision::{Likeness, compare_with_pod, requests_differ, templates_differ};
use super::spec::{CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, STATEFUL_SET, Written};
use super::template::Template;
use super::{daemon_set, job};
use crate::admission::Admission;
use crate::inventory::Inventory;
use crate::json::{set, set_default};

const TEMPLATE_HASH: &str = "pod-template-hash";
const REVISION_HASH: &str = "controller-revision-hash";

pub struct History {
    /// That of each of the pods that it was asked about.
    pub revisions: Vec<Revision>,
    pub template: Option<Template>,
    pub old_template: Option<Template>,
    /// Whether a pod counts as current, though it does not show that for sure.
    pub has_guessed: bool,
}

impl History {
    /// `pods` are the family's live ones. A Deployment's new ReplicaSet is added to the inventory.
    pub fn of(
        family: &Family,
        pods: &[&Pod],
        admission: &Admission,
        inventory: &mut Inventory,
    ) -> Self {
        let head = &family.head;
        let mut history = Self {
            revisions: vec![Revision::Current; pods.len()],
            template: None,
            old_template: None,
            has_guessed: false,
        };
        let Some(template) = head.template() else {
            return history;
        };
        // The pods of one revision are alike, so one of them is compared for all.
        let mut known = HashMap::new();
        for (pod, revision) in pods.iter().zip(&mut history.revisions) {
            let key = (pod.owner().map(|it| it.name), hash_of(pod));
            let likeness = *known
                .entry(key)
                .or_insert_with(|| likeness(family, &template, pod, admission));
            history.has_guessed |= likeness == Likeness::SameAsFarAsKnown;
            if likeness == Likeness::Differs {
                *revision = Revision::Old;
            }
        }

        let first = |wanted| {
            let mut pairs = pods.iter().zip(&history.revisions);
            pairs.find_map(|(pod, revision)| (*revision == wanted).then_some(*pod))
        };
        history.old_template = first(Revision::Old).map(|pod| Template::like(pod, inventory));
        history.template = Some(current_template(
            family,
            template,
            first(Revision::Current),
            inventory,
        ));
        history
    }

    pub fn old_pods(&self) -> usize {
        self.revisions
            .iter()
            .filter(|it| **it == Revision::Old)
            .count()
    }
}

fn hash_of(pod: &Pod) -> Option<&str> {
    pod.labels()
        .get(TEMPLATE_HASH)
        .or(pod.labels().get(REVISION_HASH))
}

fn likeness(family: &Family, template: &Value, pod: &Pod, admission: &Admission) -> Likeness {
    let head = &family.head;
    let is_latest = is_latest_revision(head, pod);
    if is_latest == Some(false) {
        return Likeness::Differs;
    }
    let owner = pod.owner().unwrap_or_default().name;
    let earlier = || {
        Written::decode(head.item.replaced.as_ref()?)
            .ok()?
            .template()
    };
    let set = family.sets.iter().find(|set| set.item.name == owner);
    if let Some(old) = set.and_then(Written::template).or_else(earlier) {
        return if templates_differ(template, &old) {
            Likeness::Differs
        } else {
            Likeness::Same
        };
    }

    let mut admitted = template.clone();
    // The controller's own labels may be among a term's `matchLabelKeys`.
    for (key, value) in pod.labels().iter() {
        set_default(&mut admitted, &["metadata", "labels", key], value);
    }
    if head.item.kind == DAEMON_SET {
        daemon_set::add_tolerations(&mut admitted);
    }
    admission.mutate(&mut admitted, &head.item.namespace);
    if let Some(Value::Array(volumes)) = admitted.pointer_mut("/spec/volumes") {
        let claims = &head.spec.volume_claim_templates;
        volumes.retain(|volume| {
            claims
                .iter()
                .all(|it| it["metadata"]["name"] != volume["name"])
        });
    }
    match compare_with_pod(&admitted, pod, head.item.kind == DAEMON_SET) {
        // The workload comes from the cluster, so a webhook is a likelier cause than an edit.
        Likeness::Differs if head.is_stored() && !requests_differ(template, pod) => {
            Likeness::SameAsFarAsKnown
        }
        Likeness::SameAsFarAsKnown if head.is_stored() => Likeness::Same,
        likeness => likeness,
    }
}

/// What a stored StatefulSet or DaemonSet says of its pod.
fn is_latest_revision(workload: &Written, pod: &Pod) -> Option<bool> {
    if let Some(latest) = workload.status["updateRevision"].as_str() {
        return Some(hash_of(pod)? == latest);
    }
    let generation =
        workload.metadata.annotations["deprecated.daemonset.template.generation"].as_str()?;
    Some(pod.labels().get("pod-template-generation")? == generation)
}

/// The workload's template, with what its controller adds. `model` is a pod that it has made already.
fn current_template(
    family: &Family,
    pod: Value,
    model: Option<&Pod>,
    inventory: &mut Inventory,
) -> Template {
    let head = &family.head;
    let (item, uid) = (&head.item, head.metadata.uid.as_deref());
    let mut template = Template {
        pod,
        claims: head.spec.volume_claim_templates.clone(),
    };
    let hash = model
        .and_then(hash_of)
        .map_or_else(|| template.hash(), String::from);
    template.set_owner(&item.kind, &item.name, uid);
    match &*item.kind {
        DEPLOYMENT => {
            let owner = model.and_then(Pod::owner);
            let name = owner.map_or_else(|| format!("{}-{hash}", item.name), |it| it.name);
            template.set_label(TEMPLATE_HASH, &hash);
            template.set_owner(
                REPLICA_SET,
                &name,
                model.and_then(Pod::controller).as_deref(),
            );
            // Default topology spreading uses the ReplicaSet's selector.
            let mut selector = head.spec.selector.clone();
            if model.is_none_or(|pod| hash_of(pod).is_some()) {
                set(&mut selector, &["matchLabels", TEMPLATE_HASH], hash);
            }
            inventory.add_if_absent(item.dependent(
                REPLICA_SET,
                &name,
                json!({"spec": {"selector": selector}}),
            ));
        }
        STATEFUL_SET => template.set_label(REVISION_HASH, &hash),
        DAEMON_SET => {
            template.set_label(REVISION_HASH, &hash);
            template.set_label("pod-template-generation", "1");
            daemon_set::add_tolerations(&mut template.pod);
        }
        JOB | CRON_JOB => {
            let uid = uid.map_or_else(|| template.hash(), String::from);
            // A CronJob's run is a Job of the same name.
            template.set_owner(JOB, &item.name, head.metadata.uid.as_deref());
            job::add_labels(&mut template.pod, &item.name, &uid);
        }
        _ => {}
    }
    template
}
