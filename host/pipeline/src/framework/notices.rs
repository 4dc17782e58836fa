//! Unreserve, PostFilter and PostBind: the calls that decide nothing, and may ask for writes.

use std::sync::Arc;

use berth_cluster::{Cluster, Name, Pod, ReadLog};
use berth_plugin::{ExtensionPoint, Failure};

use super::Framework;
use super::diagnosis::Diagnosis;
use crate::cycle::{CycleContext, Cycles};
use crate::messages::{ReservationId, Write};
use crate::policy::PluginId;
use crate::writes::{Batch, Notice, Writes, lay_over};

/// What the PostFilter plugins did.
#[derive(Default)]
pub(crate) struct Remedies {
    /// To be appended to the pod's message.
    pub message: String,
    pub written: Vec<berth_plugin::ObjectRef>,
}

impl Framework {
    pub fn notice(
        &self,
        point: ExtensionPoint,
        plugin: PluginId,
        pod: &Arc<Pod>,
        node: &Name,
    ) -> Notice {
        Notice {
            point,
            plugin: self.name_of(plugin).clone(),
            pod: pod.clone(),
            node: node.clone(),
            failures: 0,
            repeats: 0,
        }
    }

    /// Calls Unreserve or PostBind. What has happened stands whatever the plugin says, so a failure
    /// is only logged.
    pub fn notify(
        &mut self,
        cluster: &mut Cluster,
        cycles: &mut Cycles,
        writes: &mut Writes,
        notice: Notice,
    ) {
        // A reload may have removed the plugin.
        let Some(plugin) = self
            .plugins
            .iter()
            .position(|it| *it.name() == notice.plugin)
        else {
            return;
        };
        let cycle = cycles.start(&notice.pod);
        let mut reads = ReadLog::default();
        let call = cycle.call(cluster, &mut reads);
        let guest = &mut self.plugins[plugin].plugin;
        let called = match notice.point {
            ExtensionPoint::PostBind => guest.post_bind(call, &notice.node),
            _ => guest.unreserve(call, &notice.node),
        };
        match called.and_then(|()| self.take_batch(cluster, &cycle, plugin, notice)) {
            Ok(batch) => batch.into_iter().for_each(|batch| writes.add(batch)),
            Err(failure) => _ = self.plugins[plugin].tolerate(failure, &cycle),
        }
    }

    /// Tells each PostFilter plugin that no node fits.
    pub fn post_filter(
        &mut self,
        cluster: &mut Cluster,
        cycles: &mut Cycles,
        writes: &mut Writes,
        pod: &Arc<Pod>,
        diagnosis: &Diagnosis,
    ) -> Result<Remedies, Failure> {
        let mut remedies = Remedies::default();
        for plugin in self.lists.clone().at(ExtensionPoint::PostFilter) {
            let own_groups = diagnosis
                .groups
                .iter()
                .filter(|group| group.plugin == plugin);
            let mut rejected: Vec<_> = own_groups.flat_map(|group| &group.nodes).copied().collect();
            rejected.sort_unstable();
            let cycle = cycles.start(pod);
            let mut reads = ReadLog::default();
            let notice = self.notice(ExtensionPoint::PostFilter, plugin, pod, &Name::default());
            let called = self.plugins[plugin]
                .plugin
                .post_filter(cycle.call(cluster, &mut reads), &rejected);
            match called.and_then(|message| {
                Ok((message, self.take_batch(cluster, &cycle, plugin, notice)?))
            }) {
                Ok((message, batch)) => {
                    if !message.is_empty() {
                        remedies.message += &format!(" {message}");
                    }
                    if let Some(batch) = batch {
                        remedies
                            .written
                            .extend(batch.writes.iter().map(|write| write.object.clone()));
                        writes.add(batch);
                    }
                }
                Err(failure) => self.plugins[plugin].tolerate(failure, &cycle)?,
            }
        }
        Ok(remedies)
    }

    /// Lays the writes of the plugin's last call over the cache: all of them, or none.
    fn take_batch(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
        plugin: PluginId,
        notice: Notice,
    ) -> Result<Option<Batch>, Failure> {
        let guest = &mut self.plugins[plugin].plugin;
        let asked = guest.take_writes();
        if asked.is_empty() {
            return Ok(None);
        }
        let id = ReservationId {
            uid: notice.pod.uid.clone(),
            serial: cycle.serial,
        };
        let mut transaction = cluster.begin();
        let mut writes = Vec::new();
        for write in &asked {
            let laid = lay_over(&mut transaction, id.serial, write);
            writes.push(
                laid.map_err(|error| guest.refuse_write(notice.point, &notice.pod, write, &error))?,
            );
        }
        transaction.commit();
        let is_shown = |write: &Write| cluster.objects().is_watched(&write.object.kind);
        Ok(Some(Batch {
            id,
            may_free: notice.point != ExtensionPoint::PostBind && writes.iter().any(is_shown),
            writes,
            notice: Some(notice),
        }))
    }
}
