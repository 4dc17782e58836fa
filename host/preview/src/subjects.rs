//! Which pods `berth explain` is asked about, and which of them are alike.

use berth_cluster::Pod;
use berth_manifests::WorkloadName;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// What the command line names.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    /// `NAME`, `NAMESPACE/NAME` or `KIND/NAME`. None stands for all pending pods.
    pub target: Option<String>,
    /// None stands for any.
    pub namespace: Option<String>,
}

/// Replicas for which one explanation will do.
#[derive(Serialize, Deserialize)]
pub struct Alike {
    pub workload: Option<String>,
    /// Each as `NAMESPACE/NAME`.
    pub pods: Vec<String>,
}

impl Subject {
    /// Of a workload, it takes the pending pods, or else one that runs. The error says that there is none.
    pub fn select<'a>(&self, pods: impl Iterator<Item = &'a Pod>) -> Result<Vec<&'a Pod>, String> {
        let pods: Vec<_> = pods.filter(|pod| !pod.finished).collect();
        let is_pending = |pod: &Pod| pod.node_name.is_none() && !pod.terminating;
        let is_in_scope = |pod: &Pod| {
            self.namespace
                .as_ref()
                .is_none_or(|it| **it == *pod.namespace)
        };
        let those = |wanted: &dyn Fn(&Pod) -> bool| {
            Vec::from_iter(pods.iter().copied().filter(|pod| wanted(pod)))
        };
        let Some(target) = &self.target else {
            return Ok(those(&|pod| is_pending(pod) && is_in_scope(pod)));
        };

        // A namespace may have the name of a kind, and then its pod is meant.
        let named = match target.split_once('/') {
            Some((namespace, name)) => {
                those(&|pod| (&*pod.namespace, &*pod.name) == (namespace, name))
            }
            None => those(&|pod| *pod.name == **target && is_in_scope(pod)),
        };
        if !named.is_empty() {
            return of_one_namespace(named, target);
        }
        let Some(mut workload) = WorkloadName::parse(target) else {
            let namespace = self.namespace.as_ref().filter(|_| !target.contains('/'));
            let prefix = namespace.map(|it| format!("{it}/")).unwrap_or_default();
            return Err(format!("there is no unfinished pod {prefix}{target}"));
        };
        if workload.namespace.is_empty() {
            workload.namespace = self.namespace.clone().unwrap_or_default();
        }
        let mut members = of_one_namespace(those(&|pod| workload.includes(pod)), target)?;
        if members.iter().any(|pod| is_pending(pod)) {
            members.retain(|pod| is_pending(pod));
        } else {
            members.sort_by_key(|pod| (pod.terminating, &pod.name));
            members.truncate(1);
        }
        match (members.is_empty(), &*workload.kind) {
            (true, "pod") => Err(format!("there is no unfinished {workload}")),
            (true, _) => Err(format!("there is no unfinished pod of {workload}")),
            _ => Ok(members),
        }
    }
}

/// A name that is in several namespaces means the one in `default`, as it does for kubectl.
fn of_one_namespace<'a>(mut pods: Vec<&'a Pod>, target: &str) -> Result<Vec<&'a Pod>, String> {
    if pods.iter().any(|pod| *pod.namespace == *"default") {
        pods.retain(|pod| *pod.namespace == *"default");
    }
    match pods.iter().find(|pod| pod.namespace != pods[0].namespace) {
        Some(other) => Err(format!(
            "{target} is in several namespaces, such as {}; name one with -n",
            other.namespace
        )),
        None => Ok(pods),
    }
}

impl Alike {
    /// In the order of each group's first pod.
    pub fn group<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Self> {
        const TRAITS: [&str; 5] = [
            "requests",
            "claims",
            "spec.affinity",
            "spec.schedulingGates",
            "metadata.ownerReferences",
        ];
        let mut groups = IndexMap::<_, Self>::new();
        for pod in pods {
            let workload = WorkloadName::of(pod).map(|it| it.to_string());
            let kin = workload.clone().unwrap_or_else(|| pod.to_string());
            let group = groups.entry((kin, TRAITS.map(|path| pod.field(path))));
            let pods = Vec::new();
            group
                .or_insert(Self { workload, pods })
                .pods
                .push(pod.to_string());
        }
        groups.into_values().collect()
    }
}
