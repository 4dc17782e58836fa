//! PodGroups. Three APIs have one, and all become the same [`PodGroup`].

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::document::{Document, unquoted};
use super::quantity::Quantity;
use super::{Object, Path, Pod};
use crate::Name;

const REQUIRED_TOPOLOGY: &str = "metadata.annotations[berth.dev/required-topology]";
const PREFERRED_TOPOLOGY: &str = "metadata.annotations[berth.dev/preferred-topology]";

/// The fields that bear on scheduling, and that Berth does not honour.
const IGNORED: [&str; 7] = [
    "networkTopology",
    "parentCompositePodGroupName",
    "priorityClassName",
    "queue",
    "resourceClaims",
    "scheduleTimeoutSeconds",
    "subGroupPolicy",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupApi {
    Kubernetes,
    SchedulerPlugins,
    Volcano,
}

/// Names a PodGroup, which need not exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKey {
    pub api: GroupApi,
    pub namespace: Name,
    pub name: Name,
}

/// What a group asks of the scheduler.
#[derive(Clone, Debug, PartialEq)]
pub struct PodGroup {
    pub uid: Name,
    pub created: Option<jiff::Timestamp>,
    /// At least 1. A group that is no gang is one whose first pod may start alone.
    pub min_members: usize,
    /// Together they are no more than `min_members`.
    pub min_by_role: BTreeMap<String, usize>,
    /// What all its pods will request, those that do not exist yet included.
    pub min_resources: Vec<(String, i64)>,
    /// A node label, whose value must be the same for all members.
    pub required_topology: Option<String>,
    pub preferred_topology: Option<String>,
    /// Preemption may not take even the pods above its minimum alone.
    pub is_indivisible: bool,
    /// The keys of its `spec` that have no effect.
    pub ignored: Vec<&'static str>,
}

/// The keys of all three APIs. None means two things.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    min_member: Option<u32>,
    min_task_member: Option<BTreeMap<String, u32>>,
    min_resources: Option<BTreeMap<String, Value>>,
    scheduling_policy: Policy,
    scheduling_constraints: Value,
    disruption_mode: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    gang: Option<Gang>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gang {
    min_count: u32,
}

impl GroupApi {
    pub const ALL: [Self; 3] = [Self::Kubernetes, Self::SchedulerPlugins, Self::Volcano];

    /// The kind of its groups in each version that Berth reads, the newest first.
    pub fn kinds(self) -> &'static [&'static str] {
        match self {
            Self::Kubernetes => &[
                "scheduling.k8s.io/v1beta1/PodGroup",
                "scheduling.k8s.io/v1alpha2/PodGroup",
            ],
            Self::SchedulerPlugins => &["scheduling.x-k8s.io/v1alpha1/PodGroup"],
            Self::Volcano => &["scheduling.volcano.sh/v1beta1/PodGroup"],
        }
    }

    pub fn all_kinds() -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().flat_map(Self::kinds).copied()
    }

    pub fn of_kind(kind: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|api| api.kinds().contains(&kind))
    }

    /// Where a pod names its group.
    pub fn pod_field(self) -> &'static str {
        match self {
            Self::Kubernetes => "spec.schedulingGroup.podGroupName",
            Self::SchedulerPlugins => "metadata.labels[scheduling.x-k8s.io/pod-group]",
            Self::Volcano => "metadata.annotations[scheduling.k8s.io/group-name]",
        }
    }
}

impl GroupKey {
    pub(super) fn of_pod(document: &Document, namespace: &Name) -> Option<Self> {
        GroupApi::ALL.into_iter().find_map(|api| {
            let name = unquoted(document.get(Path::new(api.pod_field()))?);
            (!name.is_empty()).then(|| Self {
                api,
                namespace: namespace.clone(),
                name: name.into(),
            })
        })
    }
}

impl fmt::Display for GroupKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

impl PodGroup {
    /// An error names the field and the cause.
    pub fn parse(api: GroupApi, object: &Object) -> Result<Self, String> {
        let json = object.raw_field("spec").unwrap_or("{}");
        let spec: Spec =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
                .map_err(|error| format!("spec.{error}"))?;
        let text = |path| {
            object
                .field(path)
                .filter(|it| !it.is_empty())
                .map(String::from)
        };

        let of_policy = spec.scheduling_policy.gang.map(|gang| gang.min_count);
        let min_members = of_policy.or(spec.min_member).unwrap_or(0).max(1) as usize;
        let roles = spec.min_task_member.unwrap_or_default().into_iter();
        let mut min_by_role: BTreeMap<_, _> =
            roles.map(|(role, min)| (role, min as usize)).collect();
        // As in Volcano.
        if min_by_role.values().sum::<usize>() > min_members {
            min_by_role.clear();
        }
        let constraint = spec.scheduling_constraints["topology"][0]["key"].as_str();
        let mode = &spec.disruption_mode;
        Ok(Self {
            uid: text("metadata.uid").unwrap_or_default().into(),
            created: text("metadata.creationTimestamp").and_then(|it| it.parse().ok()),
            min_members,
            min_by_role,
            min_resources: amounts(spec.min_resources.unwrap_or_default())?,
            required_topology: constraint.map(String::from).or(text(REQUIRED_TOPOLOGY)),
            preferred_topology: text(PREFERRED_TOPOLOGY),
            is_indivisible: mode == "PodGroup" || mode.get("all").is_some(),
            ignored: IGNORED
                .into_iter()
                .filter(|key| is_ignored(api, object, key))
                .collect(),
        })
    }

    /// The pod's role, if the group needs a number of pods in it.
    pub fn role_of(&self, pod: &Pod) -> Option<&str> {
        self.min_by_role.first_key_value()?;
        let role = pod.field("metadata.annotations[volcano.sh/task-spec]")?;
        Some(self.min_by_role.get_key_value(&*role)?.0)
    }
}

fn is_ignored(api: GroupApi, object: &Object, key: &str) -> bool {
    let path = format!("spec.{key}");
    match (key, object.field(&path).as_deref()) {
        (_, None | Some("" | "[]" | "{}")) | ("queue", Some("default")) => false,
        // Kubernetes makes sure that the members have the group's priority.
        ("priorityClassName", _) => api != GroupApi::Kubernetes,
        _ => true,
    }
}

/// Volcano repeats each amount under the names that a ResourceQuota gives it, and those are left out.
fn amounts(quantities: BTreeMap<String, Value>) -> Result<Vec<(String, i64)>, String> {
    let mut amounts = Vec::new();
    for (resource, value) in quantities {
        if ["requests.", "limits.", "count/"]
            .iter()
            .any(|it| resource.starts_with(it))
        {
            continue;
        }
        let quantity = Quantity::parse(&unquoted(&value.to_string()))
            .map_err(|error| format!("spec.minResources.{resource}: {error}"))?;
        let amount = quantity.amount(&resource);
        amounts.push((resource, amount));
    }
    Ok(amounts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(api: GroupApi, spec: Value) -> Result<PodGroup, String> {
        let object = json!({"metadata": {"name": "job"}, "spec": spec});
        PodGroup::parse(api, &Object::parse(&object.to_string()).unwrap())
    }

    #[test]
    fn both_versions_of_kubernetes_own_group_are_read() {
        for mode in [json!({"all": {}}), json!("PodGroup")] {
            let spec = json!({"schedulingPolicy": {"gang": {"minCount": 4}}, "disruptionMode": mode,
                "schedulingConstraints": {"topology": [{"key": "rack"}]}, "priorityClassName": "high"});
            let group = parse(GroupApi::Kubernetes, spec).unwrap();
            assert_eq!(
                (group.min_members, group.required_topology.as_deref()),
                (4, Some("rack"))
            );
            assert!(group.is_indivisible && group.ignored.is_empty());
        }
        let basic = parse(
            GroupApi::Kubernetes,
            json!({"schedulingPolicy": {"basic": {}}}),
        );
        assert_eq!(basic.unwrap().min_members, 1);
    }

    #[test]
    fn volcanos_roles_count_only_if_they_fit_in_the_minimum() {
        let spec = |min| {
            json!({"minMember": min, "minTaskMember": {"leader": 1, "worker": 3}, "queue": "lab",
            "minResources": {"cpu": 2, "requests.cpu": "2", "count/pods": "4"}})
        };
        let group = parse(GroupApi::Volcano, spec(4)).unwrap();
        assert_eq!((group.min_by_role.len(), group.ignored), (2, vec!["queue"]));
        assert_eq!(group.min_resources, [("cpu".into(), 2000)]);
        assert!(
            parse(GroupApi::Volcano, spec(3))
                .unwrap()
                .min_by_role
                .is_empty()
        );
    }

    #[test]
    fn an_error_names_the_field() {
        let error = |spec| parse(GroupApi::SchedulerPlugins, spec).unwrap_err();
        assert!(error(json!({"minMember": "4"})).starts_with("spec.minMember: invalid type"));
        assert!(
            error(json!({"minResources": {"cpu": "many"}})).starts_with("spec.minResources.cpu: ")
        );
    }
}
