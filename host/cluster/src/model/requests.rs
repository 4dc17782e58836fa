//! Adds up what a pod requests, by the rules of `PodRequests` in Kubernetes' component helpers.

use serde::Deserialize;

use super::Resources;
use super::container::{Container, Containers, Requirements};
use super::decode::{Decoder, or_default};
use super::document::{Members, Text};
use super::quantity::Quantity;
use super::resources::Quantities;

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
}

/// What the kubelet says that a container has. During a resize it differs from the spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Status<'a> {
    name: Text<'a>,
    resources: Option<Requirements<'a>>,
    #[serde(deserialize_with = "or_default")]
    allocated_resources: Members<'a>,
}

/// The requests of a pod's parts, before they are added up.
struct Parts {
    regular: Vec<Quantities>,
    /// In order, each with whether it is a sidecar.
    init: Vec<(Quantities, bool)>,
    pod_level: Quantities,
    overhead: Quantities,
}

impl Requests {
    /// `resize_infeasible` says that the kubelet has refused the sizes in the spec.
    pub fn decode(decoder: &mut Decoder, containers: &Containers, resize_infeasible: bool) -> Self {
        let parts = Parts::decode(decoder, containers, resize_infeasible);
        let effective = parts.total(&[], &parts.pod_level);
        let non_zero = |defaults: &[(&str, Quantity)], pod_level: &Quantities| {
            let total = parts.total(defaults, pod_level).round();
            [total.get("cpu"), total.get("memory")]
        };
        let non_zero_incoming = non_zero(&NON_ZERO_DEFAULTS, &Quantities::default());
        let non_zero_placed = if parts.pod_level.iter().any(|(name, _)| is_pod_level(name)) {
            let absent = NON_ZERO_DEFAULTS
                .into_iter()
                .filter(|(name, _)| !effective.contains(name));
            non_zero(&absent.collect::<Vec<_>>(), &parts.pod_level)
        } else {
            non_zero_incoming
        };
        let limits = total_limits(decoder, containers, &effective);
        Self {
            effective: effective.round(),
            limits,
            non_zero_incoming,
            non_zero_placed,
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
    fn decode(decoder: &mut Decoder, containers: &Containers, resize_infeasible: bool) -> Self {
        let mut statuses: Vec<Status> = decoder.read("status", "containerStatuses");
        statuses.extend(decoder.read::<Vec<Status>>("status", "initContainerStatuses"));
        let pod_level: Requirements = decoder.read("spec", "resources");
        let pod_level = Quantities::decode(&pod_level.requests, decoder, || {
            "spec.resources.requests".into()
        });
        let overhead = Quantities::decode(&decoder.read("spec", "overhead"), decoder, || {
            "spec.overhead".into()
        });

        let mut requests = |list: &str, index: usize, container: &Container, resizable: bool| {
            let path = || format!("spec.{list}[{index}].resources.requests");
            let wanted = Quantities::decode(&container.resources.requests, decoder, path);
            let status = statuses
                .iter()
                .find(|status| resizable && status.name.0 == container.name.0);
            let Some(Status {
                resources: Some(actual),
                allocated_resources,
                name,
            }) = status
            else {
                return wanted;
            };
            // During a resize the node may have to honour the old size or the new one.
            let path = || format!("status of container {}", name.0);
            let mut held = Quantities::decode(&actual.requests, decoder, path);
            held.raise_to(&Quantities::decode(allocated_resources, decoder, path));
            if !resize_infeasible {
                held.raise_to(&wanted);
            }
            held
        };
        let mut regular = Vec::with_capacity(containers.regular.len());
        for (index, container) in containers.regular.iter().enumerate() {
            regular.push(requests("containers", index, container, true));
        }
        let mut init = Vec::with_capacity(containers.init.len());
        for (index, container) in containers.init.iter().enumerate() {
            // Of the init containers, only sidecars can be resized.
            let is_sidecar = container.is_sidecar();
            let quantities = requests("initContainers", index, container, is_sidecar);
            init.push((quantities, is_sidecar));
        }
        Self {
            regular,
            init,
            pod_level,
            overhead,
        }
    }

    /// The most that the pod needs at any moment, while it starts or while it runs.
    ///
    /// `defaults` stand in for what a container does not request, and `pod_level` replaces the sum.
    fn total(&self, defaults: &[(&str, Quantity)], pod_level: &Quantities) -> Quantities {
        let add = |sum: &mut Quantities, container: &Quantities| {
            sum.add(container);
            for (name, default) in defaults
                .iter()
                .filter(|(name, _)| !container.contains(name))
            {
                let entry = sum.entry(name);
                *entry = entry.plus(*default);
            }
        };
        let mut total = Quantities::default();
        let mut start_up_peak = Quantities::default();
        for (container, sidecar) in &self.init {
            if *sidecar {
                add(&mut total, container);
            } else {
                let mut beside_earlier_sidecars = total.clone();
                add(&mut beside_earlier_sidecars, container);
                start_up_peak.raise_to(&beside_earlier_sidecars);
            }
        }
        for container in &self.regular {
            add(&mut total, container);
        }
        total.raise_to(&start_up_peak);
        for (name, quantity) in pod_level.iter().filter(|(name, _)| is_pod_level(name)) {
            *total.entry(name) = quantity;
        }
        total.add(&self.overhead);
        total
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
