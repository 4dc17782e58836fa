//! Evicts for a gang that does not fit, or holds room for it, as its plan says.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Name, NodeId, Pod, Time};
use berth_plugin::Failure;

use super::Scheduler;
use super::plan::{Cause, Remedy, Shortfall};
use super::roster::Roster;
use super::setback::Setback;
use crate::framework::{Diagnosis, Evidence};
use crate::gangs::Key;

impl Scheduler {
    /// Acts on the remedy, and says what the gang waits for.
    pub(super) fn make_room(&mut self, roster: &Roster, shortfall: Shortfall) -> Setback {
        let mut setback = Setback::of_shortfall(roster, &shortfall);
        if let (Cause::Room(trial, _), true) = (&shortfall.cause, self.testimonies.is_some()) {
            for (member, diagnosis) in &trial.misfits {
                let evidence = Evidence::against(diagnosis, self.core.cluster());
                self.testify(&roster.members[*member].pod, evidence);
            }
        }
        let generation = self.core.cluster().generation();
        let Some(gang) = self.gangs.get_mut(&roster.key) else {
            return setback;
        };
        match &shortfall.remedy {
            Remedy::Evict(eviction) => {
                gang.victims = eviction.victims.iter().map(|it| it.uid.clone()).collect()
            }
            Remedy::NeverFits => gang.never_fits_since = Some(generation),
            _ => {}
        }
        match shortfall.remedy {
            Remedy::AwaitVictims => {}
            Remedy::Evict(eviction) => {
                self.gangs.end_hold(&roster.key);
                self.nominate_members(roster, &eviction.seats, eviction.victims);
            }
            Remedy::Hold(seats) => {
                let priority = roster.members[0].pod.priority;
                if let Some((earlier, _)) =
                    self.gangs.holder.replace((roster.key.clone(), priority))
                    && earlier != roster.key
                {
                    self.drop_nominations_of(&earlier);
                    self.gangs.touch(&earlier);
                }
                self.nominate_members(roster, &seats, Vec::new());
            }
            Remedy::None | Remedy::NeverFits => {
                self.gangs.end_hold(&roster.key);
                self.drop_nominations_of(&roster.key);
                if let Cause::Room(trial, _) = &shortfall.cause {
                    for (member, diagnosis) in &trial.misfits {
                        if let Err(failure) =
                            self.tell_post_filter(roster, *member, diagnosis, &mut setback)
                        {
                            return Setback::of_failure(&failure);
                        }
                    }
                }
            }
        }
        setback
    }

    /// A plugin may free what holds a member to the wrong node. The gang is then tried after its backoff.
    fn tell_post_filter(
        &mut self,
        roster: &Roster,
        member: usize,
        diagnosis: &Diagnosis,
        setback: &mut Setback,
    ) -> Result<(), Failure> {
        let core = &mut self.core;
        let framework = &mut core.profiles.frameworks[roster.profile];
        let pod = &roster.members[member].pod;
        let remedies = framework.post_filter(
            &mut core.cache.cluster,
            &mut core.cycles,
            &mut core.writes,
            pod,
            diagnosis,
        )?;
        for object in &remedies.written {
            core.note_written(object);
            setback.retry_at = Some(Time::ZERO);
        }
        Ok(())
    }

    /// Each victim leaves for a member on its own node, if there is one.
    fn nominate_members(
        &mut self,
        roster: &Roster,
        seats: &[(usize, NodeId)],
        victims: Vec<Arc<Pod>>,
    ) {
        let cluster = self.core.cluster();
        let mut victims_on: BTreeMap<NodeId, Vec<Arc<Pod>>> =
            seats.iter().map(|(_, node)| (*node, Vec::new())).collect();
        for victim in victims {
            let own = cluster
                .placement(&victim.uid)
                .and_then(|it| cluster.node_id(&it.node));
            let node = own
                .filter(|node| victims_on.contains_key(node))
                .unwrap_or(seats[0].1);
            victims_on.entry(node).or_default().push(victim);
        }
        let seats: BTreeMap<usize, NodeId> = seats.iter().copied().collect();
        for (position, member) in roster.members.iter().enumerate() {
            let node = seats.get(&position).copied();
            if node != member.nominated {
                self.forget_report(&member.pod.uid);
            }
            let victims = node
                .and_then(|node| victims_on.remove(&node))
                .unwrap_or_default();
            match node {
                Some(node) if member.nominated != Some(node) || !victims.is_empty() => {
                    self.preempt(&member.pod, node, victims)
                }
                Some(_) => {}
                None => self.drop_nomination(&member.pod.uid),
            }
        }
    }

    pub(super) fn drop_nominations_of(&mut self, key: &Key) {
        let uids = self
            .gangs
            .get(key)
            .into_iter()
            .flat_map(|gang| &gang.unbound);
        let nominated: Vec<Name> = uids
            .filter(|uid| self.nominations.node_of(uid).is_some())
            .cloned()
            .collect();
        for uid in nominated {
            self.drop_nomination(&uid);
            self.forget_report(&uid);
        }
    }

    /// The report carries the nomination, so a new one goes out even with the same message.
    fn forget_report(&mut self, uid: &str) {
        if let Some(mut queued) = self.queue.remove(uid) {
            queued.reported = None;
            let state = queued.state;
            self.queue.insert(queued, state);
        }
    }
}
