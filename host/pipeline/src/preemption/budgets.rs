//! PodDisruptionBudgets, which preemption respects where it can.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, Generation, Kind, Name, Object, Pod, Selector};
use foldhash::{HashMap, HashSet};
use serde::de::{DeserializeOwned, IgnoredAny};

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

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Budget {
    namespace: Name,
    name: Name,
    selector: Selector,
    allowed: i64,
    /// Pods that the API server has charged to the budget already.
    disrupted: Vec<String>,
}

impl Budgets {
    /// Reads the budgets again if any has changed, and returns the versions that came or went.
    pub fn refresh(&mut self, cluster: &Cluster) -> Vec<Budget> {
        let kind = Kind::disruption_budget();
        if !cluster.kind_has_changed(kind.as_str(), self.synced) {
            return Vec::new();
        }
        self.synced = cluster.generation();
        let old = std::mem::take(&mut self.all);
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

        let [old, new] = [&old, &self.all].map(|all| all.iter().collect::<HashSet<_>>());
        old.symmetric_difference(&new)
            .map(|budget| (*budget).clone())
            .collect()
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
        let disrupted: BTreeMap<String, IgnoredAny> =
            field(object, "status.disruptedPods").unwrap_or_default();
        Some(Self {
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            selector,
            allowed: field(object, "status.disruptionsAllowed").unwrap_or(0),
            disrupted: disrupted.into_keys().collect(),
        })
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.namespace
            && !pod.labels().is_empty()
            && self.selector.matches(pod.labels())
            && !self.disrupted.iter().any(|name| **name == *pod.name)
    }
}

fn field<T: DeserializeOwned>(object: &Object, path: &str) -> Option<T> {
    serde_json::from_str(&object.field(path)?).ok()
}
