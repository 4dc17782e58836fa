//! The members that an attempt may place, and how many of them it must.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use berth_cluster::{NodeId, Pod, PodGroup};

use super::Scheduler;
use super::setback::Setback;
use crate::gangs::{Key, Lookup, Obstacle};
use crate::pod_state::QueuedPod;
use crate::profiles::ProfileId;

pub(super) struct Roster {
    pub key: Key,
    pub group: Arc<PodGroup>,
    pub profile: ProfileId,
    /// In the order in which they are tried. There is at least one.
    pub members: Vec<Member>,
    pub demand: Demand,
    /// The nodes of the members that are placed already, one for each.
    pub placed_on: Vec<Option<NodeId>>,
}

pub(super) struct Member {
    pub pod: Arc<Pod>,
    pub role: Option<String>,
    pub nominated: Option<NodeId>,
    /// The nodes on which it has failed, the latest last.
    pub failed: Vec<NodeId>,
    pub seed: u64,
    /// The same for the members that the Filters cannot tell apart. Most attempts never need it.
    pub class: OnceCell<u64>,
}

/// How many more members a gang needs.
#[derive(Clone)]
pub(super) struct Demand {
    pub total: usize,
    /// How many of those must have each role.
    by_role: BTreeMap<String, usize>,
}

impl Demand {
    pub fn wants(&self, member: &Member) -> bool {
        let of_role = member.role.as_ref().and_then(|role| self.by_role.get(role));
        of_role.is_some_and(|count| *count > 0) || self.total > self.by_role.values().sum()
    }

    pub fn take(&mut self, role: Option<&str>) {
        if let Some(count) = role.and_then(|role| self.by_role.get_mut(role)) {
            *count = count.saturating_sub(1);
        }
        self.total = self
            .total
            .saturating_sub(1)
            .max(self.by_role.values().sum());
    }
}

impl Scheduler {
    /// The queued members that have no gates and a profile here. One that has lost its node comes first.
    pub(super) fn waiting_members(&self, key: &Key) -> Vec<&QueuedPod> {
        let uids = self
            .gangs
            .get(key)
            .into_iter()
            .flat_map(|gang| &gang.unbound);
        let mut members: Vec<&QueuedPod> = uids.filter_map(|uid| self.queue.get(uid)).collect();
        members.retain(|it| self.is_eligible(&it.pod));
        members.sort_unstable_by_key(|it| (Reverse(it.pod.priority), !it.has_lost_node, it.order));
        members
    }

    /// None while some members' reservations wait for their writes or their objects.
    pub(super) fn roster(&mut self, key: &Key) -> Result<Option<Roster>, Setback> {
        let Some(gang) = self.gangs.get(key) else {
            return Ok(None);
        };
        let group = match &gang.lookup {
            Lookup::Found(group) => group.clone(),
            Lookup::Unusable(message) => return Err(Setback::new(Obstacle::Group, message)),
            Lookup::NoApi => return Ok(None),
        };
        let waiting = self.waiting_members(key);
        let profile = waiting
            .first()
            .and_then(|it| self.core.profiles.find(&it.pod));
        let is_unsent = gang
            .unbound
            .iter()
            .any(|uid| self.reservations.can_withdraw(uid));
        let Some(profile) = profile.filter(|_| !is_unsent) else {
            return Ok(None);
        };

        let cluster = self.core.cluster();
        let mut demand = Demand {
            total: group.min_members,
            by_role: group.min_by_role.clone(),
        };
        // The roles of the pods that have ended are not known.
        if gang.has_started || gang.succeeded() > 0 {
            demand.by_role.clear();
            demand.total = demand.total.saturating_sub(gang.succeeded());
        }
        let mut placed_on = Vec::new();
        for placement in gang.placements(cluster) {
            demand.take(group.role_of(&placement.pod));
            placed_on.push(cluster.node_id(&placement.node));
        }
        let own = waiting
            .iter()
            .filter(|it| self.core.profiles.find(&it.pod) == Some(profile));
        let members: Vec<Member> = own.map(|queued| self.member(queued, &group)).collect();
        // Members that have ended leave no trace, so a gang that runs waits only while more arrive.
        let awaits_more = self.pacing.is_some() && gang.is_being_replaced(self.now());
        if gang.has_started && !awaits_more {
            demand.total = demand.total.min(members.len());
        }
        let unready = gang.unbound.len() + gang.bound.len() - placed_on.len() - members.len();

        let mut roster = Roster {
            key: key.clone(),
            group,
            profile,
            members,
            demand,
            placed_on,
        };
        if let Some(shortage) = roster.shortage_of_pods(unready) {
            return Err(Setback::new(Obstacle::Pods, &shortage));
        }
        self.leave_out_held(&mut roster)?;
        if roster.members.len() == roster.demand.total {
            // The largest go first, since small ones can fill what those leave.
            roster
                .members
                .sort_by_cached_key(|member| Reverse(size_of_pod(&member.pod)));
        }
        Ok(Some(roster))
    }

    fn member(&self, queued: &QueuedPod, group: &PodGroup) -> Member {
        let node_id = |name: &str| self.core.cluster().node_id(name);
        let occasion = (self.seed, &queued.pod.uid, queued.rejections, queued.errors);
        Member {
            role: group.role_of(&queued.pod).map(String::from),
            nominated: self
                .nominations
                .node_of(&queued.pod.uid)
                .and_then(|it| node_id(it)),
            failed: queued
                .failed_nodes
                .iter()
                .filter_map(|it| node_id(it))
                .collect(),
            seed: BuildHasherDefault::<DefaultHasher>::new().hash_one(occasion),
            class: OnceCell::new(),
            pod: queued.pod.clone(),
        }
    }

    /// Takes out the members that PreEnqueue holds back. It is a setback if too few are left.
    fn leave_out_held(&mut self, roster: &mut Roster) -> Result<(), Setback> {
        let mut position = 0;
        while let Some(member) = roster.members.get(position) {
            let pod = member.pod.clone();
            let Some(setback) = self.hold_on(roster.profile, &pod) else {
                position += 1;
                continue;
            };
            roster.members.remove(position);
            if roster.members.is_empty() || roster.shortage_of_pods(0).is_some() {
                return Err(setback);
            }
        }
        Ok(())
    }

    fn hold_on(&mut self, profile: ProfileId, pod: &Arc<Pod>) -> Option<Setback> {
        let about_pod = |obstacle, text: &str| {
            Setback::new(obstacle, &format!("it waits for {}. {text}", pod.name))
        };
        if let Some(defect) = &pod.defect {
            return Some(about_pod(
                Obstacle::Error,
                &format!("The pod cannot be read: {defect}"),
            ));
        }
        if let Some(message) = self.why_unsupported(profile, pod) {
            return Some(about_pod(Obstacle::Pods, &message));
        }
        let cycle = self.core.cycles.start_seeded(pod, self.seed);
        let framework = &mut self.core.profiles.frameworks[profile];
        match framework.pre_enqueue(&mut self.core.cache.cluster, &cycle) {
            Ok(None) => None,
            Ok(Some((plugin, hold))) => Some(Setback {
                plugins: vec![plugin],
                retry_at: hold.retry_time(),
                ..about_pod(Obstacle::Pods, &framework.hold_message(plugin, &hold))
            }),
            Err(failure) => Some(Setback::of_failure(&failure)),
        }
    }
}

impl Roster {
    /// How many members are placed already, or need not be.
    pub fn settled(&self) -> usize {
        self.placed_on.len()
    }

    /// `unready` counts the pods that exist, and have gates or another scheduler.
    fn shortage_of_pods(&self, unready: usize) -> Option<String> {
        let (have, need) = (self.members.len(), self.demand.total);
        if have < need {
            let (have, need) = (have + self.settled(), need + self.settled());
            return Some(match unready {
                0 => format!("{have} of {need} pods exist"),
                _ => format!(
                    "{have} of {need} pods are ready; {unready} have scheduling gates or another scheduler"
                ),
            });
        }
        self.demand.by_role.iter().find_map(|(role, need)| {
            let have = self
                .members
                .iter()
                .filter(|it| it.role.as_ref() == Some(role))
                .count();
            (have < *need).then(|| format!("{have} of {need} pods of the task {role} exist"))
        })
    }
}

/// Extended resources count before CPU, and that before memory.
fn size_of_pod(pod: &Pod) -> [i64; 3] {
    let extended = pod.requests.iter().filter(|(name, _)| name.contains('/'));
    let extended = extended.map(|(_, amount)| amount).max().unwrap_or(0);
    [
        extended,
        pod.requests.get("cpu"),
        pod.requests.get("memory"),
    ]
}
