//! Makes replicas beyond those that a workload wants, and daemons for new nodes, for `berth capacity`.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Node, Pod};
use serde_json::json;

use super::Controllers;
use super::daemon_set::{self, Daemons, Territory};
use super::deployment::Rollout;
use super::replicas::Revision;
use super::spec::{DAEMON_SET, Spec, Update};
use super::stateful_set::Ordinals;
use super::store::Effect;
use super::template::Template;
use super::workload::{Controller, Workload};
use crate::error::Error;
use crate::inventory::Item;
use crate::workload_name::WorkloadName;

/// Why there is nothing to make more of.
#[derive(Debug, thiserror::Error)]
pub enum MoreError {
    #[error("the input has no {0}, and no pod of it")]
    Unknown(WorkloadName),
    #[error("{0} is in several namespaces; name one, as in {1}/{0}")]
    Ambiguous(WorkloadName, String),
    #[error("{0} has one pod on each node, so no more can be asked for")]
    PerNode(WorkloadName),
}

/// A source of one workload's further replicas.
pub struct MoreReplicas {
    workload: Workload,
    next_slot: usize,
}

/// A source of daemons for new nodes. One without a territory goes to each.
pub struct DaemonSets(Vec<(Workload, Option<Territory>)>);

impl Controllers {
    /// Without the workload's template, one of `pods` serves as the model.
    pub fn more_of(&self, name: &WorkloadName, pods: &[&Pod]) -> Result<MoreReplicas, MoreError> {
        let known = self
            .workloads
            .iter()
            .filter(|it| it.template.is_some() && name.matches(&it.name()));
        let models: Vec<&Pod> = pods
            .iter()
            .copied()
            .filter(|pod| !pod.finished && name.includes(pod))
            .collect();
        let namespaces = known.clone().map(|it| &*it.item.namespace);
        let namespaces: BTreeSet<&str> = namespaces
            .chain(models.iter().map(|it| &*it.namespace))
            .collect();
        if let Some(first) = namespaces.first().filter(|_| namespaces.len() > 1) {
            return Err(MoreError::Ambiguous(name.clone(), first.to_string()));
        }
        let newest = models.iter().max_by_key(|pod| pod.created());
        let mut workload = match (known.clone().next(), newest) {
            (Some(workload), _) => workload.clone(),
            (None, Some(model)) => self.workload_like(name, model),
            (None, None) => return Err(MoreError::Unknown(name.clone())),
        };
        if name.kind == "daemonset" {
            return Err(MoreError::PerNode(name.clone()));
        }
        // The question is what fits beside the pods that are there.
        if let Some(template) = &mut workload.template {
            json_patch::merge(
                &mut template.pod,
                &json!({"spec": {"preemptionPolicy": "Never", "nodeName": null, "schedulingGates": null}}),
            );
        }
        let next_slot = workload
            .replicas
            .wanted_slots()
            .last()
            .map_or(0, |last| last + 1);
        Ok(MoreReplicas {
            workload,
            next_slot,
        })
    }

    fn workload_like(&self, name: &WorkloadName, model: &Pod) -> Workload {
        let controller = match &*name.kind {
            "statefulset" => Controller::StatefulSet(Ordinals::new(0, &Spec::default())),
            _ => Controller::Counting(Rollout::new(0, &Update::default())),
        };
        let item = Item {
            kind: name.kind.clone(),
            namespace: model.namespace.to_string(),
            name: name.name.clone(),
            file: "the input".into(),
            ..Item::default()
        };
        Workload {
            template: Some(Template::like(model, &self.store.inventory)),
            ..Workload::blank(item, controller)
        }
    }

    /// The input's DaemonSets. One whose template it lacks is known by its pod for the node `model`.
    pub fn daemon_sets(&self, model: &str, pods: &[&Pod]) -> Result<DaemonSets, Error> {
        let mut sets = BTreeMap::new();
        for workload in self
            .workloads
            .iter()
            .filter(|it| it.item.kind == DAEMON_SET)
        {
            if let Some(template) = &workload.template {
                let territory = Territory::of(&template.pod, &workload.item)?;
                sets.insert(workload.name(), (workload.clone(), Some(territory)));
            }
        }
        for pod in pods
            .iter()
            .filter(|pod| pod.node_name.as_deref().is_none_or(|node| node == model))
        {
            let name = WorkloadName::of(pod).filter(|name| name.kind == "daemonset");
            if let Some(name) = name.filter(|_| daemon_set::node_of(pod).as_deref() == Some(model))
            {
                sets.entry(name)
                    .or_insert_with_key(|name| (self.workload_like(name, pod), None));
            }
        }
        Ok(DaemonSets(sets.into_values().collect()))
    }

    /// Makes the pods for a new node. No controller looks after them.
    pub fn add_daemons(
        &mut self,
        sets: &mut DaemonSets,
        node: &Node,
    ) -> Result<Vec<Effect>, Error> {
        let mut effects = Vec::new();
        for (workload, territory) in &mut sets.0 {
            if territory.as_ref().is_none_or(|it| it.includes(node, false)) {
                let daemons = Daemons::new(1, &Update::default());
                workload.controller = Controller::DaemonSet(daemons, [node.name.clone()].into());
                let (uid, _) =
                    self.store
                        .create_replica(workload, 0, Revision::Current, &mut effects)?;
                self.store.refused.shift_remove(&uid);
            }
        }
        Ok(effects)
    }

    /// Makes one more replica. The inner error says why admission refuses it.
    pub fn add_replica(
        &mut self,
        more: &mut MoreReplicas,
    ) -> Result<Result<Vec<Effect>, String>, Error> {
        let MoreReplicas {
            workload,
            next_slot,
        } = more;
        let Item {
            namespace, name, ..
        } = &workload.item;
        let has_fixed_names = matches!(workload.controller, Controller::StatefulSet(_));
        while has_fixed_names
            && self
                .store
                .has_name(namespace, &format!("{name}-{next_slot}"))
        {
            *next_slot += 1;
        }
        let mut effects = Vec::new();
        let (uid, _) =
            self.store
                .create_replica(workload, *next_slot, Revision::Current, &mut effects)?;
        *next_slot += 1;
        Ok(match self.store.refused.shift_remove(&uid) {
            Some(refused) => Err(refused.message),
            None => Ok(effects),
        })
    }
}
