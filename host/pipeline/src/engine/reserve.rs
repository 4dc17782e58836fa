//! Reserve and Unreserve. Each reservation ends exactly once: confirmed, or dropped.

use std::sync::Arc;

use berth_cluster::{Facets, Name, NodeId, Pod, ReadLog, Time};
use berth_plugin::{ExtensionPoint, Failure, ObjectRef, Rejection, Reserved, Wait};

use super::Engine;
use super::attempt::Choice;
use crate::cycle::Group;
use crate::queue::{Blocked, Pending};
use crate::{Attempt, Binding, Command, OnFailure, Outcome, ReservationId, Write};

pub(super) struct Reservation {
    pub pending: Pending,
    pub node: Name,
    pub phase: Phase,
    pub claims: Claims,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Writing,
    /// The waits began at `since`. The first of those left ends at `deadline`.
    Waiting {
        since: Time,
        deadline: Time,
    },
    Binding,
}

/// What the Reserve plugins accepted. It names them, so it outlives a reload.
pub(super) struct Claims {
    pub reservation_id: ReservationId,
    pub waits: Vec<(Name, Wait)>,
    pub plugins: Vec<Name>,
    pub annotations: Vec<(String, String)>,
    pub written: Vec<ObjectRef>,
    /// Not sent yet.
    writes: Vec<Write>,
}

pub(super) enum Refused {
    Rejected(usize, Rejection),
    Failed(Failure),
}

impl Engine {
    /// Reserves the best node that no plugin refuses.
    pub(super) fn commit(
        &mut self,
        pipeline: usize,
        mut pending: Pending,
        choice: Choice,
        mut random: fastrand::Rng,
    ) {
        let Choice {
            mut ranking,
            mut diagnosis,
            mut untried,
            ..
        } = choice;
        for _ in 0..self.pipelines[pipeline].profile.commit_candidates {
            let Some(node) = ranking.take_best(&mut random) else {
                break;
            };
            let name = self.cluster.node(node).name.clone();
            match self.reserve(pipeline, &pending.pod, node) {
                Ok(claims) => return self.assume(pending, name, claims),
                Err(Refused::Failed(failure)) => return self.fail(pending, failure.to_string()),
                Err(Refused::Rejected(slot, rejection)) => diagnosis.groups.push(Group {
                    slot,
                    rejection,
                    nodes: vec![node],
                }),
            }
            if !pending.refused_nodes.contains(&name) {
                pending.refused_nodes.push(name);
                untried -= 1;
            }
        }
        // Nodes that were not tried may accept. And a first attempt does not know which Filters to wait on.
        let has_untried = untried > 0 || pending.rejections == 0;
        if untried == 0 {
            pending.refused_nodes.clear();
        }
        let until = if has_untried {
            self.now
        } else {
            diagnosis.retry_at().unwrap_or(Time::MAX)
        };
        let (by, since) = (diagnosis.slots(), self.cluster.generation());
        let is_custom =
            |slot: &usize| !has_untried && !self.pipelines[pipeline].slots[*slot].is_standard;
        let custom = by.iter().copied().filter(is_custom).collect();
        let blocked = Blocked {
            pipeline,
            by,
            custom,
            in_reserve: true,
            since,
            until,
            rests_until: self.now,
        };
        let uid = pending.pod.uid.clone();
        self.reject(
            pending,
            diagnosis.message(self.cluster.node_count()),
            blocked,
        );
        if has_untried && self.options.simulation {
            self.wake(&uid);
        }
    }

    pub(super) fn reserve(
        &mut self,
        pipeline: usize,
        pod: &Arc<Pod>,
        node: NodeId,
    ) -> Result<Claims, Refused> {
        self.serial += 1;
        let reservation_id = ReservationId {
            uid: pod.uid.clone(),
            serial: self.serial,
        };
        let (waits, plugins, annotations, written, writes) = Default::default();
        let mut claims = Claims {
            reservation_id,
            waits,
            plugins,
            annotations,
            written,
            writes,
        };
        for position in 0..self.pipelines[pipeline].profile.reserve.len() {
            let slot = self.pipelines[pipeline].profile.reserve[position];
            if let Err(refused) = self.ask_to_reserve(pipeline, slot, pod, node, &mut claims) {
                let name = self.cluster.node(node).name.clone();
                self.release(&claims, pod, &name);
                return Err(refused);
            }
        }
        Ok(claims)
    }

    fn ask_to_reserve(
        &mut self,
        pipeline: usize,
        slot: usize,
        pod: &Arc<Pod>,
        node: NodeId,
        claims: &mut Claims,
    ) -> Result<(), Refused> {
        let (mut cycle, _) = self.cycle(pipeline, pod);
        let (member, scene) = (&mut cycle.pipeline.slots[slot], &mut cycle.scene);
        let reply = member
            .plugin
            .reserve(scene.call(&mut ReadLog::default()), node);
        let accepted = match member
            .settle(reply, OnFailure::Reject, pod, scene.now)
            .map_err(Refused::Failed)?
        {
            None => return Ok(()),
            Some(Reserved::Reject(rejection)) => return Err(Refused::Rejected(slot, rejection)),
            Some(Reserved::Accept(accepted)) => accepted,
        };
        let plugin = member.plugin.name().clone();
        claims.plugins.push(plugin.clone());
        claims.annotations.extend(accepted.annotations);
        claims.waits.extend(
            accepted
                .waits
                .into_iter()
                .map(|wait| (plugin.clone(), wait)),
        );
        // Half of a plugin's writes would be worse than none, so `onFailure` has no say here.
        accepted
            .writes
            .into_iter()
            .try_for_each(|write| self.assume_write(write, claims))
            .map_err(|cause| {
                Refused::Failed(Failure {
                    plugin,
                    point: ExtensionPoint::Reserve,
                    cause,
                })
            })
    }

    fn assume_write(
        &mut self,
        write: berth_plugin::Write,
        claims: &mut Claims,
    ) -> Result<(), String> {
        let berth_plugin::Write { object, patch } = write;
        let complaint =
            |cause: &dyn std::fmt::Display| format!("its patch for {object} cannot apply: {cause}");
        let patch: serde_json::Value =
            serde_json::from_str(&patch).map_err(|error| complaint(&error))?;
        let seen = self
            .cluster
            .objects()
            .get(&object.kind, &object.namespace, &object.name);
        let resource_version = seen
            .and_then(|seen| seen.field("metadata.resourceVersion"))
            .map(String::from);
        let key = (&*object.namespace, &*object.name);
        self.cluster
            .assume_write(
                claims.reservation_id.serial,
                &object.kind,
                key,
                patch.clone(),
            )
            .map_err(|error| complaint(&error))?;
        claims.written.push(object.clone());
        claims.writes.push(Write {
            object,
            patch,
            resource_version,
        });
        Ok(())
    }

    pub(super) fn assume(&mut self, pending: Pending, node: Name, mut claims: Claims) {
        let (uid, reservation_id, writes) = (
            pending.pod.uid.clone(),
            claims.reservation_id.clone(),
            std::mem::take(&mut claims.writes),
        );
        if self.nominations.node_of(&uid) == Some(&node) {
            self.nominations.remove(&uid);
        }
        self.drop_nomination(&uid);
        self.cluster
            .assume(claims.annotate(&pending.pod), node.clone());
        self.cluster.note_pod_added(&node, self.now);
        self.changes.note(Facets::PODS, false);
        self.last_attempt = Some(Attempt {
            pod: pending.pod.clone(),
            outcome: Outcome::Placed,
        });
        self.reservations.insert(
            uid.clone(),
            Reservation {
                pending,
                node,
                phase: Phase::Writing,
                claims,
            },
        );
        if self.options.simulation {
            self.bind(&uid);
            self.reservations.remove(&uid);
        } else if writes.is_empty() {
            self.finish_writes(&reservation_id);
        } else {
            self.commands.push(Command::Write(reservation_id, writes));
        }
    }

    pub(super) fn bind(&mut self, uid: &Name) {
        let Some(Reservation {
            pending,
            node,
            phase,
            claims,
        }) = self.reservations.get_mut(uid)
        else {
            return;
        };
        *phase = Phase::Binding;
        self.commands.push(Command::Bind(Binding {
            reservation_id: claims.reservation_id.clone(),
            pod: pending.pod.clone(),
            node: node.clone(),
            annotations: claims.annotations.clone(),
            attempts: pending.attempts,
            queued_at: pending.queued_at,
        }));
    }

    /// The pod changed while its binding was under way.
    pub(super) fn update_reserved(&mut self, pod: Arc<Pod>) {
        let Some(reservation) = self.reservations.get_mut(&pod.uid) else {
            return;
        };
        if reservation.pending.pod.differs_from(&pod) {
            self.cluster
                .assume(reservation.claims.annotate(&pod), reservation.node.clone());
            self.changes.note(Facets::PODS, true);
        }
        if std::mem::replace(&mut reservation.pending.pod, pod.clone()).requests != pod.requests {
            self.withdraw(&pod.uid, "the pod was resized before it was bound");
        }
    }

    /// The pod is bound. Returns whether that fulfils a reservation; any other is dropped.
    pub(super) fn confirm_reservation(&mut self, uid: &str, node: &Name) -> bool {
        let is_fulfilled = self
            .reservations
            .get(uid)
            .is_some_and(|it| it.node == *node && it.phase == Phase::Binding);
        if is_fulfilled {
            self.reservations.remove(uid);
        } else {
            self.drop_reservation(uid);
        }
        is_fulfilled
    }

    /// Drops a reservation that cannot go on, and retries its pod.
    pub(super) fn abandon(&mut self, reservation_id: &ReservationId, cause: String) {
        if self
            .reservations
            .get(&reservation_id.uid)
            .is_some_and(|it| it.claims.reservation_id == *reservation_id)
            && let Some(mut pending) = self.drop_reservation(&reservation_id.uid)
        {
            // The driver may have written a condition of its own meanwhile.
            pending.reported = None;
            self.fail(pending, cause);
        }
    }

    /// Abandons a pod's reservation if no binding was sent yet, and returns whether it did.
    pub(super) fn withdraw(&mut self, uid: &str, cause: &str) -> bool {
        let unsent = self
            .reservations
            .get(uid)
            .filter(|it| it.phase != Phase::Binding);
        unsent
            .map(|it| it.claims.reservation_id.clone())
            .map(|reservation_id| self.abandon(&reservation_id, cause.into()))
            .is_some()
    }

    pub(super) fn drop_reservation(&mut self, uid: &str) -> Option<Pending> {
        let Reservation {
            pending,
            node,
            phase,
            claims,
        } = self.reservations.remove(uid)?;
        if let Phase::Waiting { deadline, .. } = phase {
            self.waiting.remove(&(deadline, pending.pod.uid.clone()));
        }
        self.cluster.forget(uid);
        self.changes.note(Facets::PODS, true);
        for kind in claims
            .written
            .iter()
            .filter_map(|object| self.watched.get(&*object.kind))
        {
            self.changes.note_kind(kind);
        }
        self.release(&claims, &pending.pod, &node);
        Some(pending)
    }

    /// Takes back pending writes, and tells the plugins in reverse order.
    pub(super) fn release(&mut self, claims: &Claims, pod: &Arc<Pod>, node: &str) {
        for object in &claims.written {
            self.cluster.withdraw_write(
                claims.reservation_id.serial,
                &object.kind,
                (&object.namespace, &object.name),
            );
        }
        let Some(pipeline) = self.pipeline_of(pod) else {
            return;
        };
        let (mut cycle, _) = self.cycle(pipeline, pod);
        for name in claims.plugins.iter().rev() {
            let Some(slot) = cycle
                .pipeline
                .slots
                .iter_mut()
                .find(|slot| slot.plugin.name() == name)
            else {
                continue;
            };
            let reply = slot
                .plugin
                .unreserve(cycle.scene.call(&mut ReadLog::default()), node);
            // The reservation is gone whatever the plugin says, so a failure is only logged.
            let _ = slot.settle(reply, OnFailure::Skip, pod, cycle.scene.now);
        }
    }
}

impl Claims {
    pub fn annotate(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        let annotated =
            (!self.annotations.is_empty()).then(|| pod.with_annotations(&self.annotations).ok());
        annotated.flatten().map_or_else(|| pod.clone(), Arc::new)
    }
}

impl std::fmt::Display for Refused {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Rejected(_, rejection) => formatter.write_str(&rejection.reasons.join(", ")),
            Self::Failed(failure) => failure.fmt(formatter),
        }
    }
}
