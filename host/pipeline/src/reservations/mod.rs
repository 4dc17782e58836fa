//! Each pod from the choice of its node until the watch shows it bound: kube-scheduler's binding cycle.
//!
//! ```text
//! start -> Writing -> Waiting -> Ready -> Binding -> confirm
//! ```
//!
//! Reservations start in groups, and an ordinary pod is a group of one. No binding leaves until
//! every member is `Ready`, and a member that is lost before then takes the others with it. From
//! then on, each member stands alone. Each reservation ends exactly once: confirmed, or released.
//!
//! `review` ends those that a change has doomed. Any method that can end reservations returns
//! their pods, for the caller to retry or report.

mod reservation;
mod review;
#[cfg(test)]
mod tests;
mod waits;

pub(crate) use reservation::{Abandoned, Abandonment, Reservation};

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_cluster::{Feature, Name, Pod, ResourceVersion, Time};
use foldhash::HashMap;

use crate::core::Core;
use crate::messages::{Cause, Command, ReservationId, WriteFailure};
use crate::pod_state::PodState;
use crate::writes::Batch;

/// No pod is attempted while this many are held, since each failed write has them all judged again.
const MAX_HELD: usize = 256;

#[derive(Default)]
pub(crate) struct Reservations {
    /// By the pod's UID.
    entries: HashMap<Name, Entry>,
    /// The pods that wait for an object, by their next deadline.
    waiting: BTreeSet<(Time, Name)>,
    /// The pods that stay `Ready` until earlier writes have freed something, by serial.
    held: BTreeMap<u64, Name>,
}

struct Entry {
    reservation: Reservation,
    /// The UIDs of its group, its own included.
    group: Arc<[Name]>,
    /// Its objects are as it waited for, but a transient rejection has yet to end.
    awaits_filters: bool,
}

impl Reservations {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether attempts must pause. New writes that keep failing could hold a pod for ever, so they
    /// also pause while one is held that has been judged again.
    pub fn is_backed_up(&self) -> bool {
        let was_judged_again =
            |(serial, uid): (&u64, &Name)| self.entries[uid].reservation.result.judged_at > *serial;
        self.held.len() >= MAX_HELD || self.held.iter().any(was_judged_again)
    }

    /// Whether the pod has a reservation, and no binding has been sent for it.
    pub fn can_withdraw(&self, uid: &str) -> bool {
        self.state_of(uid)
            .is_some_and(|state| state != PodState::Binding)
    }

    /// When the first wait times out, or a call whose writes failed is to be repeated.
    pub fn next_deadline(&self, core: &Core) -> Option<Time> {
        let first_wait = self.waiting.first().map(|(deadline, _)| *deadline);
        first_wait
            .into_iter()
            .chain(core.writes.next_repeat())
            .min()
    }

    /// Takes over a complete group of assumed pods, and sends their writes.
    #[must_use]
    pub fn start(&mut self, core: &mut Core, members: Vec<Reservation>) -> Vec<Abandoned> {
        let group: Arc<[Name]> = members.iter().map(|member| member.uid().clone()).collect();
        let mut without_writes = Vec::new();
        for mut reservation in members {
            reservation.queued.state = PodState::Writing;
            let id = reservation.result.id.clone();
            let writes = std::mem::take(&mut reservation.result.writes);
            let group = group.clone();
            self.entries.insert(
                id.uid.clone(),
                Entry {
                    reservation,
                    group,
                    awaits_filters: false,
                },
            );
            if writes.is_empty() {
                without_writes.push(id);
            } else {
                core.writes.add(Batch {
                    id,
                    writes,
                    notice: None,
                    may_free: false,
                });
            }
        }
        core.writes.send(&mut core.commands);
        without_writes
            .iter()
            .flat_map(|id| self.start_waiting(core, id))
            .collect()
    }

    /// Takes the outcome of a batch of writes, which may be a reservation's.
    #[must_use]
    pub fn finish_writes(
        &mut self,
        core: &mut Core,
        id: &ReservationId,
        outcome: Result<Vec<ResourceVersion>, WriteFailure>,
    ) -> Vec<Abandoned> {
        let has_succeeded = outcome.is_ok();
        let failed = core.finish_writes(id, outcome);
        let mut abandoned = self.review_not_freed(core, id, &failed.kinds_not_freed);
        for (id, cause) in failed.reservations {
            abandoned.extend(self.fail_request(core, &id, cause));
        }
        if has_succeeded {
            abandoned.extend(self.start_waiting(core, id));
        }
        for uid in std::mem::take(&mut self.held).into_values() {
            self.bind_group_if_ready(core, &uid);
        }
        abandoned
    }

    fn start_waiting(&mut self, core: &mut Core, id: &ReservationId) -> Vec<Abandoned> {
        if !self.is_current(id) || self.state_of(&id.uid) != Some(PodState::Writing) {
            return Vec::new();
        }
        let now = core.cycles.now();
        self.set_state(
            &id.uid,
            PodState::Waiting {
                since: now,
                deadline: now,
            },
        );
        let abandoned = self.advance(core, &id.uid);
        // Autoscalers and the next leader then know of the room that the pod holds.
        if core
            .cluster()
            .version()
            .has(Feature::NominatedNodeNameForExpectation)
            && let Some(Entry { reservation, .. }) = self.entries.get(&id.uid)
            && matches!(reservation.queued.state, PodState::Waiting { .. })
        {
            let pod = reservation.queued.pod.clone();
            core.commands
                .push(Command::ShowNode(pod, reservation.node.clone()));
        }
        abandoned
    }

    /// Abandons a reservation whose writes or binding failed, unless it has ended already.
    #[must_use]
    pub fn fail_request(
        &mut self,
        core: &mut Core,
        id: &ReservationId,
        cause: Cause,
    ) -> Vec<Abandoned> {
        if !self.is_current(id) {
            return Vec::new();
        }
        self.abandon(core, &id.uid, Abandonment::Request(cause))
    }

    /// Ends the waits whose time is up, and repeats the calls that are due.
    #[must_use]
    pub fn expire_waits(&mut self, core: &mut Core) -> Vec<Abandoned> {
        core.repeat_notices();
        let now = core.cycles.now();
        let due = self
            .waiting
            .iter()
            .take_while(|(deadline, _)| *deadline <= now);
        let due: Vec<Name> = due.map(|(_, uid)| uid.clone()).collect();
        due.iter().flat_map(|uid| self.advance(core, uid)).collect()
    }

    /// Takes a newer version of a reserved pod.
    #[must_use]
    pub fn update_pod(&mut self, core: &mut Core, pod: Arc<Pod>) -> Vec<Abandoned> {
        let Some(Entry { reservation, .. }) = self.entries.get_mut(&pod.uid) else {
            return Vec::new();
        };
        let is_resized = reservation.queued.pod.requests != pod.requests;
        let has_changed = reservation.queued.pod.differs_from(&pod);
        let uid = pod.uid.clone();
        reservation.update_pod(core, pod);
        if is_resized && self.can_withdraw(&uid) {
            return self.abandon(core, &uid, Abandonment::Resized);
        }
        if has_changed && self.can_withdraw(&uid) {
            return self.keep_if(core, &uid, |it, core| it.check_node(core));
        }
        Vec::new()
    }

    /// Records a pod as bound. That fulfils its reservation, unless someone else bound it.
    #[must_use]
    pub fn confirm(&mut self, core: &mut Core, pod: Arc<Pod>, node: Name) -> Vec<Abandoned> {
        let is_fulfilled =
            self.entries
                .get(&pod.uid)
                .is_some_and(|Entry { reservation, .. }| {
                    reservation.node == node && reservation.queued.state == PodState::Binding
                });
        let mut abandoned = Vec::new();
        if is_fulfilled {
            self.entries.remove(&pod.uid);
        } else {
            abandoned = self.remove_pod(core, &pod.uid);
        }
        if core
            .cache
            .confirm_pod(pod.clone(), node.clone(), is_fulfilled)
        {
            abandoned.extend(self.review_node(core, &node));
        }
        if is_fulfilled {
            core.run_post_bind(&pod, &node);
        }
        abandoned
    }

    /// Releases the reservation of a pod that is no longer pending. Returns the rest of its group.
    #[must_use]
    pub fn remove_pod(&mut self, core: &mut Core, uid: &str) -> Vec<Abandoned> {
        let Some(Entry {
            reservation, group, ..
        }) = self.remove(uid)
        else {
            return Vec::new();
        };
        let lost = reservation.release(core);
        self.abandon_group(core, &group, &lost.pod, lost.state)
    }

    /// Releases a pod's reservation. Returns the pod, and then the rest of its group.
    #[must_use]
    pub fn abandon(&mut self, core: &mut Core, uid: &str, cause: Abandonment) -> Vec<Abandoned> {
        let Some(Entry {
            reservation, group, ..
        }) = self.remove(uid)
        else {
            return Vec::new();
        };
        let node = reservation.node.clone();
        let mut queued = reservation.release(core);
        if cause.is_due_to_node() {
            queued.note_failure_on(node);
            queued.has_lost_node = true;
        }
        let mut abandoned = self.abandon_group(core, &group, &queued.pod, queued.state);
        abandoned.insert(0, Abandoned { queued, cause });
        abandoned
    }

    /// Takes a reservation out with its room still held, for the caller to start again or release.
    pub fn take(&mut self, uid: &str) -> Option<Reservation> {
        Some(self.remove(uid)?.reservation)
    }

    /// Releases the other members of a group that has lost one in the given state.
    fn abandon_group(
        &mut self,
        core: &mut Core,
        group: &[Name],
        lost: &Arc<Pod>,
        state: PodState,
    ) -> Vec<Abandoned> {
        // Their bindings have left too, and may land.
        if state == PodState::Binding {
            return Vec::new();
        }
        let mut abandoned = Vec::new();
        for uid in group {
            if let Some(entry) = self.remove(uid) {
                let queued = entry.reservation.release(core);
                let cause = Abandonment::GroupMember(lost.clone());
                abandoned.push(Abandoned { queued, cause });
            }
        }
        abandoned
    }

    /// Lets a waiting pod go on waiting, makes it ready, or abandons it.
    fn advance(&mut self, core: &mut Core, uid: &Name) -> Vec<Abandoned> {
        let Some(entry) = self.entries.get_mut(uid) else {
            return Vec::new();
        };
        let PodState::Waiting { since, .. } = entry.reservation.queued.state else {
            return Vec::new();
        };
        match entry.next_deadline(core, since) {
            Err(cause) => return self.abandon(core, uid, cause),
            Ok(Some(deadline)) => self.set_state(uid, PodState::Waiting { since, deadline }),
            Ok(None) => {
                self.set_state(uid, PodState::Ready);
                self.bind_group_if_ready(core, uid);
            }
        }
        Vec::new()
    }

    fn bind_group_if_ready(&mut self, core: &mut Core, uid: &Name) {
        let group = self.entries[uid].group.clone();
        // Members mostly get ready in order, so the last is the likeliest not to be.
        if !group
            .iter()
            .rev()
            .all(|uid| self.state_of(uid) == Some(PodState::Ready))
        {
            return;
        }
        let result_of = |uid: &Name| &self.entries[uid].reservation.result;
        let is_held = |uid: &Name| core.writes.is_freeing_before(result_of(uid).judged_at);
        if group.iter().any(is_held) {
            self.held.insert(result_of(uid).id.serial, uid.clone());
            return;
        }
        for uid in group.iter() {
            self.set_state(uid, PodState::Binding);
            let binding = self.entries[uid].reservation.binding();
            core.commands.push(Command::Bind(binding));
        }
    }

    fn state_of(&self, uid: &str) -> Option<PodState> {
        Some(self.entries.get(uid)?.reservation.queued.state)
    }

    /// Whether this is still the pod's reservation. A reply may come after a newer one has begun.
    fn is_current(&self, id: &ReservationId) -> bool {
        let entry = self.entries.get(&id.uid);
        entry.is_some_and(|entry| entry.reservation.result.id == *id)
    }

    /// The one way to change a state, so that `waiting` always follows.
    fn set_state(&mut self, uid: &Name, state: PodState) {
        let Some(entry) = self.entries.get_mut(uid) else {
            return;
        };
        let old = std::mem::replace(&mut entry.reservation.queued.state, state);
        if let PodState::Waiting { deadline, .. } = old {
            self.waiting.remove(&(deadline, uid.clone()));
        }
        if let PodState::Waiting { deadline, .. } = state {
            self.waiting.insert((deadline, uid.clone()));
        }
    }

    fn remove(&mut self, uid: &str) -> Option<Entry> {
        let (uid, entry) = self.entries.remove_entry(uid)?;
        if let PodState::Waiting { deadline, .. } = entry.reservation.queued.state {
            self.waiting.remove(&(deadline, uid));
        }
        self.held.remove(&entry.reservation.result.id.serial);
        Some(entry)
    }
}

impl Entry {
    /// Until when the pod, which has waited `since`, may go on waiting. None if it is ready.
    fn next_deadline(&mut self, core: &mut Core, since: Time) -> Result<Option<Time>, Abandonment> {
        let now = core.cycles.now();
        let waits = &self.reservation.result.waits;
        self.awaits_filters = false;
        if let Some(deadline) = waits::next_deadline(waits, core.cluster().objects(), since, now)? {
            return Ok(Some(deadline));
        }
        let deadline = waits::last_deadline(waits, since);
        match self.reservation.check_outcome_of_waits(core) {
            Ok(()) => Ok(None),
            Err(Abandonment::NoLongerFits { rejection, .. })
                if rejection.is_transient() && now < deadline =>
            {
                self.awaits_filters = true;
                Ok(Some(deadline))
            }
            Err(cause) => Err(cause),
        }
    }
}
