//! An agent's commit: another scheduler chose the node, and the pod does not exist yet.
//!
//! A stand-in holds the room while the pod is created, and then hands its reservation over.

use std::sync::Arc;

use berth_cluster::{Facets, Name, NodeId, Pod, Time};

use super::Engine;
use super::sampling::keep_those_with_room;

impl Engine {
    /// Checks the node and reserves it. The commands that follow end in a `Bind`, which calls for
    /// the pod's creation, or in a `Report`. Either way, the driver must remove the stand-in at last.
    pub fn claim(&mut self, stand_in: Arc<Pod>, node: &Name, now: Time) -> Result<(), String> {
        self.now = self.now.max(now);
        let id = self.check_commit(&stand_in, node, &[])?;
        let claims = self
            .reserve(0, &stand_in, id)
            .map_err(|refused| format!("node {node}: {refused}"))?;
        self.stand_ins.insert(stand_in.uid.clone());
        let pending = self.queue.newcomer(stand_in, self.now);
        self.assume(pending, node.clone(), claims);
        Ok(())
    }

    /// Whether the watch has shown this pod, unbound.
    pub fn is_pending(&self, uid: &str) -> bool {
        self.queue.contains(uid)
    }

    /// Moves a reservation to the pending pod that was created for it. A `Bind` or a `Report` follows.
    ///
    /// The node is checked once more: admission may have changed the pod, and having seen it
    /// proves that the cache has every pod that was bound before.
    pub fn hand_over(&mut self, stand_in: &str, uid: &Name) -> Result<(), String> {
        let pending = self.queue.remove(uid).ok_or("the pod is gone")?;
        let mut reservation = self
            .reservations
            .remove(stand_in)
            .ok_or("the reservation is gone")?;
        self.cluster.forget(stand_in);
        let (node, claims) = (reservation.node.clone(), &mut reservation.claims);
        // A plugin would find that its own writes have used up what it asks for.
        let exempt = if claims.written.is_empty() {
            &[][..]
        } else {
            &claims.plugins
        };
        let checked = self.check_commit(&pending.pod, &node, exempt);
        claims.reservation_id.uid = uid.clone();
        let reservation_id = claims.reservation_id.clone();
        self.cluster.assume(claims.annotate(&pending.pod), node);
        self.changes.note(Facets::PODS, false);
        reservation.pending = pending;
        self.reservations.insert(uid.clone(), reservation);
        match checked {
            Ok(_) => self.bind(uid),
            Err(cause) => self.abandon(&reservation_id, cause),
        }
        Ok(())
    }

    /// Ends the waits that have timed out, and returns when the next one does.
    pub fn tick(&mut self, now: Time) -> Option<Time> {
        self.now = self.now.max(now);
        self.expire_waits();
        self.waiting.first().map(|(deadline, _)| *deadline)
    }

    fn check_commit(
        &mut self,
        pod: &Arc<Pod>,
        name: &str,
        exempt: &[Name],
    ) -> Result<NodeId, String> {
        let node = self
            .cluster
            .node_id(name)
            .ok_or_else(|| format!("node {name} does not exist"))?;
        let (mut cycle, _) = self.cycle(0, pod);
        let mut only = cycle.scene.no_nodes();
        only.insert(node as usize);
        if !keep_those_with_room(&mut only, cycle.scene.cluster, pod).is_empty() {
            return Err(format!("node {name} does not have enough resources"));
        }
        let profile = &cycle.pipeline.profile;
        let further = profile
            .check_conflicts
            .iter()
            .filter(|slot| !profile.filter.contains(slot));
        let is_checked = |slot: &&usize| !exempt.contains(cycle.pipeline.name_of(**slot));
        let slots = profile
            .filter
            .iter()
            .chain(further)
            .filter(is_checked)
            .copied()
            .collect();
        let usual = std::mem::replace(&mut cycle.pipeline.profile.filter, slots);
        let obstacle = cycle.obstacle(node);
        cycle.pipeline.profile.filter = usual;
        match obstacle.map_err(|failure| failure.to_string())? {
            None => Ok(node),
            Some(group) => Err(format!(
                "node {name}: {}",
                group.rejection.reasons.join(", ")
            )),
        }
    }
}
