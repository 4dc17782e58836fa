//! Names a workload as people do: `deploy/web` on the command line, and `shop/deployment/web` in output.

use std::fmt;

use berth_cluster::Pod;

/// Each kind with its short name.
const KINDS: [(&str, &str); 8] = [
    ("pod", "po"),
    ("deployment", "deploy"),
    ("replicaset", "rs"),
    ("statefulset", "sts"),
    ("daemonset", "ds"),
    ("replicationcontroller", "rc"),
    ("job", "job"),
    ("cronjob", "cj"),
];

/// A workload, or a single pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadName {
    pub namespace: String,
    /// In lower case, and without its API group.
    pub kind: String,
    pub name: String,
}

impl WorkloadName {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            kind: kind.to_lowercase(),
            name: name.into(),
        }
    }

    /// The one that made a pod. A ReplicaSet named `DEPLOYMENT-HASH` stands for its Deployment.
    pub fn of(pod: &Pod) -> Option<Self> {
        let owner = pod.owner()?;
        let hash = pod.labels().get("pod-template-hash");
        let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        Some(match deployment.filter(|_| owner.kind == "ReplicaSet") {
            Some(name) => Self::new(&pod.namespace, "deployment", name),
            None => Self::new(&pod.namespace, &owner.kind, &owner.name),
        })
    }

    /// Reads `KIND/NAME` as kubectl does, or `NAMESPACE/KIND/NAME`.
    ///
    /// Without a namespace, the kind must be a built-in one, and the result's namespace is empty.
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, name) = text.rsplit_once('/')?;
        let (namespace, kind) = rest.split_once('/').unwrap_or(("", rest));
        let kind = kind.split('.').next()?.to_lowercase();
        let is_spelt = |(long, short): &(&str, &str)| {
            kind == *long || kind == *short || kind.strip_suffix('s') == Some(long)
        };
        match KINDS.into_iter().find(is_spelt) {
            Some((long, _)) => Some(Self::new(namespace, long, name)),
            None if namespace.is_empty() => None,
            None => Some(Self::new(namespace, &kind, name)),
        }
    }

    /// Whether it names the same as `other`. An empty namespace stands for any.
    pub fn matches(&self, other: &Self) -> bool {
        (&self.kind, &self.name) == (&other.kind, &other.name)
            && (self.namespace.is_empty() || self.namespace == other.namespace)
    }

    /// Whether it is this pod, its owner, or its owner's Deployment.
    pub fn includes(&self, pod: &Pod) -> bool {
        if self.kind == "pod" {
            return self.matches(&Self::new(&pod.namespace, "pod", &pod.name));
        }
        let Some(owner) = pod
            .owner()
            .filter(|owner| owner.name.starts_with(&self.name))
        else {
            return false;
        };
        self.matches(&Self::new(&pod.namespace, &owner.kind, &owner.name))
            || Self::of(pod).is_some_and(|workload| self.matches(&workload))
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(formatter, "{}/", self.namespace)?;
        }
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}
