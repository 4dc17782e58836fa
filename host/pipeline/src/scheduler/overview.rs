//! Gathers an [`Overview`]. Its time grows with the nodes and the pending pods, and with all pods if there are quotas.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, NodeId, Object, Resources};
use foldhash::HashMap;
use serde_json::Value;

use super::{GATED, Scheduler};
use crate::overview::{GangState, NodeState, Overview, PendingCause, QuotaAmounts, QuotaState};
use crate::pod_state::QueuedPod;

const MAX_CAUSES: usize = 50;
const MAX_EXAMPLES: usize = 5;
const MAX_GANGS: usize = 100;
const MAX_EXTENDED_RESOURCES: usize = 5;
const ELASTIC_QUOTA: &str = "scheduling.x-k8s.io/v1alpha1/ElasticQuota";

impl Scheduler {
    pub(super) fn gather_overview(&self) -> Overview {
        let cluster = self.core.cluster();
        let pending = self
            .queue
            .pods()
            .filter(|it| self.core.profiles.find(&it.pod).is_some());
        let pending: Vec<_> = pending.collect();
        let mut gangs = self.gang_states();
        let gang_count = gangs.len();
        gangs.truncate(MAX_GANGS);
        let resources = resources_of(cluster);
        let nodes =
            (0..cluster.node_count() as NodeId).map(|id| node_state(cluster, id, &resources));
        Overview {
            placed_pods: cluster.placements().len(),
            pending_pods: pending.len(),
            causes: causes(&pending),
            gang_count,
            gangs,
            quotas: quota_states(cluster),
            nodes: nodes.collect(),
            resources,
        }
    }

    fn gang_states(&self) -> Vec<GangState> {
        let mut states = Vec::new();
        for (key, gang) in self.gangs.iter().filter(|(_, gang)| !gang.has_no_pods()) {
            states.push(GangState {
                name: format!("{}/{}", key.namespace, key.name),
                minimum: gang.group().map(|group| group.min_members),
                bound: gang.bound.len(),
                pending: gang.unbound.len(),
                message: gang.obstacle.as_ref().map(|(_, message)| message.clone()),
            });
        }
        states.sort_by(|a, b| (a.message.is_none(), &a.name).cmp(&(b.message.is_none(), &b.name)));
        states
    }
}

fn message_of(queued: &QueuedPod) -> Cow<'_, str> {
    match &queued.reported {
        _ if !queued.pod.gates.is_empty() => {
            format!("{GATED}: {}", queued.pod.gates.join(", ")).into()
        }
        Some((message, _)) => message.into(),
        None => "waiting for its turn".into(),
    }
}

fn causes(pending: &[&QueuedPod]) -> Vec<PendingCause> {
    // Most pods repeat a message word for word, and those are spared the work of taking out its numbers.
    let mut by_message = HashMap::<_, Vec<&QueuedPod>>::default();
    for queued in pending {
        by_message
            .entry(message_of(queued))
            .or_default()
            .push(queued);
    }
    let mut by_cause = BTreeMap::<_, Vec<&QueuedPod>>::new();
    for (message, pods) in by_message {
        by_cause.entry(gist(&message)).or_default().extend(pods);
    }
    let mut groups: Vec<_> = by_cause.into_values().collect();
    groups.sort_by_key(|pods| Reverse(pods.len()));
    groups.truncate(MAX_CAUSES);
    groups.into_iter().map(cause_of).collect()
}

/// A message's parts, without its counts of nodes and its quoted names. Their order follows the counts.
fn gist(message: &str) -> BTreeSet<String> {
    let unquoted: String = message.split('"').step_by(2).collect();
    let is_count = |word: &&str| word.chars().all(|c| c.is_ascii_digit() || c == '/');
    let parts = unquoted
        .split([',', ':', ';'])
        .flat_map(|part| part.split(". "));
    let words = |part: &str| {
        Vec::from_iter(
            part.trim_end_matches('.')
                .split(' ')
                .filter(|it| !is_count(it)),
        )
        .join(" ")
    };
    parts.map(words).collect()
}

fn cause_of(mut pods: Vec<&QueuedPod>) -> PendingCause {
    let count = pods.len();
    if count > MAX_EXAMPLES {
        pods.select_nth_unstable_by_key(MAX_EXAMPLES, |it| (it.queued_at, &it.pod.name));
        pods.truncate(MAX_EXAMPLES);
    }
    pods.sort_by_key(|it| (it.queued_at, &it.pod.name));
    PendingCause {
        message: pods
            .first()
            .map(|it| message_of(it).into())
            .unwrap_or_default(),
        pods: count,
        examples: pods.iter().map(|it| it.pod.to_string()).collect(),
    }
}

/// CPU, memory, pods, and the extended resources that most nodes have.
fn resources_of(cluster: &Cluster) -> Vec<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    let allocatable = cluster.nodes().flat_map(|node| node.allocatable.iter());
    for (name, _) in allocatable.filter(|(name, _)| name.contains('/')) {
        *counts.entry(name).or_default() += 1;
    }
    let mut extended: Vec<_> = counts.keys().copied().collect();
    extended.sort_by_key(|name| Reverse(counts[name]));
    extended.truncate(MAX_EXTENDED_RESOURCES);
    let names = ["cpu", "memory", "pods"].into_iter().chain(extended);
    names.map(String::from).collect()
}

fn node_state(cluster: &Cluster, id: NodeId, resources: &[String]) -> NodeState {
    let node = cluster.node(id);
    let requested = |resource: &str| match resource {
        "pods" => cluster.pods_on(id).len() as i64,
        _ => cluster.requested(&node.name, resource),
    };
    NodeState {
        name: node.name.clone(),
        zone: node
            .field("metadata.labels[topology.kubernetes.io/zone]")
            .unwrap_or_default()
            .into(),
        is_cordoned: node.raw_field("spec.unschedulable") == Some("true"),
        amounts: resources
            .iter()
            .map(|it| [requested(it), node.allocatable.get(it)])
            .collect(),
    }
}

fn quota_states(cluster: &Cluster) -> Vec<QuotaState> {
    let quotas = cluster.objects().all(ELASTIC_QUOTA);
    let mut bounds: BTreeMap<_, _> = quotas
        .map(|quota| (&quota.namespace, bounds_of(quota)))
        .collect();
    if bounds.is_empty() {
        return Vec::new();
    }
    for pod in cluster.placements().map(|placement| &placement.pod) {
        for (resource, amounts) in bounds.get_mut(&pod.namespace).into_iter().flatten() {
            amounts.used = amounts.used.saturating_add(pod.requests.get(resource));
        }
    }
    let state = |(namespace, resources): (&_, _)| QuotaState {
        namespace: Clone::clone(namespace),
        resources,
    };
    bounds.into_iter().map(state).collect()
}

fn bounds_of(quota: &Object) -> BTreeMap<String, QuotaAmounts> {
    let list = |path| {
        let json = quota.field(path).unwrap_or_default();
        serde_json::from_str::<BTreeMap<String, Value>>(&json).unwrap_or_default()
    };
    let amount = |resource: &str, value: &Value| {
        Resources::amount(resource, value.to_string().trim_matches('"'))
    };
    let mut bounds = BTreeMap::<_, QuotaAmounts>::new();
    for (resource, value) in list("spec.min") {
        bounds.entry(resource.clone()).or_default().min = amount(&resource, &value);
    }
    for (resource, value) in list("spec.max") {
        bounds.entry(resource.clone()).or_default().max = amount(&resource, &value);
    }
    bounds
}

#[cfg(test)]
mod tests {
    use super::gist;

    #[test]
    fn counts_and_quoted_names_make_no_new_cause_but_a_resource_does() {
        let cause =
            gist("0/9 nodes are available: 2 Insufficient a.b/mig-1g, 7 claim \"x\" not found.");
        assert_eq!(
            cause,
            gist("0/12 nodes are available: 1 claim \"y\" not found, 11 Insufficient a.b/mig-1g.")
        );
        assert_ne!(
            cause,
            gist("0/9 nodes are available: 2 Insufficient a.b/mig-7g, 7 claim \"x\" not found.")
        );
    }
}
