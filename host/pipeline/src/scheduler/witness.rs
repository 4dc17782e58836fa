//! Keeps the evidence of each attempt for a driver that records decisions. It changes none of them.

use std::sync::Arc;

use berth_cluster::{Name, Pod};

use super::Scheduler;
use crate::framework::{Evidence, PolicySummary};

/// What one attempt found. The commands of the same step say what came of it.
pub struct Testimony {
    pub pod: Arc<Pod>,
    /// The node that it was assumed on.
    pub node: Option<Name>,
    pub evidence: Evidence,
    /// How many commands were waiting by then. Those are about earlier attempts.
    pub earlier_commands: usize,
}

impl Scheduler {
    /// From now on, the driver must call `take_testimonies` after each step.
    pub fn keep_testimonies(&mut self) {
        self.testimonies = Some(Vec::new());
    }

    pub fn take_testimonies(&mut self) -> Vec<Testimony> {
        self.testimonies
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// The policy that is in force for a pod.
    pub fn policy_for(&self, pod: &Pod) -> Option<&Arc<PolicySummary>> {
        let profiles = &self.core.profiles;
        Some(&profiles.frameworks[profiles.find(pod)?].summary)
    }

    pub(super) fn testify(&mut self, pod: &Arc<Pod>, evidence: Evidence) {
        if let Some(testimonies) = &mut self.testimonies {
            testimonies.push(Testimony {
                pod: pod.clone(),
                node: None,
                evidence,
                earlier_commands: self.core.commands.len(),
            });
        }
    }
}

/// The testimony that was given last, which is that of the pod in hand.
pub(super) fn latest(testimonies: &mut Option<Vec<Testimony>>) -> Option<&mut Testimony> {
    testimonies.as_mut()?.last_mut()
}
