//! PodDisruptionBudgets, which preemption respects where it can.

use std::sync::Arc;

use berth_cluster::{Cluster, Generation, Kind, Name, Object, Pod, Selector};
use foldhash::HashMap;
use serde::de::DeserializeOwned;

/// The cluster's disruption budgets, indexed so that a pod is matched only against likely ones.
#[derive(Default)]
pub(super) struct Budgets {
    all: Vec<Budget>,
    by_namespace: HashMap<Name, Postings>,
    synced: Generation,
}

/// Positions in `Budgets::all`.
#[derive(Default)]
struct Postings {
    /// By the key and then the value of one label that the budget's pods must have.
    by_label: HashMap<Box<str>, HashMap<Box<str>, Vec<usize>>>,
    others: Vec<usize>,
}

struct Budget {
    namespace: Name,
    selector: Selector,
    allowed: i64,
    /// Pods that the API server has charged to the budget already.
    disrupted: serde_json::Map<String, serde_json::Value>,
}

impl Budgets {
    /// Reads the budgets again if any has changed, and returns whether one has.
    pub fn refresh(&mut self, cluster: &Cluster) -> bool {
        let kind = Kind::disruption_budget();
        if !cluster.kind_has_changed(kind.as_str(), self.synced) {
            return false;
        }
        self.synced = cluster.generation();
        self.all = cluster
            .objects()
            .all(kind.as_str())
            .filter_map(Budget::parse)
            .collect();
        self.by_namespace.clear();
        for (position, budget) in self.all.iter().enumerate() {
            let postings = self
                .by_namespace
                .entry(budget.namespace.clone())
                .or_default();
            postings.add(position, &budget.selector);
        }
        true
    }

    /// For each pod, whether evicting it after those before it would overdraw a budget.
    pub fn violations<'a>(&self, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<bool> {
        let mut evicted: HashMap<usize, i64> = HashMap::default();
        let mut violations = Vec::new();
        for pod in pods {
            let postings = self.by_namespace.get(&pod.namespace);
            let mut overdraws = false;
            for position in postings.into_iter().flat_map(|it| it.candidates_for(pod)) {
                let budget = &self.all[position];
                if budget.covers(pod) {
                    let evicted = evicted.entry(position).or_default();
                    *evicted += 1;
                    overdraws |= *evicted > budget.allowed;
                }
            }
            violations.push(overdraws);
        }
        violations
    }
}

impl Postings {
    fn add(&mut self, position: usize, selector: &Selector) {
        // Many budgets may share one label, such as that of their Helm release.
        let crowding = |(key, values): &(&str, &[Box<str>])| -> usize {
            values
                .iter()
                .map(|value| self.with_label(key, value).len())
                .sum()
        };
        let Some((key, values)) = selector.listings().min_by_key(crowding) else {
            return self.others.push(position);
        };
        for value in values {
            let by_value = self.by_label.entry(key.into()).or_default();
            let positions = by_value.entry(value.clone()).or_default();
            if positions.last() != Some(&position) {
                positions.push(position);
            }
        }
    }

    fn with_label(&self, key: &str, value: &str) -> &[usize] {
        let positions = self
            .by_label
            .get(key)
            .and_then(|by_value| by_value.get(value));
        positions.map_or(&[], Vec::as_slice)
    }

    fn candidates_for(&self, pod: &Pod) -> impl Iterator<Item = usize> {
        let by_label = pod
            .labels()
            .iter()
            .flat_map(|(key, value)| self.with_label(key, value));
        by_label.chain(&self.others).copied()
    }
}

impl Budget {
    /// None for a budget without a selector, which covers nothing here, as in kube-scheduler.
    fn parse(object: &Object) -> Option<Self> {
        let selector: Selector = field(object, "spec.selector")?;
        if selector.is_empty() {
            return None;
        }
        Some(Self {
            namespace: object.namespace.clone(),
            selector,
            allowed: field(object, "status.disruptionsAllowed").unwrap_or(0),
            disrupted: field(object, "status.disruptedPods").unwrap_or_default(),
        })
    }

    fn covers(&self, pod: &Pod) -> bool {
        !pod.labels().is_empty()
            && self.selector.matches(pod.labels())
            && !self.disrupted.contains_key(&*pod.name)
    }
}

fn field<T: DeserializeOwned>(object: &Object, path: &str) -> Option<T> {
    serde_json::from_str(&object.field(path)?).ok()
}
