//! One workload under its controller: what it wants, what it has, and the pods that it makes.

use std::sync::Arc;

use berth_cluster::Name;
use serde_json::Value;

use super::daemon_set::{self, Daemons};
use super::deployment::Rollout;
use super::job;
use super::replicas::{Replicas, Revision, Step};
use super::stateful_set::{self, Ordinals};
use super::template::Template;
use crate::error::Error;
use crate::inventory::Item;
use crate::workload_name::WorkloadName;

#[derive(Clone)]
pub struct Workload {
    /// Where it is written. Its JSON is not kept.
    pub item: Item,
    pub controller: Controller,
    pub replicas: Replicas,
    /// None in a snapshot, until one of its pods has to be replaced.
    pub template: Option<Template>,
    /// That of its pods from before a change.
    pub old_template: Option<Template>,
    /// The number to try in the next pod's name.
    pub next_number: usize,
    /// Its pods stay as they are, but their replacements get a newer template.
    pub is_held_back: bool,
    /// It is a Job that fails if it loses a pod.
    pub is_on_last_try: bool,
}

/// How a workload gets from the pods that it has to those that it wants.
#[derive(Clone)]
pub enum Controller {
    /// For a Deployment, a ReplicaSet, a ReplicationController, and a Job without indexes.
    Counting(Rollout),
    StatefulSet(Ordinals),
    /// With the names of the nodes, by slot.
    DaemonSet(Daemons, Arc<[Name]>),
    IndexedJob,
}

/// A new pod's manifest, and the claims that its StatefulSet makes first.
pub struct Draft {
    pub pod: Item,
    pub claims: Vec<Item>,
}

impl Workload {
    pub fn name(&self) -> WorkloadName {
        WorkloadName::new(
            &self.item.namespace,
            self.item.short_kind(),
            &self.item.name,
        )
    }

    /// What its controller does next. It is asked again until there is nothing.
    pub fn steps(&mut self) -> Vec<Step> {
        let replicas = &self.replicas;
        match &mut self.controller {
            Controller::Counting(rollout) => rollout.steps(replicas),
            Controller::StatefulSet(ordinals) => ordinals.steps(replicas),
            Controller::DaemonSet(daemons, _) => daemons.steps(replicas),
            Controller::IndexedJob => {
                let create = |index: &usize| Step::Create(Some(*index), Revision::Current);
                replicas.vacant().iter().map(create).collect()
            }
        }
    }

    pub fn wanted(&self) -> usize {
        match &self.controller {
            Controller::Counting(rollout) => rollout.wanted,
            _ => self.replicas.wanted_slots().len(),
        }
    }

    /// What is left to do for a controller that waits for a pod. None if it has made all its pods.
    pub fn unfinished(&self) -> Option<String> {
        let outdated = match &self.controller {
            Controller::StatefulSet(ordinals) => ordinals.outdated(&self.replicas),
            _ => self.replicas.count(Revision::Old),
        };
        let wanted = self.wanted();
        let ready = self.replicas.ready(Revision::Current).len();
        if outdated > 0 {
            return Some(format!(
                "its rollout sticks with {ready} of {wanted} new pods placed, and {outdated} old left"
            ));
        }
        let unmade = self.replicas.vacant().len();
        (unmade > 0).then(|| {
            format!("{unmade} of its {wanted} pods are not made, since an earlier one is not ready")
        })
    }

    /// One with no pods and no template yet.
    pub fn blank(item: Item, controller: Controller) -> Self {
        Self {
            item,
            controller,
            replicas: Replicas::default(),
            template: None,
            old_template: None,
            next_number: 0,
            is_held_back: false,
            is_on_last_try: false,
        }
    }

    /// The pod for a slot. `is_taken` says whether a pod of its namespace has a name.
    pub fn draft(
        &mut self,
        slot: usize,
        revision: Revision,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Draft, Error> {
        let name = self.pod_name(slot, is_taken);
        let old = self
            .old_template
            .as_ref()
            .filter(|_| revision == Revision::Old);
        let Some(template) = old.or(self.template.as_ref()) else {
            return Err(self.item.error("spec.template is missing"));
        };
        let mut pod = template.pod.clone();
        let mut claims = Vec::new();
        match &self.controller {
            Controller::Counting(_) => {}
            Controller::StatefulSet(_) => {
                claims = stateful_set::give_identity(&mut pod, &name, slot, &template.claims);
            }
            Controller::DaemonSet(_, nodes) => daemon_set::pin(&mut pod, &nodes[slot]),
            Controller::IndexedJob => job::give_index(&mut pod, slot),
        }
        let claim = |(name, claim): (String, Value)| {
            self.item
                .dependent("v1/PersistentVolumeClaim", &name, claim)
        };
        Ok(Draft {
            pod: self.item.dependent("v1/Pod", &name, pod),
            claims: claims.into_iter().map(claim).collect(),
        })
    }

    fn pod_name(&mut self, slot: usize, is_taken: impl Fn(&str) -> bool) -> String {
        let prefix = match &self.controller {
            Controller::StatefulSet(_) => return format!("{}-{slot}", self.item.name),
            Controller::Counting(_) => self.item.name.clone(),
            Controller::DaemonSet(_, nodes) => format!("{}-{}", self.item.name, nodes[slot]),
            Controller::IndexedJob => format!("{}-{slot}", self.item.name),
        };
        let is_numbered = matches!(self.controller, Controller::Counting(_));
        if !is_numbered && !is_taken(&prefix) {
            return prefix;
        }
        loop {
            let name = format!("{prefix}-{}", self.next_number);
            self.next_number += 1;
            if !is_taken(&name) {
                return name;
            }
        }
    }
}
