//! Keeps the cache in step with plugins' writes, and makes the calls that follow a binding.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Name, Pod, ResourceVersion};
use berth_plugin::{ExtensionPoint, ObjectRef};

use crate::core::Core;
use crate::messages::{Cause, ReservationId, WriteFailure};
use crate::writes::{Batch, Notice};

/// What has failed with a batch, or with those that followed on from it.
#[derive(Default)]
pub(crate) struct FailedWrites {
    pub reservations: Vec<(ReservationId, Cause)>,
    /// The kinds in which something was shown as freed, and no longer is.
    pub kinds_not_freed: BTreeSet<String>,
}

impl Core {
    /// Takes the outcome of a batch.
    pub(crate) fn finish_writes(
        &mut self,
        id: &ReservationId,
        outcome: Result<Vec<ResourceVersion>, WriteFailure>,
    ) -> FailedWrites {
        let mut failed = FailedWrites::default();
        let Some(mut batch) = self.writes.close(id.serial) else {
            return failed;
        };
        let (landed, cause) = match outcome {
            Ok(mut landed) => {
                landed.resize(batch.writes.len(), 0);
                (landed, None)
            }
            Err(WriteFailure {
                landed,
                cause,
                read_back,
            }) => {
                // The watch may lag, and what the write took must not look free meanwhile.
                if let (Some(object), Some(write)) = (read_back, batch.writes.get(landed.len())) {
                    self.cache.cluster.see_ahead(write.object.key(), *object);
                }
                (landed, Some(cause))
            }
        };
        for (write, version) in batch.writes.iter().zip(&landed) {
            self.land_write(id, &write.object, *version);
        }
        if let Some(cause) = cause {
            let lost = batch.writes.get(landed.len()..).unwrap_or_default();
            let followers = self.writes.close_followers(&batch, lost);
            let inherited = format!("an earlier write to the same object failed: {cause}");

            if let Some(notice) = &mut batch.notice {
                notice.failures += 1;
            }
            self.fail_batch(batch, cause, &mut failed);
            for follower in followers {
                self.fail_batch(follower, inherited.as_str().into(), &mut failed);
            }
        }
        self.writes.send(&mut self.commands);
        failed
    }

    fn land_write(&mut self, id: &ReservationId, object: &ObjectRef, version: ResourceVersion) {
        if self
            .cache
            .cluster
            .land_write(id.serial, object.key(), version)
        {
            self.note_written(object);
        }
        if version > 0 && self.cluster().objects().is_watched(&object.kind) {
            self.writes.pass_on(object, version);
        }
    }

    fn fail_batch(&mut self, batch: Batch, cause: Cause, failed: &mut FailedWrites) {
        for write in &batch.writes {
            self.withdraw_write(&batch.id, &write.object);
            if batch.may_free {
                failed.kinds_not_freed.insert(write.object.kind.clone());
            }
        }
        let now = self.cycles.now();
        match batch.notice {
            Some(notice) => self
                .writes
                .repeat_later(batch.id.serial, notice, &cause, now),
            None => failed.reservations.push((batch.id, cause)),
        }
    }

    /// Stops showing the writes to an object that have not landed.
    pub(crate) fn withdraw_write(&mut self, id: &ReservationId, object: &ObjectRef) {
        self.cache.cluster.withdraw_write(id.serial, object.key());
        self.note_written(object);
    }

    /// Has the pods looked at again that wait for a change to this object's kind.
    pub(crate) fn note_written(&mut self, object: &ObjectRef) {
        if let Some(kind) = self.profiles.watched_kind(&object.kind) {
            self.cache.changes.note_kind(kind);
        }
    }

    pub(crate) fn run_post_bind(&mut self, pod: &Arc<Pod>, node: &Name) {
        let Some(profile) = self.profiles.find(pod) else {
            return;
        };
        let framework = &mut self.profiles.frameworks[profile];
        for plugin in framework.lists.clone().at(ExtensionPoint::PostBind) {
            let notice = framework.notice(ExtensionPoint::PostBind, plugin, pod, node);
            framework.notify(
                &mut self.cache.cluster,
                &mut self.cycles,
                &mut self.writes,
                notice,
            );
        }
    }

    /// Calls Unreserve or PostBind again where its writes have failed, unless that is out of date.
    pub(crate) fn repeat_notices(&mut self) {
        while let Some(notice) = self.writes.take_due_repeat(self.cycles.now()) {
            let Notice { point, pod, .. } = &notice;
            let is_placed = self.cluster().placement(&pod.uid).is_some();
            if is_placed && *point == ExtensionPoint::Unreserve {
                // Another call could take away what the pod has been given since.
                tracing::warn!(plugin = &*notice.plugin, %pod, "the writes of {point} have failed, and are not repeated since the pod has a node again");
            } else if (is_placed || *point == ExtensionPoint::Unreserve)
                && let Some(profile) = self.profiles.find(pod)
            {
                let framework = &mut self.profiles.frameworks[profile];
                framework.notify(
                    &mut self.cache.cluster,
                    &mut self.cycles,
                    &mut self.writes,
                    notice,
                );
            }
        }
    }
}
