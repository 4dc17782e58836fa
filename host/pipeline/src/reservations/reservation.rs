//! One pod's hold on a node: how it is taken, and how it is given back.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Facets, Name, Pod, Unavailable};
use berth_plugin::{ExtensionPoint, Failure, Rejection};

use super::waits::WaitError;
use crate::core::Core;
use crate::framework::{Framework, Refusal, ReserveResult};
use crate::messages::{Binding, Cause};
use crate::pod_state::QueuedPod;
use crate::policy::PluginId;

/// A pod that is assumed on a node, with what the Reserve plugins asked for.
pub(crate) struct Reservation {
    pub queued: QueuedPod,
    pub node: Name,
    pub result: ReserveResult,
}

/// A pod whose reservation ended without a binding.
pub(crate) struct Abandoned {
    pub queued: QueuedPod,
    pub cause: Abandonment,
}

/// Why a reservation could not go on. Its text becomes the pod's message.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Abandonment {
    /// A write or the binding failed.
    #[error("{0}")]
    Request(Cause),
    #[error(transparent)]
    Wait(#[from] WaitError),
    #[error(transparent)]
    Plugin(#[from] Failure),
    #[error("node {0} was deleted")]
    NodeDeleted(Name),
    #[error("node {node} no longer fits: {}", rejection.message())]
    NoLongerFits { node: Name, rejection: Rejection },
    #[error("the profile {0} was removed")]
    ProfileRemoved(Name),
    #[error("the pod was resized before it was bound")]
    Resized,
    #[error("plugin {0} may have chosen something that a failed write was to free")]
    NotFreed(Name),
    #[error("preempted by {0}")]
    Preempted(Arc<Pod>),
    #[error("{0}, of the same group, lost its node")]
    GroupMember(Arc<Pod>),
}

impl Abandonment {
    /// Whether the same choice of node might fail in the same way again, though it passes the Filters.
    pub(super) fn is_due_to_node(&self) -> bool {
        matches!(self, Self::Request(_) | Self::Wait(_) | Self::Plugin(_))
    }
}

impl Reservation {
    /// Counts the pod on the node, so that no later decision gives its room away.
    pub fn assume(core: &mut Core, queued: QueuedPod, node: Name, result: ReserveResult) -> Self {
        let cluster = &mut core.cache.cluster;
        cluster.assume(result.annotate(&queued.pod), node.clone());
        cluster.note_pod_added(&node, core.cycles.now());
        core.cache.changes.note(Facets::PODS);
        Self {
            queued,
            node,
            result,
        }
    }

    pub fn uid(&self) -> &Name {
        &self.queued.pod.uid
    }

    /// Takes a newer version of the pod.
    pub(super) fn update_pod(&mut self, core: &mut Core, pod: Arc<Pod>) {
        if self.queued.pod.differs_from(&pod) {
            core.cache
                .cluster
                .assume(self.result.annotate(&pod), self.node.clone());
            core.cache.changes.note_freed(Facets::PODS);
        }
        self.queued.pod = pod;
    }

    /// What the driver needs in order to bind the pod.
    pub fn binding(&self) -> Binding {
        Binding {
            reservation_id: self.result.id.clone(),
            pod: self.queued.pod.clone(),
            node: self.node.clone(),
            annotations: self.result.annotations.clone(),
            attempts: self.queued.attempts,
            queued_at: self.queued.queued_at,
        }
    }

    /// Gives the room back, and runs Unreserve.
    ///
    /// Writes that are under way may still land, so the cache goes on showing them, to Unreserve too.
    pub fn release(self, core: &mut Core) -> QueuedPod {
        core.cache.cluster.forget(self.uid());
        core.cache.changes.note_freed(Facets::PODS);
        if !core.writes.is_open(&self.result.id) {
            for object in &self.result.written {
                core.withdraw_write(&self.result.id, object);
            }
        }
        let Core {
            cache,
            profiles,
            cycles,
            writes,
            ..
        } = core;
        if let Some(profile) = profiles.find(&self.queued.pod) {
            let framework = &mut profiles.frameworks[profile];
            framework.unreserve(
                &mut cache.cluster,
                cycles,
                writes,
                &self.queued.pod,
                &self.result,
                &self.node,
            );
        }
        self.queued
    }

    /// Checks that the pod still has a profile, and that the end of its waits could still be seen.
    pub(super) fn check_policy(&self, core: &Core) -> Result<(), Abandonment> {
        let pod = &self.queued.pod;
        if core.profiles.find(pod).is_none() {
            return Err(Abandonment::ProfileRemoved(pod.scheduler_name.clone()));
        }
        for (_, wait) in &self.result.waits {
            let kind = &wait.object.kind;
            let is_forbidden =
                core.cluster().objects().unavailable(kind) == Some(Unavailable::Forbidden);
            if is_forbidden || core.profiles.watched_kind(kind).is_none() {
                return Err(WaitError::Unwatched(wait.object.clone()).into());
            }
        }
        Ok(())
    }

    /// Checks that the node is still there, and still suits the pod.
    ///
    /// Filters that read objects or other nodes are left out. They would take the pod's own
    /// unfinished writes, or the pods that came after it, for obstacles.
    pub(super) fn check_node(&self, core: &mut Core) -> Result<(), Abandonment> {
        self.filter_again(core, |framework, plugin| {
            framework.declared(plugin).is_node_local()
        })
    }

    /// Has the pod's annotations chosen anew, since another pod may have taken the device that they name.
    pub(super) fn choose_again(&mut self, core: &mut Core) -> Result<(), Abandonment> {
        let Core {
            cache,
            profiles,
            cycles,
            writes,
            ..
        } = core;
        let pod = &self.queued.pod;
        let found = profiles.find(pod).zip(cache.cluster.node_id(&self.node));
        let Some((profile, node)) = found.filter(|_| !self.result.annotations.is_empty()) else {
            return Ok(());
        };
        cache.cluster.forget(&pod.uid);
        let chosen = profiles.frameworks[profile].reserve_again(
            &mut cache.cluster,
            cycles,
            writes,
            pod,
            node,
            &mut self.result,
        );
        cache
            .cluster
            .assume(self.result.annotate(pod), self.node.clone());
        cache.changes.note_freed(Facets::PODS);
        chosen.map_err(|refusal| match refusal {
            Refusal::Failed(failure) => failure.into(),
            Refusal::Rejected(_, rejection) => Abandonment::NoLongerFits {
                node: self.node.clone(),
                rejection,
            },
        })
    }

    /// Asks the Filters that read any of these kinds whether the node still suits.
    ///
    /// Annotations may name what was not freed. They are not chosen anew, because that calls
    /// Unreserve, whose writes could fail in turn without end.
    pub(super) fn check_kinds(
        &mut self,
        core: &mut Core,
        kinds: &BTreeSet<String>,
    ) -> Result<(), Abandonment> {
        let reads_them = |framework: &Framework, plugin| {
            let read = &framework.declared(plugin).kinds;
            read.iter().any(|kind| kinds.contains(kind.as_str()))
        };
        self.filter_again(core, reads_them)?;
        self.result.judged_at = core.cycles.next_serial();

        let Some(profile) = core.profiles.find(&self.queued.pod) else {
            return Ok(());
        };
        let framework = &core.profiles.frameworks[profile];
        for plugin in framework.lists.at(ExtensionPoint::Reserve) {
            let name = framework.name_of(plugin);
            if self.result.annotators.contains(name) && reads_them(framework, plugin) {
                return Err(Abandonment::NotFreed(name.clone()));
            }
        }
        Ok(())
    }

    /// Asks the plugins that waited whether the node suits: a new volume may be out of its reach.
    pub(super) fn check_outcome_of_waits(&self, core: &mut Core) -> Result<(), Abandonment> {
        let waits = &self.result.waits;
        if waits.is_empty() {
            return Ok(());
        }
        self.filter_again(core, |framework, plugin| {
            waits
                .iter()
                .any(|(name, _)| name == framework.name_of(plugin))
        })
    }

    fn filter_again(
        &self,
        core: &mut Core,
        is_asked: impl Fn(&Framework, PluginId) -> bool,
    ) -> Result<(), Abandonment> {
        let Some(node) = core.cache.cluster.node_id(&self.node) else {
            return Err(Abandonment::NodeDeleted(self.node.clone()));
        };
        let Some(profile) = core.profiles.find(&self.queued.pod) else {
            return Ok(());
        };
        let framework = &mut core.profiles.frameworks[profile];
        let filters = framework
            .lists
            .filters_where(|plugin| is_asked(framework, plugin));

        // Otherwise the pod would be in its own way.
        let mut without_pod = core.cache.cluster.begin();
        without_pod.remove_pod(self.uid());
        let mut cycle = core.cycles.start(&self.queued.pod);
        match framework.check_node(&mut without_pod, &mut cycle, &filters, None, node)? {
            None => Ok(()),
            Some(rejected) => Err(Abandonment::NoLongerFits {
                node: self.node.clone(),
                rejection: rejected.rejection,
            }),
        }
    }
}
