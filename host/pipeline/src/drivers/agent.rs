//! One cluster's agent in multi-cluster mode. Another scheduler chooses the node, and the agent
//! checks it, reserves it and binds the pod. It has no queue, and never preempts.
//!
//! At a commit the pod does not exist yet. A stand-in holds the room while the pod is created, and
//! then hands its reservation over.

use std::sync::Arc;

use berth_cluster::{Kind, Name, NodeId, Pod, Time};
use berth_plugin::{ExtensionPoint, Failure};
use foldhash::{HashMap, HashSet};

use super::capacity::keep_those_with_room;
use crate::cache::{PodList, PodUpdate};
use crate::core::{Core, ObjectsChanged};
use crate::engine::Engine;
use crate::framework::{Refusal, ReserveResult};
use crate::messages::{Change, Command, Event, Reason, Report};
use crate::node_set::NodeSet;
use crate::nominations::Nominations;
use crate::pod_state::QueuedPod;
use crate::policy::{Options, PluginLists, Policy};
use crate::profiles::ProfileId;
use crate::reservations::{Abandoned, Reservation, Reservations};
use crate::stats::{Arrivals, Stats};

/// Samples one cluster's nodes, and commits pods to them.
pub struct Agent {
    pub(super) core: Core,
    /// Those of the cluster's other schedulers, as their pods' statuses show them.
    pub(super) nominations: Nominations,
    reservations: Reservations,
    /// The unbound pods that have no reservation, by UID.
    pending: HashMap<Name, Arc<Pod>>,
    /// The UIDs of reserved pods that are yet to be created, and so are in no list.
    stand_ins: HashSet<Name>,
    arrivals: Arrivals,
}

/// Why a pod cannot have the node that was chosen for it.
#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error("node {0} does not exist")]
    NoSuchNode(Name),
    #[error("node {0} does not have enough resources")]
    NoRoom(Name),
    #[error("node {node}: {reasons}")]
    Rejected { node: Name, reasons: String },
    #[error("node {node}: {refusal}")]
    NotReserved { node: Name, refusal: Refusal },
    #[error(transparent)]
    Plugin(#[from] Failure),
    #[error("the pod is gone")]
    PodGone,
    #[error("the reservation is gone")]
    ReservationGone,
}

impl Agent {
    /// An agent's configuration has exactly one profile.
    pub(super) const PROFILE: ProfileId = 0;

    pub fn new(policy: Policy, options: Options) -> Self {
        Self {
            core: Core::new(policy, options),
            nominations: Nominations::default(),
            reservations: Reservations::default(),
            pending: HashMap::default(),
            stand_ins: HashSet::default(),
            arrivals: Arrivals::default(),
        }
    }

    /// Checks the node, and reserves it for a stand-in.
    ///
    /// The commands that follow end in a `Bind`, which calls for the pod's creation, or in a
    /// `Report`. Either way, the driver must remove the stand-in at last.
    pub fn reserve(
        &mut self,
        stand_in: Arc<Pod>,
        node: &Name,
        now: Time,
    ) -> Result<(), CommitError> {
        self.core.cycles.advance_to(now);
        let id = self.check(&stand_in, node, &[])?;
        let Core {
            cache,
            profiles,
            cycles,
            writes,
            ..
        } = &mut self.core;
        let reserved = profiles.frameworks[Self::PROFILE].reserve(
            &mut cache.cluster,
            cycles,
            writes,
            &stand_in,
            id,
        );
        let result = reserved.map_err(|refusal| CommitError::NotReserved {
            node: node.clone(),
            refusal,
        })?;
        self.stand_ins.insert(stand_in.uid.clone());
        let queued = QueuedPod::new(stand_in, 0, now);
        let reservation = Reservation::assume(&mut self.core, queued, node.clone(), result);
        self.start(reservation);
        Ok(())
    }

    /// Whether the watch has shown this pod, unbound.
    pub fn is_pending(&self, uid: &str) -> bool {
        self.pending.contains_key(uid)
    }

    /// Moves a stand-in's reservation to the pod that was created for it. A `Bind` follows.
    ///
    /// The node is checked once more: admission may have changed the pod, and having seen the pod
    /// proves that the cache has every pod that was bound before it.
    pub fn hand_over(&mut self, stand_in: &str, uid: &Name) -> Result<(), CommitError> {
        let pod = self.pending.get(uid).ok_or(CommitError::PodGone)?.clone();
        let reservation = self.reservations.take(stand_in);
        let Reservation {
            mut queued,
            node,
            mut result,
        } = reservation.ok_or(CommitError::ReservationGone)?;
        self.core.cache.cluster.forget(stand_in);

        result.id.uid = uid.clone();
        let checked = self.check_again(&pod, &node, &mut result);
        queued.pod = pod;
        // They ended while the stand-in held the room.
        result.waits.clear();
        let reservation = Reservation::assume(&mut self.core, queued, node, result);
        if let Err(error) = checked {
            reservation.release(&mut self.core);
            self.arrivals.count_failure();
            return Err(error);
        }
        self.pending.remove(uid);
        self.start(reservation);
        Ok(())
    }

    fn check_again(
        &mut self,
        pod: &Arc<Pod>,
        node: &Name,
        result: &mut ReserveResult,
    ) -> Result<(), CommitError> {
        // A plugin would find that its own writes have used up what it asks for.
        let id = self.check(pod, node, &result.writers)?;
        let Core {
            cache,
            profiles,
            cycles,
            writes,
            ..
        } = &mut self.core;
        let framework = &mut profiles.frameworks[Self::PROFILE];
        let reserved = framework.reserve_again(&mut cache.cluster, cycles, writes, pod, id, result);
        reserved.map_err(|refusal| CommitError::NotReserved {
            node: node.clone(),
            refusal,
        })
    }

    /// Ends the waits that have timed out, and returns when the next one does.
    pub fn expire_waits(&mut self, now: Time) -> Option<Time> {
        self.core.cycles.advance_to(now);
        let timed_out = self.reservations.expire_waits(&mut self.core);
        self.report(timed_out);
        self.reservations.next_deadline(&self.core)
    }

    /// Forgets a pod or a stand-in, and gives back any room that it holds.
    pub fn remove_pod(&mut self, uid: &str) {
        self.pending.remove(uid);
        self.nominations.remove(&mut self.core.cache.cluster, uid);
        self.stand_ins.remove(uid);
        let abandoned = self.reservations.remove_pod(&mut self.core, uid);
        self.report(abandoned);
        self.core.cache.remove_pod(uid);
    }

    /// The capacity check, then the Filters and those of `checkConflicts`, but for the `exempt`.
    fn check(
        &mut self,
        pod: &Arc<Pod>,
        node: &Name,
        exempt: &[Name],
    ) -> Result<NodeId, CommitError> {
        let cluster = &mut self.core.cache.cluster;
        let Some(id) = cluster.node_id(node) else {
            return Err(CommitError::NoSuchNode(node.clone()));
        };
        let mut with_room = NodeSet::of(cluster.node_count(), [id]);
        keep_those_with_room(&mut with_room, cluster, pod);
        if with_room.is_empty() {
            return Err(CommitError::NoRoom(node.clone()));
        }

        let framework = &mut self.core.profiles.frameworks[Self::PROFILE];
        let mut filters: Vec<_> = framework.lists.at(ExtensionPoint::Filter).collect();
        for plugin in &framework.check_conflicts {
            if !filters.contains(plugin) {
                filters.push(*plugin);
            }
        }
        filters.retain(|plugin| !exempt.contains(framework.name_of(*plugin)));
        let filters = PluginLists::of_filters(filters);
        let mut cycle = self.core.cycles.start(pod);
        match framework.check_node(cluster, &mut cycle, &filters, Some(&self.nominations), id)? {
            None => Ok(id),
            Some(rejected) => Err(CommitError::Rejected {
                node: node.clone(),
                reasons: rejected.rejection.message(),
            }),
        }
    }

    fn start(&mut self, reservation: Reservation) {
        let abandoned = self.reservations.start(&mut self.core, vec![reservation]);
        self.report(abandoned);
    }

    /// An agent retries nothing. It tells its driver, and the scheduler that chose the node decides.
    fn report(&mut self, abandoned: Vec<Abandoned>) {
        for Abandoned { queued, cause } in abandoned {
            self.arrivals.count_failure();
            self.core.commands.push(Command::Report(Report {
                pod: queued.pod,
                reason: Reason::SchedulerError,
                message: cause.to_string(),
                nominated_node: None,
                custom_blockers: Vec::new(),
                is_reminder: false,
            }));
        }
    }

    fn follow_objects(&mut self, kind: &Kind, outcome: ObjectsChanged) {
        if outcome.has_changed {
            let abandoned =
                self.reservations
                    .review_waits(&mut self.core, kind, outcome.object.as_ref());
            self.report(abandoned);
        }
        if outcome.may_change_rules {
            self.follow_policy();
        }
    }

    fn follow_policy(&mut self) {
        if self.core.follow_policy() {
            let abandoned = self.reservations.review_policy(&mut self.core);
            self.report(abandoned);
        }
    }

    fn change_pods(&mut self, change: Change<Pod>) {
        match change {
            Change::Applied(pod) => self.apply_pod(pod),
            Change::Deleted(pod) => self.remove_pod(&pod.uid),
            Change::Listed(pods) => self.take_list(pods.into()),
        }
    }

    fn take_list(&mut self, list: PodList) {
        for uid in self.core.cache.missing_pods(self.pending.keys(), &list) {
            if !self.stand_ins.contains(&uid) {
                self.remove_pod(&uid);
            }
        }
        list.pods.into_iter().for_each(|pod| self.apply_pod(pod));
        self.core.cache.listed.pods = true;
    }

    fn apply_pod(&mut self, pod: Pod) {
        self.nominations
            .remove(&mut self.core.cache.cluster, &pod.uid);
        let was_pending = self.pending.remove(&pod.uid).is_some();
        let abandoned = match PodUpdate::of(pod) {
            PodUpdate::Gone(uid) => return self.remove_pod(&uid),
            PodUpdate::Bound(pod, node) => self.reservations.confirm(&mut self.core, pod, node),
            PodUpdate::Pending(pod) if self.core.cluster().placement(&pod.uid).is_some() => {
                self.reservations.update_pod(&mut self.core, pod)
            }
            PodUpdate::Pending(pod) => {
                if let Some(node) = &pod.nominated_node {
                    self.nominations.insert(
                        &mut self.core.cache.cluster,
                        pod.clone(),
                        node.clone(),
                    );
                }
                if !was_pending && self.is_ours(&pod) {
                    self.arrivals.count("active", "UnschedulablePodAdd");
                }
                self.pending.insert(pod.uid.clone(), pod);
                return;
            }
        };
        self.report(abandoned);
    }

    fn is_ours(&self, pod: &Pod) -> bool {
        self.core.profiles.find(pod).is_some()
    }
}

impl Engine for Agent {
    fn apply(&mut self, event: Event, now: Time) {
        let core = &mut self.core;
        core.cycles.advance_to(now);
        let mut abandoned = Vec::new();
        match event {
            Event::Node(change) => abandoned = self.reservations.change_nodes(core, change),
            Event::Pod(change) => self.change_pods(change),
            Event::PodPage { pods, is_first } => {
                for pod in self.core.cache.take_pod_page(pods, is_first) {
                    self.apply_pod(pod);
                }
            }
            Event::PodsListed => {
                let list = std::mem::take(&mut self.core.cache.pod_list);
                self.take_list(list);
            }
            Event::Object(kind, change) => {
                let outcome = core.change_objects(&kind, change);
                self.follow_objects(&kind, outcome);
            }
            Event::Unavailable(kind, why) => {
                let outcome = core.mark_unavailable(&kind, why);
                self.follow_objects(&kind, outcome);
            }
            Event::Written(id, outcome) => {
                abandoned = self.reservations.finish_writes(core, &id, outcome)
            }
            Event::BindingRefused(id, cause) => {
                abandoned = self.reservations.fail_request(core, &id, cause)
            }
            Event::PreemptionFailed(..) => {}
            Event::ServerVersion(version) => {
                core.profiles.set_server_version(version);
                self.follow_policy();
            }
            Event::Reloaded(policy) => {
                core.profiles.offer(policy);
                self.follow_policy();
            }
        }
        self.report(abandoned);
    }

    fn take_commands(&mut self) -> Vec<Command> {
        self.core.take_commands()
    }

    fn core(&self) -> &Core {
        &self.core
    }

    fn stats(&self) -> Stats {
        let mut stats = Stats::of(self.core.cluster(), self.reservations.len(), &self.arrivals);
        for pod in self.pending.values().filter(|pod| self.is_ours(pod)) {
            if pod.gates.is_empty() {
                stats.queues.active += 1;
            } else {
                stats.gated += 1;
            }
        }
        stats
    }
}
