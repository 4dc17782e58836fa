//! A LimitRange gives containers default requests and limits, and refuses pods outside its range.

use berth_cluster::{Pod, Resources};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::amounts::{amount, written};
use crate::error::Error;
use crate::inventory::Item;
use crate::json::{containers, items_mut, members, set, set_default, text};

/// An item of `spec.limits`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limit {
    r#type: String,
    default_request: Map<String, Value>,
    default: Map<String, Value>,
    max: Map<String, Value>,
    min: Map<String, Value>,
    max_limit_request_ratio: Map<String, Value>,
}

/// A resource's request and limit, for one container or a whole pod.
type Amounts<'a> = &'a dyn Fn(&str) -> [Option<i64>; 2];

impl Limit {
    pub fn all_of(item: &Item) -> Result<Vec<Self>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct LimitRange {
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            limits: Vec<Limit>,
        }
        let limits = item.decode::<LimitRange>()?.spec.limits;
        for limit in &limits {
            let lists = [
                &limit.default_request,
                &limit.default,
                &limit.max,
                &limit.min,
            ];
            let mut quantities = lists
                .into_iter()
                .flatten()
                .chain(&limit.max_limit_request_ratio);
            if let Some((name, value)) = quantities.find(|(name, it)| amount(name, it).is_none()) {
                return Err(item.error(format!("spec.limits: {name}: {value} is not a quantity")));
            }
        }
        Ok(limits)
    }

    pub fn give_defaults(&self, spec: &mut Value) {
        if self.r#type != "Container" {
            return;
        }
        // The API server fills in a LimitRange's own defaults from its bounds.
        let limits = [&self.default, &self.max];
        let requests = [&self.default_request, &self.default, &self.max, &self.min];
        for list in ["initContainers", "containers"] {
            for container in items_mut(spec, list) {
                for (side, sources) in [("limits", &limits[..]), ("requests", &requests)] {
                    for (resource, value) in sources.iter().copied().flatten() {
                        set_default(container, &["resources", side, resource], value.clone());
                    }
                }
            }
        }
    }

    /// Why the pod is out of range, if it is. `spec` is its spec.
    pub fn check(&self, pod: &Pod, spec: &Value) -> Option<String> {
        match &*self.r#type {
            "Container" => containers(spec).find_map(|container| {
                let of = |side, name: &str| amount(name, container["resources"][side].get(name)?);
                self.check_amounts(&|name| [of("requests", name), of("limits", name)])
            }),
            "Pod" => {
                let limits = total_limits(spec);
                let of = |list: &Resources, name: &str| Some(list.get(name)).filter(|it| *it > 0);
                self.check_amounts(&|name| [of(&pod.requests, name), of(&limits, name)])
            }
            _ => None,
        }
    }

    fn check_amounts(&self, amounts: Amounts) -> Option<String> {
        let per = &self.r#type;
        for (name, bound) in &self.min {
            let rule = format!("minimum {name} usage per {per} is {}", text(bound));
            match amounts(name) {
                [None, _] => return Some(format!("{rule}.  No request is specified")),
                [Some(request), _] if Some(request) < amount(name, bound) => {
                    return Some(format!("{rule}, but request is {}", written(name, request)));
                }
                _ => {}
            }
        }
        for (name, bound) in &self.max {
            let rule = format!("maximum {name} usage per {per} is {}", text(bound));
            let [request, Some(limit)] = amounts(name) else {
                return Some(format!("{rule}.  No limit is specified"));
            };
            for (side, value) in [("limit", limit), ("request", request.unwrap_or(0))] {
                if Some(value) > amount(name, bound) {
                    return Some(format!("{rule}, but {side} is {}", written(name, value)));
                }
            }
        }
        for (name, bound) in &self.max_limit_request_ratio {
            let rule = format!(
                "{name} max limit to request ratio per {per} is {}",
                text(bound)
            );
            let [Some(request @ 1..), Some(limit @ 1..)] = amounts(name) else {
                return Some(format!(
                    "{rule}, but the request or the limit is missing or 0"
                ));
            };
            // Read as a number of CPUs, the bound comes in thousandths.
            let thousandths = i128::from(amount("cpu", bound)?);
            if i128::from(limit) * 1000 > thousandths * i128::from(request) {
                let ratio = limit as f64 / request as f64;
                return Some(format!("{rule}, but provided ratio is {ratio:.6}"));
            }
        }
        None
    }
}

/// The API server's own check that no container requests more than its limit.
pub fn check_requests(spec: &Value) -> Option<String> {
    for container in containers(spec) {
        let resources = &container["resources"];
        for (name, limit) in members(&resources["limits"]) {
            if amount(name, &resources["requests"][name]) > amount(name, limit) {
                return Some(format!(
                    "the request of the container {} must be less than or equal to {name} limit of {}",
                    text(&container["name"]),
                    text(limit)
                ));
            }
        }
    }
    None
}

/// A pod's limits, added up as its requests are. A container without a limit adds nothing.
pub fn total_limits(spec: &Value) -> Resources {
    let mut spec = spec.clone();
    let request_limits = |holder: &mut Value| {
        let limits = holder["resources"]["limits"].clone();
        set(
            holder,
            &["resources"],
            serde_json::json!({"requests": limits}),
        );
    };
    request_limits(&mut spec);
    for list in ["initContainers", "containers"] {
        items_mut(&mut spec, list)
            .iter_mut()
            .for_each(request_limits);
    }
    let pod = serde_json::json!({"metadata": {"name": "limits"}, "spec": spec});
    Pod::salvage(&pod.to_string()).map_or_else(Resources::default, |pod| pod.requests)
}
