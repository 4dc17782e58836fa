//! Whether a nominated pod should go on waiting for its node, or look for another.

use berth_cluster::{Cluster, Name, NodeId, Pod};
use berth_plugin::{Failure, Rejection};

use super::dry_run::Trial;
use super::{PostFilter, Search};
use crate::framework::Diagnosis;

impl Search<'_> {
    /// Why the pod should evict nobody else, if room is being made for it already.
    pub(super) fn reason_to_wait(
        &mut self,
        cluster: &mut Cluster,
        diagnosis: &Diagnosis,
    ) -> Result<Option<PostFilter>, Failure> {
        let nominated = self.nominations.node_of(&self.cycle.pod.uid);
        let Some(node) = nominated.and_then(|name| cluster.node_id(name)) else {
            return Ok(None);
        };
        let reason = if cluster
            .pods_on(node)
            .iter()
            .any(|other| self.is_victim(other))
        {
            PostFilter::Ineligible {
                reason: "a terminating pod on the nominated node",
            }
        } else if diagnosis
            .rejection_of(node)
            .is_some_and(Rejection::is_transient)
        {
            PostFilter::AwaitsRelease
        } else {
            return Ok(None);
        };
        Ok(self.will_fit(cluster, node)?.then_some(reason))
    }

    /// Whether the pod is nominated to a node that it will not fit on, even once its victims have left.
    pub fn is_nomination_spoilt(&mut self, cluster: &mut Cluster) -> bool {
        let Some(name) = self.nominations.node_of(&self.cycle.pod.uid) else {
            return false;
        };
        match cluster.node_id(name) {
            // A full attempt will report a failure.
            Some(node) => !self.will_fit(cluster, node).unwrap_or(false),
            None => true,
        }
    }

    /// Whether the pod fits once its possible victims that are leaving have left.
    fn will_fit(&mut self, cluster: &mut Cluster, node: NodeId) -> Result<bool, Failure> {
        let mut leaving: Vec<Name> = Vec::new();
        for other in cluster.pods_on(node) {
            if self.is_victim(other) || (other.terminating && self.could_be_victim(other)) {
                leaving.push(other.uid.clone());
            }
        }
        let mut later = cluster.begin();
        for uid in &leaving {
            later.remove_pod(uid);
        }
        let mut trial = Trial {
            framework: self.framework,
            cycle: self.cycle,
            nominations: self.nominations,
            node,
        };
        Ok(trial.outlook(&mut later)?.lasting.is_none())
    }

    fn is_victim(&self, other: &Pod) -> bool {
        let was_preempted =
            (other.terminating && other.preempted) || self.pending_victims.contains(&other.uid);
        was_preempted && self.could_be_victim(other)
    }

    /// A plugin may have allowed its eviction, whatever its priority.
    fn could_be_victim(&self, other: &Pod) -> bool {
        other.priority < self.cycle.pod.priority || !self.framework.victim_choosers.is_empty()
    }
}
