//! Short ways to write PodGroups, their pods and ElasticQuotas.

use serde_json::{Value, json};

use crate::objects::{Extend, object, pod};
use crate::{Api, ControlPlane, eventually};

const OF_PLUGINS: &str = "scheduling.x-k8s.io/v1alpha1";
const OF_VOLCANO: &str = "scheduling.volcano.sh/v1beta1";

/// The flags with which kube-apiserver 1.37 has Kubernetes' own PodGroup.
pub const NATIVE_FLAGS: [&str; 2] = [
    "--feature-gates=GenericWorkload=true,TopologyAwareWorkloadScheduling=true",
    "--runtime-config=scheduling.k8s.io/v1beta1=true",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Kubernetes,
    Plugins,
    Volcano,
}

impl Flavour {
    /// A control plane with every API that it can have, and Kubernetes' own if that is among them.
    pub fn start_plane() -> (ControlPlane, Self) {
        let has_own = ControlPlane::minor_version() >= 37;
        let plane = ControlPlane::start_with(if has_own { &NATIVE_FLAGS } else { &[] });
        install_definitions(&plane.api);
        (
            plane,
            if has_own {
                Self::Kubernetes
            } else {
                Self::Plugins
            },
        )
    }

    pub fn group(self, name: &str, min: usize) -> Value {
        let (version, spec) = match self {
            Self::Kubernetes => (
                "scheduling.k8s.io/v1beta1",
                json!({"schedulingPolicy": {"gang": {"minCount": min}}}),
            ),
            Self::Plugins => (OF_PLUGINS, json!({"minMember": min})),
            Self::Volcano => (OF_VOLCANO, json!({"minMember": min})),
        };
        object(
            &format!("{version}/PodGroup"),
            name,
            json!({"metadata": {"namespace": "default"}, "spec": spec}),
        )
    }

    pub fn join(self, pod: Value, group: &str) -> Value {
        match self {
            Self::Kubernetes => pod.spec(json!({"schedulingGroup": {"podGroupName": group}})),
            Self::Plugins => pod.label("scheduling.x-k8s.io/pod-group", group),
            Self::Volcano => pod.annotation("scheduling.k8s.io/group-name", group),
        }
    }

    /// The pod `GROUP-NUMBER`, which requests one CPU.
    pub fn member(self, group: &str, number: usize) -> Value {
        self.join(pod(&format!("{group}-{number}"), "1"), group)
    }

    /// A group, and as many members as its minimum.
    pub fn gang(self, name: &str, size: usize) -> Vec<Value> {
        let members = (0..size).map(|number| self.member(name, number));
        [self.group(name, size)]
            .into_iter()
            .chain(members)
            .collect()
    }
}

/// The namespace's quota of CPUs.
pub fn quota(namespace: &str, min: u32, max: u32) -> Value {
    let spec = json!({"min": {"cpu": min.to_string()}, "max": {"cpu": max.to_string()}});
    object(
        &format!("{OF_PLUGINS}/ElasticQuota"),
        "quota",
        json!({"metadata": {"namespace": namespace}, "spec": spec}),
    )
}

/// Gives the server the PodGroups of scheduler-plugins and Volcano, and ElasticQuota.
pub fn install_definitions(api: &Api) {
    for (version, kind) in [
        (OF_PLUGINS, "PodGroup"),
        (OF_VOLCANO, "PodGroup"),
        (OF_PLUGINS, "ElasticQuota"),
    ] {
        let (group, name) = version.split_once('/').unwrap();
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let served = json!({"name": name, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]});
        api.create(&object(
            "apiextensions.k8s.io/v1/CustomResourceDefinition",
            &format!("{plural}.{group}"),
            json!({"spec": spec}),
        ));
        eventually("the new kind", || {
            api.try_get(&format!("/apis/{version}/{plural}"))?;
            api.try_get(&format!("/apis/{version}"))?
                .to_string()
                .contains(&plural)
                .then_some(())
        });
    }
}
