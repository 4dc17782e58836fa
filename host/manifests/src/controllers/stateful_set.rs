//! How a StatefulSet fills its ordinals, and replaces its pods from the highest down.

use serde_json::{Value, json};

use super::replicas::Revision::{Current, Old};
use super::replicas::{Replicas, Step};
use super::spec::{Count, Spec};
use crate::json::{items, set};

#[derive(Clone)]
pub struct Ordinals {
    /// Whether a pod is made only once all before it are ready.
    is_ordered: bool,
    /// Ordinals below this one keep their old pods.
    partition: usize,
    max_unavailable: usize,
}

impl Ordinals {
    pub fn new(wanted: usize, spec: &Spec) -> Self {
        let rolling = &spec.strategy.rolling_update;
        let max_unavailable = rolling.max_unavailable.unwrap_or(Count::Pods(1));
        Self {
            is_ordered: spec.pod_management_policy != "Parallel",
            partition: spec.ordinals.start as usize + rolling.partition as usize,
            max_unavailable: max_unavailable.rounded_down(wanted).max(1),
        }
    }

    pub fn steps(&self, replicas: &Replicas) -> Vec<Step> {
        let create = |slot: &usize| {
            let revision = if *slot < self.partition { Old } else { Current };
            Step::Create(Some(*slot), revision)
        };
        if let Some(first) = replicas.vacant().first() {
            if !self.is_ordered {
                return replicas.vacant().iter().map(create).collect();
            }
            let mut unready = [Old, Current]
                .into_iter()
                .filter_map(|it| replicas.unready(it).first());
            let is_due = unready.all(|(slot, _)| slot > first);
            return Vec::from_iter(is_due.then(|| create(first)));
        }

        let unavailable = if self.is_ordered {
            replicas.all_unready()
        } else {
            replicas.unready(Current).len()
        };
        let highest = replicas.ready(Old).last().max(replicas.unready(Old).last());
        let next = highest
            .filter(|(slot, _)| *slot >= self.partition && unavailable < self.max_unavailable);
        Vec::from_iter(next.map(Step::delete))
    }

    /// How many old pods it still has to replace.
    pub fn outdated(&self, replicas: &Replicas) -> usize {
        let old = replicas.ready(Old).iter().chain(replicas.unready(Old));
        old.filter(|(slot, _)| *slot >= self.partition).count()
    }
}

pub fn ordinal_of(pod: &str, set: &str) -> Option<usize> {
    pod.strip_prefix(set)?.strip_prefix('-')?.parse().ok()
}

/// Gives a pod its labels and its volumes, and returns the claims that those need, by name.
pub fn give_identity(
    pod: &mut Value,
    name: &str,
    ordinal: usize,
    claims: &[Value],
) -> Vec<(String, Value)> {
    set(
        pod,
        &["metadata", "labels", "statefulset.kubernetes.io/pod-name"],
        name,
    );
    set(
        pod,
        &["metadata", "labels", "apps.kubernetes.io/pod-index"],
        ordinal.to_string(),
    );
    let mut needed = Vec::new();
    let mut volumes = Vec::new();
    for template in claims {
        let volume = template["metadata"]["name"].as_str().unwrap_or_default();
        let claim = format!("{volume}-{name}");
        volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
        needed.push((claim, template.clone()));
    }
    // The claims come first, and replace the template's volumes of the same names.
    for own in items(&pod["spec"]["volumes"]) {
        if volumes.iter().all(|it| it["name"] != own["name"]) {
            volumes.push(own.clone());
        }
    }
    if !volumes.is_empty() {
        set(pod, &["spec", "volumes"], volumes);
    }
    needed
}
