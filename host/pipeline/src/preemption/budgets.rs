//! PodDisruptionBudgets, which preemption respects where it can.

use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Name, Object, Pod, Selector};
use serde::de::DeserializeOwned;

/// The cluster's disruption budgets.
pub(super) struct Budgets(Vec<Budget>);

struct Budget {
    namespace: Name,
    selector: Selector,
    allowed: i64,
    /// Pods that the API server has charged to the budget already.
    disrupted: serde_json::Map<String, serde_json::Value>,
}

impl Budgets {
    pub fn of(cluster: &Cluster) -> Self {
        let objects = cluster.objects().all(Kind::disruption_budget().as_str());
        Self(objects.filter_map(Budget::parse).collect())
    }

    /// For each pod, whether evicting it after those before it would overdraw a budget.
    pub fn violations<'a>(&self, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<bool> {
        let mut allowed: Vec<i64> = self.0.iter().map(|budget| budget.allowed).collect();
        let mut violations = Vec::new();
        for pod in pods {
            let mut overdraws = false;
            for (budget, allowed) in self.0.iter().zip(&mut allowed) {
                if budget.covers(pod) {
                    *allowed = allowed.saturating_sub(1);
                    overdraws |= *allowed < 0;
                }
            }
            violations.push(overdraws);
        }
        violations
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
        self.namespace == pod.namespace
            && !pod.labels().is_empty()
            && self.selector.matches(pod.labels())
            && !self.disrupted.contains_key(&*pod.name)
    }
}

fn field<T: DeserializeOwned>(object: &Object, path: &str) -> Option<T> {
    serde_json::from_str(&object.field(path)?).ok()
}
