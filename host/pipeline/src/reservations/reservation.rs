//! One pod's hold on a node: how it is taken, and how it is given back.

use std::sync::Arc;

use berth_cluster::{Facets, Name, Pod};
use berth_plugin::Failure;

use super::waits::WaitError;
use crate::core::Core;
use crate::framework::ReserveResult;
use crate::messages::{Binding, Cause};
use crate::pod_state::QueuedPod;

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
    #[error("node {node} no longer fits: {reasons}")]
    NoLongerFits { node: Name, reasons: String },
    #[error("the pod was resized before it was bound")]
    Resized,
    #[error("preempted by {0}")]
    Preempted(Arc<Pod>),
    #[error("{0}, of the same group, lost its node")]
    GroupMember(Arc<Pod>),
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

    /// Gives the room back, withdraws the writes from the cache, and runs Unreserve.
    pub fn release(self, core: &mut Core) -> QueuedPod {
        let Core {
            cache,
            profiles,
            cycles,
            ..
        } = core;
        cache.cluster.forget(self.uid());
        cache.changes.note_freed(Facets::PODS);
        for object in &self.result.written {
            cache
                .cluster
                .withdraw_write(self.result.id.serial, object.key());
            if let Some(kind) = profiles.watched_kind(&object.kind) {
                cache.changes.note_kind(kind);
            }
        }
        if let Some(profile) = profiles.find(&self.queued.pod) {
            let cycle = cycles.start(&self.queued.pod);
            profiles.frameworks[profile].unreserve(
                &mut cache.cluster,
                &cycle,
                &self.result,
                &self.node,
            );
        }
        self.queued
    }

    /// Asks the plugins that waited whether the node still suits: a new volume may be out of its reach.
    pub(super) fn filter_again(&self, core: &mut Core) -> Result<(), Abandonment> {
        let waits = &self.result.waits;
        if waits.is_empty() {
            return Ok(());
        }
        let Some(profile) = core.profiles.find(&self.queued.pod) else {
            return Ok(());
        };
        let Some(node) = core.cache.cluster.node_id(&self.node) else {
            return Err(Abandonment::NodeDeleted(self.node.clone()));
        };
        let framework = &mut core.profiles.frameworks[profile];
        let has_waited = |plugin| {
            waits
                .iter()
                .any(|(name, _)| name == framework.name_of(plugin))
        };
        let filters = framework.lists.filters_where(has_waited);

        // Otherwise the pod would be in its own way.
        let mut without_pod = core.cache.cluster.begin();
        without_pod.remove_pod(self.uid());
        let mut cycle = core.cycles.start(&self.queued.pod);
        match framework.check_node(&mut without_pod, &mut cycle, &filters, None, node)? {
            None => Ok(()),
            Some(rejected) => Err(Abandonment::NoLongerFits {
                node: self.node.clone(),
                reasons: rejected.rejection.message(),
            }),
        }
    }
}
