//! The time between a reservation's writes and its binding.

use std::time::Duration;

use berth_cluster::{Name, Objects, Time};
use berth_plugin::{Expectation, Wait};

use super::Engine;
use super::reserve::{Phase, Reservation};
use crate::ReservationId;

impl Engine {
    pub(super) fn finish_writes(&mut self, reservation_id: &ReservationId) {
        let reservation = self.reservations.get_mut(&reservation_id.uid);
        if let Some(reservation) = reservation
            .filter(|it| it.claims.reservation_id == *reservation_id && it.phase == Phase::Writing)
        {
            reservation.phase = Phase::Waiting {
                since: self.now,
                deadline: self.now,
            };
            self.review(&reservation_id.uid);
        }
    }

    /// An object of this kind changed.
    pub(super) fn review_waits(&mut self, kind: &str) {
        let concerns = |it: &Reservation| {
            it.claims
                .waits
                .iter()
                .any(|(_, wait)| wait.object.kind == kind)
        };
        let uids = self.waiting.iter().map(|(_, uid)| uid);
        let uids: Vec<_> = uids
            .filter(|uid| self.reservations.get(*uid).is_some_and(concerns))
            .cloned()
            .collect();
        uids.iter().for_each(|uid| self.review(uid));
    }

    pub(super) fn expire_waits(&mut self) {
        while self
            .waiting
            .first()
            .is_some_and(|(deadline, _)| *deadline <= self.now)
        {
            if let Some((_, uid)) = self.waiting.pop_first() {
                self.review(&uid);
            }
        }
    }

    /// Binds the pod, abandons its reservation, or lets it go on waiting.
    fn review(&mut self, uid: &Name) {
        let Some(reservation) = self.reservations.get_mut(uid) else {
            return;
        };
        let Phase::Waiting { since, deadline } = reservation.phase else {
            return;
        };
        self.waiting.remove(&(deadline, uid.clone()));
        let reservation_id = reservation.claims.reservation_id.clone();
        let deadlines = reservation.claims.waits.iter().filter_map(|(_, wait)| {
            deadline_of(wait, self.cluster.objects(), since, self.now).transpose()
        });
        match deadlines
            .collect::<Result<Vec<_>, _>>()
            .map(|deadlines| deadlines.into_iter().min())
        {
            Err(cause) => self.abandon(&reservation_id, cause),
            Ok(Some(deadline)) => {
                reservation.phase = Phase::Waiting { since, deadline };
                self.waiting.insert((deadline, uid.clone()));
            }
            Ok(None) => match self.refilter(uid) {
                Ok(()) => self.bind(uid),
                Err(cause) => self.abandon(&reservation_id, cause),
            },
        }
    }

    /// Asks the plugins that waited whether the node still suits: a new volume may be out of its reach.
    fn refilter(&mut self, uid: &str) -> Result<(), String> {
        let Some(Reservation {
            pending,
            node,
            claims,
            ..
        }) = self.reservations.get(uid)
        else {
            return Ok(());
        };
        let (pod, node) = (pending.pod.clone(), node.clone());
        let Some(pipeline) = self.pipeline_of(&pod).filter(|_| !claims.waits.is_empty()) else {
            return Ok(());
        };
        let waited = |name: &Name| claims.waits.iter().any(|(plugin, _)| plugin == name);
        let waited: Vec<_> = self.pipelines[pipeline]
            .slots
            .iter()
            .map(|slot| waited(slot.plugin.name()))
            .collect();
        let id = self
            .cluster
            .node_id(&node)
            .ok_or_else(|| format!("node {node} was deleted"))?;

        let Some(assumed) = self.cluster.forget(uid) else {
            return Ok(());
        };
        let obstacle = self
            .cycle(pipeline, &pod)
            .0
            .obstacle_among(id, |slot| waited[slot]);
        self.cluster.assume(assumed.pod, assumed.node);
        match obstacle.map_err(|failure| failure.to_string())? {
            None => Ok(()),
            Some(group) => Err(format!(
                "node {node} no longer fits: {}",
                group.rejection.reasons.join(", ")
            )),
        }
    }
}

/// When the wait times out, or None if it is over.
fn deadline_of(
    wait: &Wait,
    objects: &Objects,
    since: Time,
    now: Time,
) -> Result<Option<Time>, String> {
    let name = &wait.object;
    let object = objects
        .get(&name.kind, &name.namespace, &name.name)
        .ok_or_else(|| format!("{name} does not exist"))?;
    let is_unmet = |Expectation { field, value }: &&Expectation| {
        object
            .field(field)
            .is_none_or(|actual| value.as_ref().is_some_and(|value| *value != actual))
    };
    let short = |field: &str| field.chars().take(256).collect::<String>();
    if let Some(broken) = wait.as_long_as.iter().find(is_unmet) {
        return Err(format!(
            "{} of {name} changed while the pod waited for it",
            short(&broken.field)
        ));
    }
    let deadline = since + Duration::from_millis(wait.timeout_ms.into());
    match wait.until.iter().find(is_unmet) {
        None => Ok(None),
        Some(_) if now < deadline => Ok(Some(deadline)),
        Some(unmet) => Err(format!(
            "timed out waiting for {} of {name}",
            short(&unmet.field)
        )),
    }
}
