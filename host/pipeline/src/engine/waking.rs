//! When a rejected pod is worth another attempt.
//!
//! Changes pile up, and a round then queues the pods whose rejecting plugins read something that
//! changed. Each is first rechecked, by those plugins alone and on the changed nodes alone.

use std::time::Duration;

use berth_cluster::{Declarations, Facet, Facets, Kind, Time};

use super::Engine;
use crate::cycle::Cycle;
use crate::queue::{Blocked, Pending};

// The pause after a round is about ten times its cost, so rechecks take a tenth of the engine's time.
const PAUSE_FOR_EACH_PARKED: Duration = Duration::from_micros(1);
const PAUSE_FOR_EACH_RECHECK: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What has changed since the last round.
#[derive(Default)]
pub(super) struct Changes {
    facets: Facets,
    /// The facets that changed in a way that may leave more room.
    freed: Facets,
    kinds: Vec<Kind>,
    next_round: Time,
}

impl Changes {
    pub fn note(&mut self, facets: Facets, freed: bool) {
        self.facets |= facets;
        if freed {
            self.freed |= facets;
        }
    }

    pub fn note_kind(&mut self, kind: &Kind) {
        if *kind == Kind::namespace() {
            self.note(Facets::PODS, true);
        }
        if !self.kinds.contains(kind) {
            self.kinds.push(kind.clone());
        }
    }

    pub fn due(&self) -> Option<Time> {
        (!self.facets.is_empty() || !self.kinds.is_empty()).then_some(self.next_round)
    }

    fn concern(&self, declared: &Declarations) -> bool {
        declared.could_be_helped(self.facets, false)
            || declared.could_be_helped(self.freed, true)
            || declared.kinds.iter().any(|kind| self.kinds.contains(kind))
    }
}

impl Engine {
    /// Queues a pod for a full attempt.
    pub(super) fn wake(&mut self, uid: &str) {
        if let Some(pending) = self.queue.remove(uid) {
            self.admit(pending, "ForceActivate");
        }
    }

    pub(super) fn wake_on_changes(&mut self) {
        let is_due = |due| {
            if self.options.simulation {
                !self.queue.has_work()
            } else {
                due <= self.now
            }
        };
        if !self.changes.due().is_some_and(is_due) {
            return;
        }
        let changes = std::mem::take(&mut self.changes);
        let is_concerned = |pending: &&Pending| {
            pending.blocked.as_ref().is_some_and(|blocked| {
                let mut plugins = blocked
                    .by
                    .iter()
                    .map(|slot| &self.pipelines[blocked.pipeline].slots[*slot].plugin);
                changes.facets.intersects(Facet::Identity)
                    || plugins.any(|plugin| changes.concern(plugin.declared()))
            })
        };
        let concerned: Vec<_> = self
            .queue
            .parked()
            .filter(is_concerned)
            .map(|it| it.pod.uid.clone())
            .collect();
        let pause = PAUSE_FOR_EACH_PARKED * self.queue.parked().len() as u32
            + PAUSE_FOR_EACH_RECHECK * concerned.len() as u32;
        self.changes.next_round = self.now + pause.min(LONGEST_PAUSE);
        for uid in concerned {
            let Some(pending) = self.queue.remove(&uid) else {
                continue;
            };
            let rests_until = pending
                .blocked
                .as_ref()
                .map(|blocked| blocked.rests_until.min(blocked.until));
            match rests_until.filter(|time| *time > self.now && !self.options.simulation) {
                Some(time) => self.queue.park(pending, time),
                None => self.queue.activate(pending, self.now, "ClusterChange"),
            }
        }
    }

    /// Parks the pod again if its rejection stands, and otherwise hands it back.
    pub(super) fn recheck(&mut self, mut pending: Pending) -> Option<Pending> {
        let Some(mut blocked) = pending.blocked.take() else {
            return Some(pending);
        };
        let (mut cycle, _) = self.cycle(blocked.pipeline, &pending.pod);
        cycle.scene.is_recheck = true;
        if blocked.in_reserve || cycle.may_be_unblocked(&blocked) {
            return Some(pending);
        }
        blocked.rests_until = cycle.rested_at();
        blocked.since = self.cluster.generation();
        let until = blocked.until;
        pending.blocked = Some(blocked);
        self.queue.park(pending, until);
        None
    }
}

impl Cycle<'_> {
    fn may_be_unblocked(&mut self, blocked: &Blocked) -> bool {
        let cluster = &*self.scene.cluster;
        let mut changed = self.scene.no_nodes();
        let mut local = Facets::from(Facet::Identity);
        for declared in blocked
            .by
            .iter()
            .map(|slot| self.pipeline.slots[*slot].plugin.declared())
        {
            local |= declared.local();
            let kinds = declared
                .kinds
                .iter()
                .map(|kind| cluster.objects().generation(kind.as_str()));
            if kinds
                .chain([cluster.last_change(declared.cluster_wide())])
                .any(|change| change > blocked.since)
            {
                changed.insert_range(..);
            }
        }
        if !changed.is_full() {
            cluster.changed_nodes(local, blocked.since, |id| changed.insert(id as usize));
        }
        let is_blocker = |slot| blocked.by.contains(&slot);
        let Ok(filtered) = self.filter(changed, is_blocker) else {
            return true;
        };
        if !filtered.feasible.is_clear() {
            return true;
        }
        let diagnosis = self.diagnose(&filtered);
        let could_preempt = self.scene.pod.may_preempt && self.has_potential_victims();
        diagnosis
            .retry_at()
            .is_some_and(|time| time < blocked.until)
            || could_preempt
                && diagnosis
                    .resolvable_nodes()
                    .into_iter()
                    .any(|node| self.could_make_room(node, is_blocker))
    }
}
