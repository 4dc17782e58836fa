//! The API server's defaulting and admission of a new pod, as far as they bear on its placement.

mod classes;
mod defaults;
mod limit_range;
mod quota;

pub use defaults::apply_defaults;
pub use quota::subject_of;

use std::collections::{HashMap, HashSet};

use berth_cluster::{Node, Path, Pod};
use serde_json::Value;

use self::classes::Classes;
use self::defaults::LOST_NODE_TAINTS;
use self::limit_range::Limit;
use self::quota::Quota;
use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::json::parsed;

/// Admission changes a pod only if its JSON has one of these, or if the cluster has defaults for
/// all pods. Any other pod is spared a slow trip through a `Value`.
const TRIGGERS: [&str; 5] = [
    "\"limits\"",
    "hostNetwork",
    "priorityClassName",
    "runtimeClassName",
    "atchLabelKeys", // Both matchLabelKeys and mismatchLabelKeys.
];

/// The input's classes, LimitRanges and ResourceQuotas. The last two are by namespace.
#[derive(Clone)]
pub struct Admission {
    classes: Classes,
    limits: HashMap<String, Vec<Limit>>,
    quotas: HashMap<String, Vec<Quota>>,
    /// Whether a node is down. Otherwise the default tolerations make no difference.
    has_lost_nodes: bool,
    warnings: HashSet<String>,
}

/// A pod as the API server would store it.
pub struct Admitted {
    pub pod: Pod,
    /// Why it is refused, however much quota is left.
    pub refusal: Option<String>,
}

impl Admission {
    pub fn new(inventory: &Inventory, nodes: &[Node]) -> Result<Self, Error> {
        let mut limits = HashMap::<_, Vec<_>>::new();
        for item in inventory.all("v1/LimitRange") {
            let of_namespace = limits.entry(item.namespace.clone()).or_default();
            of_namespace.extend(Limit::all_of(item)?);
        }
        let mut quotas = HashMap::<_, Vec<_>>::new();
        for item in inventory.all("v1/ResourceQuota") {
            let of_namespace = quotas.entry(item.namespace.clone()).or_default();
            of_namespace.push(Quota::new(item)?);
        }
        let mut taints = nodes
            .iter()
            .filter_map(|node| node.raw_field("spec.taints"));
        Ok(Self {
            classes: Classes::new(inventory)?,
            limits,
            quotas,
            has_lost_nodes: taints
                .any(|json| LOST_NODE_TAINTS.iter().any(|key| json.contains(key))),
            warnings: HashSet::new(),
        })
    }

    /// Everything but the quotas, which depend on the other pods.
    pub fn admit(&mut self, item: &Item) -> Result<Admitted, Error> {
        let is_plain = !self.classes.has_default()
            && !self.has_lost_nodes
            && !self.limits.contains_key(&item.namespace)
            && !TRIGGERS.iter().any(|it| item.json.contains(it));
        if is_plain {
            let pod = Pod::parse(&item.json).map_err(|error| item.error(error))?;
            return Ok(Admitted { pod, refusal: None });
        }
        let mut value = item.value()?;
        let is_new = value["metadata"].get("resourceVersion").is_none();
        let lacking = self.classes.missing(&value["spec"]);
        let mut refusal = self.mutate(&mut value, &item.namespace);
        let pod = Pod::parse(&value.to_string()).map_err(|error| item.error(error))?;
        for warning in lacking.into_iter().filter(|_| is_new) {
            // One pod stands for all that lack the same.
            if self.warnings.insert(warning.clone()) {
                item.warn(warning);
            }
        }
        let spec = &value["spec"];
        let mut limits = self.limits.get(&item.namespace).into_iter().flatten();
        if is_new && refusal.is_none() {
            refusal = limit_range::check_requests(spec)
                .or_else(|| limits.find_map(|it| it.check(&pod, spec)));
        }
        Ok(Admitted { pod, refusal })
    }

    /// Gives the pod its defaults. Returns why it is refused, if that shows already.
    pub fn mutate(&self, pod: &mut Value, namespace: &str) -> Option<String> {
        // A pod that comes from a cluster has been through admission already.
        let is_new = pod["metadata"].get("resourceVersion").is_none();
        let labels = pod["metadata"]["labels"].clone();
        let spec = pod.get_mut("spec").filter(|spec| spec.is_object())?;
        defaults::default_containers(spec);
        for limit in self
            .limits
            .get(namespace)
            .into_iter()
            .flatten()
            .filter(|_| is_new)
        {
            limit.give_defaults(spec);
        }
        defaults::default_pod_requests(spec);
        self.classes.set_priority(spec);
        if !is_new {
            return None;
        }
        if self.has_lost_nodes {
            defaults::tolerate_lost_nodes(spec);
        }
        defaults::merge_label_keys(spec, &labels);
        self.classes.apply_runtime(spec)
    }

    /// Counts the pods that exist already, whether or not they are within their quotas.
    pub fn charge_existing<'a>(&mut self, pods: impl Iterator<Item = &'a Pod>) {
        for pod in pods {
            if let Some(quotas) = self.quotas.get_mut(&*pod.namespace) {
                let spec = spec_of(pod);
                quotas.iter_mut().for_each(|quota| quota.charge(pod, &spec));
            }
        }
        self.quotas
            .values_mut()
            .flatten()
            .for_each(Quota::trust_status);
    }

    /// Counts a new pod, or else says which quota refuses it.
    pub fn charge(&mut self, pod: &Pod) -> Result<(), String> {
        let Some(quotas) = self.quotas.get_mut(&*pod.namespace) else {
            return Ok(());
        };
        let spec = spec_of(pod);
        if let Some(refusal) = quotas.iter().find_map(|quota| quota.check(pod, &spec)) {
            return Err(refusal);
        }
        quotas.iter_mut().for_each(|quota| quota.charge(pod, &spec));
        Ok(())
    }

    /// Stops counting a pod that has gone, and returns whether that frees any quota.
    pub fn release(&mut self, namespace: &str, uid: &str) -> bool {
        let mut has_freed = false;
        for quota in self.quotas.get_mut(namespace).into_iter().flatten() {
            has_freed |= quota.release(uid);
        }
        has_freed
    }
}

fn spec_of(pod: &Pod) -> Value {
    parsed(pod.raw_field(Path::new("spec")))
}
