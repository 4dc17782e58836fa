//! A ResourceQuota adds up the pods of its namespace, and refuses one that would exceed it.

use std::collections::BTreeMap;

use berth_cluster::{Name, Pod, Resources};
use serde_json::{Value, json};

use super::limit_range::total_limits;
use crate::amounts::{amount, written};
use crate::error::Error;
use crate::inventory::Item;
use crate::json::{containers, items, members, text};

const AFFINITY_LISTS: [&str; 2] = [
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
];

#[derive(Clone)]
pub struct Quota {
    name: String,
    /// Each as an item of `scopeSelector.matchExpressions`.
    scopes: Vec<Value>,
    bounds: Vec<Bound>,
    /// What each pod counts towards each bound, by UID.
    charges: BTreeMap<Name, Vec<i64>>,
}

/// A key of `spec.hard` that is about pods.
#[derive(Clone)]
struct Bound {
    key: String,
    /// `requests`, `limits` or `pods`.
    side: &'static str,
    resource: String,
    hard: i64,
    used: i64,
    /// What the quota's status gives as used.
    reported: i64,
}

/// The side and the resource that a key of `spec.hard` bounds. None if it is not about pods.
pub fn subject_of(key: &str) -> Option<(&'static str, &str)> {
    match key.split_once('.') {
        _ if key == "pods" || key == "count/pods" => Some(("pods", "pods")),
        _ if key == "requests.storage" => None,
        Some(("requests", resource)) => Some(("requests", resource)),
        Some(("limits", resource)) => Some(("limits", resource)),
        _ if ["cpu", "memory", "ephemeral-storage"].contains(&key) => Some(("requests", key)),
        _ => key.starts_with("hugepages-").then_some(("requests", key)),
    }
}

impl Quota {
    pub fn new(item: &Item) -> Result<Self, Error> {
        let quota = item.value()?;
        let spec = &quota["spec"];
        let mut bounds = Vec::new();
        for (key, hard) in members(&spec["hard"]) {
            let Some((side, resource)) = subject_of(key) else {
                continue;
            };
            let Some(hard) = amount(resource, hard) else {
                return Err(item.error(format!("spec.hard.{key}: {hard} is not a quantity")));
            };
            bounds.push(Bound {
                key: key.clone(),
                side,
                resource: resource.into(),
                hard,
                used: 0,
                reported: amount(resource, &quota["status"]["used"][key]).unwrap_or(0),
            });
        }
        let scopes = items(&spec["scopes"]).iter();
        let scopes = scopes.map(|name| json!({"scopeName": name, "operator": "Exists"}));
        let expressions = items(&spec["scopeSelector"]["matchExpressions"]);
        Ok(Self {
            name: item.name.clone(),
            scopes: scopes.chain(expressions.iter().cloned()).collect(),
            bounds,
            charges: BTreeMap::new(),
        })
    }

    /// For after the existing pods have been charged: the input may lack some that the status counts.
    pub fn trust_status(&mut self) {
        for bound in &mut self.bounds {
            bound.used = bound.used.max(bound.reported);
        }
    }

    /// What the pod would count towards each bound. None if it is out of scope. `spec` is its spec.
    fn charge_for(&self, pod: &Pod, spec: &Value) -> Option<Vec<i64>> {
        if !self
            .scopes
            .iter()
            .all(|scope| is_in_scope(scope, pod, spec))
        {
            return None;
        }
        let has_limits = self.bounds.iter().any(|bound| bound.side == "limits");
        let limits = if has_limits {
            total_limits(spec)
        } else {
            Resources::default()
        };
        let charge = |bound: &Bound| match bound.side {
            "requests" => pod.requests.get(&bound.resource),
            "limits" => limits.get(&bound.resource),
            _ => 1,
        };
        Some(self.bounds.iter().map(charge).collect())
    }

    /// Why the pod is refused, if it is.
    pub fn check(&self, pod: &Pod, spec: &Value) -> Option<String> {
        let charge = self.charge_for(pod, spec)?;
        let name = &self.name;
        if let Some(missing) = self.bounds.iter().find_map(|bound| bound.unstated_in(spec)) {
            return Some(format!("failed quota: {name}: must specify {missing}"));
        }
        let exceeded: Vec<_> = (self.bounds.iter().zip(charge))
            .filter(|(bound, charge)| {
                *charge > 0 && bound.used.saturating_add(*charge) > bound.hard
            })
            .collect();
        if exceeded.is_empty() {
            return None;
        }
        let list = |pick: fn(&Bound, i64) -> i64| {
            let entry = |(bound, charge): &(&Bound, i64)| {
                format!(
                    "{}={}",
                    bound.key,
                    written(&bound.resource, pick(bound, *charge))
                )
            };
            exceeded.iter().map(entry).collect::<Vec<_>>().join(",")
        };
        Some(format!(
            "exceeded quota: {name}, requested: {}, used: {}, limited: {}",
            list(|_, charge| charge),
            list(|bound, _| bound.used),
            list(|bound, _| bound.hard)
        ))
    }

    pub fn charge(&mut self, pod: &Pod, spec: &Value) {
        let Some(charge) = self.charge_for(pod, spec) else {
            return;
        };
        for (bound, amount) in self.bounds.iter_mut().zip(&charge) {
            bound.used = bound.used.saturating_add(*amount);
        }
        self.charges.insert(pod.uid.clone(), charge);
    }

    /// Returns whether the pod had been charged.
    pub fn release(&mut self, uid: &str) -> bool {
        let Some(charge) = self.charges.remove(uid) else {
            return false;
        };
        for (bound, amount) in self.bounds.iter_mut().zip(charge) {
            bound.used = bound.used.saturating_sub(amount);
        }
        true
    }
}

impl Bound {
    /// Under a bound on CPU or memory, each container must state its own, unless the pod does.
    fn unstated_in(&self, spec: &Value) -> Option<String> {
        let is_required = ["cpu", "memory"].contains(&&*self.resource)
            && members(&spec["resources"]).next().is_none();
        let silent =
            containers(spec).filter(|it| it["resources"][self.side][&self.resource].is_null());
        let names: Vec<_> = silent.map(|container| text(&container["name"])).collect();
        (is_required && !names.is_empty()).then(|| format!("{} for: {}", self.key, names.join(",")))
    }
}

fn is_in_scope(scope: &Value, pod: &Pod, spec: &Value) -> bool {
    let is_best_effort = || pod.field("status.qosClass").as_deref() == Some("BestEffort");
    let class = &spec["priorityClassName"];
    match scope["scopeName"].as_str().unwrap_or_default() {
        "Terminating" => spec["activeDeadlineSeconds"].is_number(),
        "NotTerminating" => !spec["activeDeadlineSeconds"].is_number(),
        "BestEffort" => is_best_effort(),
        "NotBestEffort" => !is_best_effort(),
        "PriorityClass" => match scope["operator"].as_str().unwrap_or_default() {
            "In" => items(&scope["values"]).contains(class),
            "NotIn" => !items(&scope["values"]).contains(class),
            "Exists" => class.is_string() && class != "",
            _ => class.is_null() || class == "",
        },
        "CrossNamespacePodAffinity" => has_cross_namespace_term(&spec["affinity"]),
        _ => false,
    }
}

fn has_cross_namespace_term(affinity: &Value) -> bool {
    let rules = [&affinity["podAffinity"], &affinity["podAntiAffinity"]];
    let lists = rules
        .into_iter()
        .flat_map(|it| AFFINITY_LISTS.map(|list| &it[list]));
    lists.flat_map(items).any(|item| {
        let term = item.get("podAffinityTerm").unwrap_or(item);
        !items(&term["namespaces"]).is_empty() || term["namespaceSelector"].is_object()
    })
}
