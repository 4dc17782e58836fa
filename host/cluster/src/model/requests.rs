//! Adds up what a pod requests, by the rules of `PodRequests` in Kubernetes' component helpers.

use super::Resources;
use super::container::{Container, Containers, Requirements};
use super::decode::Decoder;
use super::quantity::Quantity;
use super::resize::{Sizes, Status};
use super::resources::Quantities;
use crate::{Feature, KubernetesVersion};

/// What scoring assumes of a container that requests no CPU or no memory, so that such pods
/// still spread over the nodes.
const NON_ZERO_DEFAULTS: [(&str, Quantity); 2] = [
    ("cpu", Quantity::millis(100)),
    ("memory", Quantity::units(200 << 20)),
];

/// A pod's effective requests, as Kubernetes computes them.
pub(crate) struct Requests {
    pub effective: Resources,
    /// The sum of the containers' limits, and at least `effective`. None if they have no limits.
    pub limits: Option<Resources>,
    /// CPU and memory with [`NON_ZERO_DEFAULTS`], for scoring this pod.
    pub non_zero_incoming: [i64; 2],
    /// The same for its node's total, where kube-scheduler counts pod-level requests too.
    pub non_zero_placed: [i64; 2],
    /// Whether another version of Kubernetes might add it up differently.
    pub is_being_resized: bool,
}

type Defaults<'a> = &'a [(&'a str, Quantity)];

/// The requests of a pod's parts, before they are added up.
struct Parts {
    /// The init containers in order, and then the others.
    containers: Vec<(Role, Sizes)>,
    pod_level: Sizes,
    overhead: Quantities,
    /// The kubelet has refused the sizes in the spec.
    is_infeasible: bool,
    version: KubernetesVersion,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Init,
    Sidecar,
    Regular,
}

impl Requests {
    /// `resize_infeasible` says that the kubelet has refused the sizes in the spec.
    pub fn decode(
        decoder: &mut Decoder,
        containers: &Containers,
        resize_infeasible: bool,
        version: KubernetesVersion,
    ) -> Self {
        let parts = Parts::decode(decoder, containers, resize_infeasible, version);
        let pod_level = parts.pod_level();
        let effective = parts.total(&[], &pod_level);
        let non_zero = |defaults: Defaults, pod_level: &Quantities| {
            let total = parts.total(defaults, pod_level).round();
            [total.get("cpu"), total.get("memory")]
        };
        let non_zero_incoming = non_zero(&NON_ZERO_DEFAULTS, &Quantities::default());
        let non_zero_placed = if pod_level.is_empty() {
            non_zero_incoming
        } else {
            let absent = NON_ZERO_DEFAULTS
                .into_iter()
                .filter(|(name, _)| !effective.contains(name));
            non_zero(&absent.collect::<Vec<_>>(), &pod_level)
        };
        let mut sizes = parts.containers.iter().map(|(_, sizes)| sizes);
        let is_being_resized = resize_infeasible
            || sizes.any(|sizes| sizes.status_exceeds(&sizes.wanted))
            || parts.pod_level.status_exceeds(&effective)
            || (!parts.overhead.is_empty() && parts.pod_level.actual.is_some());
        Self {
            limits: total_limits(decoder, containers, &effective),
            effective: effective.round(),
            non_zero_incoming,
            non_zero_placed,
            is_being_resized,
        }
    }
}

fn total_limits(
    decoder: &mut Decoder,
    containers: &Containers,
    requests: &Quantities,
) -> Option<Resources> {
    let mut total = Quantities::default();
    for (index, container) in containers.regular.iter().enumerate() {
        let path = || format!("spec.containers[{index}].resources.limits");
        let limits = Quantities::decode(&container.resources.limits, decoder, path);
        total.add(&limits);
    }
    if total.is_empty() {
        return None;
    }
    total.raise_to(requests);
    Some(total.round())
}

impl Parts {
    fn decode(
        decoder: &mut Decoder,
        containers: &Containers,
        is_infeasible: bool,
        version: KubernetesVersion,
    ) -> Self {
        let mut statuses: Vec<Status> = decoder.read("status", "containerStatuses");
        statuses.extend(decoder.read::<Vec<Status>>("status", "initContainerStatuses"));
        let pod_level: Requirements = decoder.read("spec", "resources");
        let pod_level = Quantities::decode(&pod_level.requests, decoder, || {
            "spec.resources.requests".into()
        });
        let pod_status = Status {
            resources: decoder.read("status", "resources"),
            allocated_resources: decoder.read("status", "allocatedResources"),
            ..Status::default()
        };
        let pod_level = Sizes::decode(pod_level, Some(&pod_status), decoder);
        let overhead = Quantities::decode(&decoder.read("spec", "overhead"), decoder, || {
            "spec.overhead".into()
        });

        let mut sizes = |list: &str, index: usize, container: &Container| {
            let path = || format!("spec.{list}[{index}].resources.requests");
            let wanted = Quantities::decode(&container.resources.requests, decoder, path);
            let status = statuses
                .iter()
                .find(|status| status.name.0 == container.name.0);
            Sizes::decode(wanted, status, decoder)
        };
        let mut parts = Vec::with_capacity(containers.init.len() + containers.regular.len());
        for (index, container) in containers.init.iter().enumerate() {
            let role = if container.is_sidecar() {
                Role::Sidecar
            } else {
                Role::Init
            };
            parts.push((role, sizes("initContainers", index, container)));
        }
        for (index, container) in containers.regular.iter().enumerate() {
            parts.push((Role::Regular, sizes("containers", index, container)));
        }
        Self {
            containers: parts,
            pod_level,
            overhead,
            is_infeasible,
            version,
        }
    }

    /// The amounts that replace the containers' sum. Empty unless the pod has requests of its own.
    fn pod_level(&self) -> Quantities {
        let wanted = &self.pod_level.wanted;
        let mut amounts = Quantities::default();
        if !wanted.iter().any(|(name, _)| is_pod_level(name)) {
            return amounts;
        }
        let held = if self
            .version
            .has(Feature::InPlacePodLevelResourcesVerticalScaling)
        {
            self.pod_level.largest(self.is_infeasible)
        } else {
            wanted.clone()
        };
        for (name, quantity) in held.iter().filter(|(name, _)| is_pod_level(name)) {
            if wanted.contains(name) || self.version.has(Feature::ResizeByTotals) {
                *amounts.entry(name) = quantity;
            }
        }
        amounts
    }

    /// `defaults` stand in for what a container does not request, and `pod_level` replaces the sum.
    fn total(&self, defaults: Defaults, pod_level: &Quantities) -> Quantities {
        let mut total = if self.version.has(Feature::ResizeByTotals) {
            self.largest_total(defaults)
        } else {
            // Of the init containers, only sidecars can be resized.
            self.peak(defaults, |role, sizes| match role {
                Role::Init => sizes.wanted.clone(),
                Role::Sidecar | Role::Regular => sizes.largest(self.is_infeasible),
            })
        };
        for (name, quantity) in pod_level.iter() {
            *total.entry(name) = quantity;
        }
        total.add(&self.overhead);
        total
    }

    /// Adds up each of the three sizes apart, so that moving room between containers costs nothing.
    fn largest_total(&self, defaults: Defaults) -> Quantities {
        let Sizes {
            allocated, actual, ..
        } = &self.pod_level;
        let mut totals = Sizes {
            wanted: self.peak(defaults, |_, sizes| sizes.wanted.clone()),
            allocated: allocated.clone(),
            actual: actual.clone(),
        };
        // The kubelet's own totals count, if it reports both.
        if allocated.is_empty() || actual.as_ref().is_none_or(Quantities::is_empty) {
            totals.allocated = self.peak(defaults, |_, sizes| sizes.admitted(self.is_infeasible));
            totals.actual =
                Some(self.peak(defaults, |_, sizes| sizes.enforced(self.is_infeasible)));
        }
        totals.largest(self.is_infeasible)
    }

    /// The most that the containers need at any moment, while the pod starts or while it runs.
    fn peak(&self, defaults: Defaults, size_of: impl Fn(Role, &Sizes) -> Quantities) -> Quantities {
        let mut running = Quantities::default();
        let mut start_up_peak = Quantities::default();
        for (role, sizes) in &self.containers {
            let mut size = size_of(*role, sizes);
            for (name, default) in defaults {
                if !size.contains(name) {
                    *size.entry(name) = *default;
                }
            }
            if *role == Role::Init {
                // It runs beside the sidecars that came before it.
                size.add(&running);
                start_up_peak.raise_to(&size);
            } else {
                running.add(&size);
            }
        }
        running.raise_to(&start_up_peak);
        running
    }
}

/// Whether `spec.resources` may set this resource for the pod as a whole.
fn is_pod_level(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory") || resource.starts_with("hugepages-")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::Pod;

    fn cpu(amount: &str) -> Value {
        json!({"name": "c", "resources": {"requests": {"cpu": amount}}})
    }

    fn sidecar(amount: &str) -> Value {
        json!({"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": amount}}})
    }

    fn pod(spec: Value, status: Value) -> Pod {
        Pod::parse(&json!({"metadata": {"name": "p"}, "spec": spec, "status": status}).to_string())
            .unwrap()
    }

    #[test]
    fn containers_combine_as_in_kubernetes() {
        for (spec, millicores) in [
            (json!({"containers": [cpu("1"), cpu("250m")]}), 1250),
            (json!({"containers": [cpu("500u"), cpu("500u")]}), 1),
            (
                json!({"containers": [cpu("1")], "initContainers": [cpu("3"), cpu("2")]}),
                3000,
            ),
            (
                json!({"containers": [cpu("1")], "initContainers": [sidecar("2")]}),
                3000,
            ),
            (
                json!({"containers": [cpu("1")], "initContainers": [sidecar("2"), cpu("3")]}),
                5000,
            ),
            (
                json!({"containers": [cpu("1")], "initContainers": [cpu("4"), sidecar("2")]}),
                4000,
            ),
            (
                json!({"containers": [cpu("1")], "overhead": {"cpu": 0.25}}),
                1250,
            ),
            (
                json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}}),
                5000,
            ),
            (json!({"containers": [cpu("6E"), cpu("6E")]}), i64::MAX),
            (
                json!({"containers": [{"resources": null, "ports": null}]}),
                0,
            ),
        ] {
            assert_eq!(
                pod(spec.clone(), json!({})).requests.get("cpu"),
                millicores,
                "{spec}"
            );
        }
    }

    #[test]
    fn pod_level_requests_do_not_replace_extended_resources() {
        let gpus = |count| json!({"requests": {"example.com/gpu": count, "hugepages-2Mi": count}});
        let pod = pod(
            json!({"containers": [{"resources": gpus(1)}], "resources": gpus(4)}),
            json!({}),
        );
        assert_eq!(
            pod.field("requests").unwrap(),
            r#"{"example.com/gpu":1,"hugepages-2Mi":4}"#
        );
    }

    #[test]
    fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
        let resizing = |wanted, reason| {
            let status = json!({
                "containerStatuses": [
                    {"name": "c", "resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"}}],
                "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
            });
            pod(json!({"containers": [cpu(wanted)]}), status)
                .requests
                .get("cpu")
        };
        assert_eq!(resizing("1", "Deferred"), 3000);
        assert_eq!(resizing("8", "Deferred"), 8000);
        assert_eq!(resizing("8", "Infeasible"), 3000);
    }

    fn cpu_by_version(pod: Pod) -> [i64; 3] {
        let pod = std::sync::Arc::new(pod);
        ["1.35", "1.36", "1.37"].map(|version| {
            pod.clone()
                .counted_as(version.parse().unwrap())
                .requests
                .get("cpu")
        })
    }

    #[test]
    fn a_resize_of_the_whole_pod_counts_from_1_36() {
        let resizing = |wanted, reason| {
            let spec =
                json!({"containers": [{"name": "c"}], "resources": {"requests": {"cpu": wanted}}});
            let status = json!({"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"},
                "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}]});
            cpu_by_version(pod(spec, status))
        };
        assert_eq!(resizing("1", "Deferred"), [1000, 3000, 3000]);
        assert_eq!(resizing("8", "Deferred"), [8000; 3]);
        assert_eq!(resizing("8", "Infeasible"), [8000, 3000, 3000]);
    }

    #[test]
    fn moving_room_between_containers_is_free_from_1_37() {
        let sized =
            |name, amount| json!({"name": name, "resources": {"requests": {"cpu": amount}}});
        let spec = json!({"containers": [sized("a", "1"), sized("b", "3")]});
        let status = json!({"containerStatuses": [sized("a", "3"), sized("b", "1")]});
        assert_eq!(cpu_by_version(pod(spec, status)), [6000, 6000, 4000]);
    }

    #[test]
    fn non_zero_defaults_apply_to_each_container_that_is_silent() {
        let pod = pod(json!({"containers": [cpu("0"), cpu("1"), {}]}), json!({}));
        assert_eq!(
            pod.field("nonZeroRequests").unwrap(),
            r#"{"cpu":1100,"memory":629145600}"#
        );
    }

    #[test]
    fn a_placed_pod_with_pod_level_requests_defaults_only_what_is_absent_everywhere() {
        let spec = json!({"containers": [cpu("1"), {}], "resources": {"requests": {"memory": 5}}});
        let pod = pod(spec, json!({}));
        assert_eq!(
            pod.field("nonZeroRequests").unwrap(),
            r#"{"cpu":1100,"memory":419430400}"#
        );
        assert_eq!(pod.non_zero_placed, [1000, 5]);
    }
}
