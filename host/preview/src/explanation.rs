//! All that `berth explain` says of one pod, from a simulated scheduler or from a running one.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_pipeline::{Device, Engine, NodeVerdict, Scheduler, Shortage};
use serde::{Deserialize, Serialize};

use crate::failures::PluginFailures;
use crate::misses::Survey;

/// It serialises as an element of the output of `berth explain -o json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Explained {
    pub pod: String,
    pub node: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominated_node: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    #[serde(rename = "deviceRequests", skip_serializing_if = "Vec::is_empty")]
    pub shortages: Vec<Shortage>,
    /// The node that it is on now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_to: Option<Name>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plugin_failures: BTreeMap<Name, u64>,
    /// A sentence for each of those plugins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failure_messages: Vec<String>,
    pub nodes: Vec<NodeVerdict>,
    #[serde(flatten)]
    pub survey: Option<Survey>,
}

impl Explained {
    /// Judges a pod that is on no node. Unless it is `thorough`, only one that fits nowhere gets a survey.
    pub fn pending(
        scheduler: &mut Scheduler,
        pod: &Arc<Pod>,
        random: &mut fastrand::Rng,
        thorough: bool,
    ) -> Self {
        // Earlier failures were about other pods.
        scheduler.take_failures();
        let explanation = scheduler.explain(pod, random);
        let failures = PluginFailures::new(scheduler.take_failures());
        let is_pending = explanation.node.is_none();
        let survey = (thorough || is_pending).then(|| {
            let objections = scheduler.survey(pod, random);
            Survey::new(scheduler.core().cluster(), pod, &objections)
        });
        let lacks_devices = is_pending && scheduler.needs_devices(pod);
        let preemption = explanation.preemption.as_ref();
        Self {
            pod: pod.to_string(),
            gates: pod.gates.clone(),
            nominated_node: preemption.map(|it| it.node.clone()),
            victims: preemption
                .iter()
                .flat_map(|it| &it.victims)
                .map(Arc::to_string)
                .collect(),
            shortages: if lacks_devices {
                scheduler.shortages(pod)
            } else {
                Vec::new()
            },
            bound_to: None,
            plugin_failures: failures.counts(),
            failure_messages: failures.sentences().collect(),
            survey,
            node: explanation.node,
            message: explanation.message,
            devices: explanation.devices,
            nodes: explanation.nodes,
        }
    }

    /// Judges a pod that the scheduler knows. One that is on a node is judged as if it were pending.
    pub fn known(scheduler: &mut Scheduler, pod: &Arc<Pod>, random: &mut fastrand::Rng) -> Self {
        let placement = scheduler.core().cluster().placement(&pod.uid);
        let Some(node) = placement.map(|it| it.node.clone()) else {
            return Self::pending(scheduler, pod, random, true);
        };
        let mut unbound = pod.unbound().unwrap_or_else(|_| Pod::clone(pod));
        // A simulator hands any pod to its first profile.
        unbound.scheduler_name = pod.scheduler_name.clone();
        let unbound = Arc::new(unbound);
        Self {
            bound_to: Some(node),
            ..scheduler.without_pod(&pod.uid, |scheduler| {
                Self::pending(scheduler, &unbound, random, true)
            })
        }
    }
}
