//! Ends a reservation as soon as what it rests on changes: its node, its objects or its policy.
//!
//! A reservation whose binding has been sent is left alone, since that may land at any moment.

use std::collections::BTreeSet;

use berth_cluster::{Facets, Kind, Name, Node};
use berth_plugin::ObjectRef;
use foldhash::HashSet;

use super::{Abandoned, Abandonment, Entry, Reservation, Reservations};
use crate::core::Core;
use crate::messages::{Change, ReservationId};
use crate::pod_state::PodState;

impl Reservations {
    /// Applies a change of nodes to the cache, and reviews the reservations on those nodes.
    #[must_use]
    pub fn change_nodes(&mut self, core: &mut Core, change: Change<Node>) -> Vec<Abandoned> {
        let before = core.cluster().generation();
        core.cache.change_nodes(change);
        if self.entries.is_empty() {
            return Vec::new();
        }
        let cluster = core.cluster();
        let mut changed = HashSet::default();
        cluster.changed_nodes(Facets::ALL, before, |node| _ = changed.insert(node));
        let uids = self.unsent(|entry| {
            let node = cluster.node_id(&entry.reservation.node);
            node.is_none_or(|node| changed.contains(&node))
        });
        self.keep_each_if(core, &uids, |it, core| it.check_node(core))
    }

    /// Reviews the reservations on a node where a pod has taken room unforeseen.
    pub(super) fn review_node(&mut self, core: &mut Core, node: &Name) -> Vec<Abandoned> {
        let uids = self.unsent(|entry| entry.reservation.node == *node);
        self.keep_each_if(core, &uids, |reservation, core| {
            reservation.check_node(core)?;
            reservation.choose_again(core)
        })
    }

    /// Looks again at the pods that may be waiting for an object of this kind, or for the one that is named.
    #[must_use]
    pub fn review_waits(
        &mut self,
        core: &mut Core,
        kind: &Kind,
        object: Option<&(Name, Name)>,
    ) -> Vec<Abandoned> {
        let is_it = |awaited: &ObjectRef| {
            awaited.kind == kind.as_str()
                && object.is_none_or(|(namespace, name)| {
                    *awaited.namespace == **namespace && *awaited.name == **name
                })
        };
        // Claims change all the time, and another pod's claim ends no transient rejection.
        let may_end_rejection = kind.as_str() != Kind::RESOURCE_CLAIM;
        let uids = self.unsent(|entry| {
            let mut waits = entry.reservation.result.waits.iter();
            (entry.awaits_filters && may_end_rejection)
                || waits.any(|(_, wait)| is_it(&wait.object))
        });
        let mut abandoned = Vec::new();
        if core
            .cluster()
            .objects()
            .unavailable(kind.as_str())
            .is_some()
        {
            abandoned = self.keep_each_if(core, &uids, |it, core| it.check_policy(core));
        }
        for uid in &uids {
            abandoned.extend(self.advance(core, uid));
        }
        abandoned
    }

    /// Reviews the reservations that were judged after a failed batch, and may have counted on what it freed.
    pub(super) fn review_not_freed(
        &mut self,
        core: &mut Core,
        failed: &ReservationId,
        kinds: &BTreeSet<String>,
    ) -> Vec<Abandoned> {
        if kinds.is_empty() {
            return Vec::new();
        }
        // All are judged before any ends, because its Unreserve may show something else as freed.
        let mut doomed = Vec::new();
        for uid in self.unsent(|entry| entry.reservation.result.judged_at > failed.serial) {
            if let Some(entry) = self.entries.get_mut(&uid)
                && let Err(cause) = entry.reservation.check_kinds(core, kinds)
            {
                doomed.push((uid, cause));
            }
        }
        let mut abandoned = Vec::new();
        for (uid, cause) in doomed {
            abandoned.extend(self.abandon(core, &uid, cause));
        }
        abandoned
    }

    /// Reviews every reservation under a policy that has just come into force.
    #[must_use]
    pub fn review_policy(&mut self, core: &mut Core) -> Vec<Abandoned> {
        let uids = self.unsent(|_| true);
        self.keep_each_if(core, &uids, |reservation, core| {
            reservation.check_policy(core)?;
            reservation.check_node(core)
        })
    }

    /// Abandons the pod's reservation unless it passes the check.
    pub(super) fn keep_if(
        &mut self,
        core: &mut Core,
        uid: &Name,
        check: impl Fn(&mut Reservation, &mut Core) -> Result<(), Abandonment>,
    ) -> Vec<Abandoned> {
        let checked = self
            .entries
            .get_mut(uid)
            .map(|entry| check(&mut entry.reservation, core));
        match checked {
            Some(Err(cause)) => self.abandon(core, uid, cause),
            _ => Vec::new(),
        }
    }

    fn keep_each_if(
        &mut self,
        core: &mut Core,
        uids: &[Name],
        check: impl Fn(&mut Reservation, &mut Core) -> Result<(), Abandonment>,
    ) -> Vec<Abandoned> {
        uids.iter()
            .flat_map(|uid| self.keep_if(core, uid, &check))
            .collect()
    }

    /// The UIDs of the wanted reservations that have no binding yet.
    ///
    /// The least important pod comes first, so that it is the one to go if only one must.
    fn unsent(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Name> {
        let mut found = Vec::new();
        for entry in self.entries.values() {
            if entry.reservation.queued.state != PodState::Binding && is_wanted(entry) {
                found.push(&entry.reservation);
            }
        }
        found.sort_by_key(|it| (it.queued.pod.priority, it.result.id.serial));
        found.into_iter().map(|it| it.uid().clone()).collect()
    }
}
