//! Which of a pod's requests for devices no node can meet, for `simulate` and `explain`.
//!
//! kube-scheduler's message says only that the claims cannot be allocated. To say more, each request
//! is put to the plugins alone, with the others taken out of their claims in a transaction.

use std::sync::Arc;

use berth_cluster::{Edit, Kind, ObjectKey, Pod};
use serde_json::{Value, json};

use super::Scheduler;
use crate::devices::{self, Shortage, parse_list};
use crate::framework::{Detail, Nodes, Request};

/// A claim that has no allocation yet.
struct OpenClaim {
    name: String,
    requests: Vec<Value>,
}

impl Scheduler {
    /// Every open request of the pod, with how many nodes could meet it.
    pub fn shortages(&mut self, pod: &Arc<Pod>) -> Vec<Shortage> {
        let cluster = self.core.cluster();
        let open = |name: String| {
            let claim = cluster
                .objects()
                .get(Kind::RESOURCE_CLAIM, &pod.namespace, &name)?;
            let requests = parse_list(claim.field("spec.devices.requests").as_deref());
            claim
                .field("status.allocation")
                .is_none()
                .then_some(OpenClaim { name, requests })
        };
        let claims: Vec<OpenClaim> = devices::claim_names(pod)
            .into_iter()
            .filter_map(open)
            .collect();
        let extended = cluster
            .device_classes_of(pod)
            .map(|(resource, class)| Shortage {
                claim: None,
                request: resource.into(),
                wants: format!("{} of {class}", pod.requests.get(resource)),
                nodes: 0,
            });
        let mut shortages: Vec<Shortage> = extended.collect();
        for shortage in &mut shortages {
            shortage.nodes = self.count_nodes(pod, &claims, |_| None);
        }
        for claim in &claims {
            for request in &claim.requests {
                let only_this = |other: &OpenClaim| (other.name == claim.name).then_some(request);
                shortages.push(Shortage {
                    claim: Some(claim.name.clone()),
                    request: request["name"].as_str().unwrap_or_default().into(),
                    wants: describe(request),
                    nodes: self.count_nodes(pod, &claims, only_this),
                });
            }
        }
        shortages
    }

    /// How many nodes have devices for the pod, if each claim has at most the request that it keeps.
    fn count_nodes<'a>(
        &mut self,
        pod: &Arc<Pod>,
        claims: &[OpenClaim],
        kept: impl Fn(&OpenClaim) -> Option<&'a Value>,
    ) -> usize {
        let Some(profile) = self.core.profiles.find(pod) else {
            return 0;
        };
        let mut cycle = self.core.cycles.start_seeded(pod, self.seed);
        let mut cluster = self.core.cache.cluster.begin();
        for claim in claims {
            let key = ObjectKey {
                kind: Kind::RESOURCE_CLAIM,
                namespace: &pod.namespace,
                name: &claim.name,
            };
            let patch = json!({"spec": {"devices": {"requests": Vec::from_iter(kept(claim))}}});
            if cluster
                .write(cycle.serial, key, Edit::Patch(patch))
                .is_err()
            {
                return 0;
            }
        }
        let framework = &mut self.core.profiles.frameworks[profile];
        let request = Request {
            plugins: &framework
                .lists
                .filters_where(|plugin| framework.declared(plugin).reads_device_claims()),
            nodes: Nodes::All,
            nominations: None,
            detail: Detail::Outcome,
        };
        let decision = framework.filter(&mut cluster, &mut cycle, request);
        decision.map_or(0, |decision| decision.feasible.len())
    }
}

/// As in "2 of large-gpu, or all of small-gpu".
fn describe(request: &Value) -> String {
    let alternatives = request["firstAvailable"].as_array().into_iter().flatten();
    let options = request.get("exactly").into_iter().chain(alternatives);
    let describe_option = |option: &Value| {
        let class = option["deviceClassName"].as_str().unwrap_or_default();
        let count = match option["allocationMode"].as_str() {
            Some("All") => "all".into(),
            _ => option["count"].as_u64().unwrap_or(1).to_string(),
        };
        let narrowed = if option["selectors"].get(0).is_some() {
            " that its selectors match"
        } else {
            ""
        };
        format!("{count} of {class}{narrowed}")
    };
    options
        .map(describe_option)
        .collect::<Vec<_>>()
        .join(", or ")
}
