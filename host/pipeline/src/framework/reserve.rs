//! Reserve and Unreserve: asking the plugins about the chosen node, and telling them if it falls through.

use std::sync::Arc;

use berth_cluster::{Cluster, Edit, Name, NodeId, Pod, ReadLog, Transaction};
use berth_plugin::{ExtensionPoint, Failure, ObjectRef, ObjectWrite, Rejection, Reserved, Wait};

use super::Framework;
use super::filter::for_lack_of_rights;
use crate::cycle::{CycleContext, Cycles};
use crate::devices::{self, Device};
use crate::messages::{ReservationId, Write};
use crate::policy::PluginId;
use crate::writes::{Notice, Writes, lay_over};

/// What the Reserve plugins accepted. It knows them by name, so it outlives a reload.
pub struct ReserveResult {
    pub(crate) id: ReservationId,
    /// The serial of the plugins' latest look at the node. They saw every write with a lower one.
    pub(crate) judged_at: u64,
    /// The plugins that accepted, in order.
    pub(crate) plugins: Vec<Name>,
    /// Those of them that asked for writes.
    pub(crate) writers: Vec<Name>,
    /// Those of them that annotated the pod.
    pub(crate) annotators: Vec<Name>,
    /// To be set on the pod by its binding.
    pub annotations: Vec<(String, String)>,
    /// The writes that have not been sent yet.
    pub(crate) writes: Vec<Write>,
    /// The object of each write, over which the cache shows that write.
    pub(crate) written: Vec<ObjectRef>,
    /// Each with the plugin that asked for it.
    pub(crate) waits: Vec<(Name, Wait)>,
}

/// Why a node was not reserved.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{}", .1.message())]
    Rejected(PluginId, Rejection),
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl Framework {
    /// Asks each Reserve plugin in turn. Each sees the writes of those before it.
    ///
    /// If all accept, their writes stay laid over the cache. Otherwise none does, and those that
    /// had accepted are told so.
    pub fn reserve(
        &mut self,
        cluster: &mut Cluster,
        cycles: &mut Cycles,
        writes: &mut Writes,
        pod: &Arc<Pod>,
        node: NodeId,
    ) -> Result<ReserveResult, Refusal> {
        let id = ReservationId {
            uid: pod.uid.clone(),
            serial: cycles.next_serial(),
        };
        let mut result = ReserveResult::new(id);
        let mut transaction = cluster.begin();
        for plugin in self.lists.clone().at(ExtensionPoint::Reserve) {
            let cycle = cycles.start(pod);
            if let Err(refusal) =
                self.ask_to_reserve(&mut transaction, &cycle, plugin, node, &mut result)
            {
                drop(transaction);
                let name = cluster.node(node).name.clone();
                self.unreserve(cluster, cycles, writes, pod, &result, &name);
                return Err(refusal);
            }
        }
        transaction.commit();
        Ok(result)
    }

    /// Lets the plugins that have only annotated the pod choose again, since nothing in the cluster
    /// has kept their choice from other schedulers. The pod must be off its node.
    pub fn reserve_again(
        &mut self,
        cluster: &mut Cluster,
        cycles: &mut Cycles,
        writes: &mut Writes,
        pod: &Arc<Pod>,
        node: NodeId,
        result: &mut ReserveResult,
    ) -> Result<(), Refusal> {
        let node_name = cluster.node(node).name.clone();
        for plugin in self.lists.clone().at(ExtensionPoint::Reserve) {
            let name = self.name_of(plugin).clone();
            let has_waited = result.waits.iter().any(|(plugin, _)| *plugin == name);
            if !result.plugins.contains(&name) || result.writers.contains(&name) || has_waited {
                continue;
            }
            let notice = self.notice(ExtensionPoint::Unreserve, plugin, pod, &node_name);
            self.notify(cluster, cycles, writes, notice);
            let cycle = cycles.start(pod);
            result.plugins.retain(|other| *other != name);
            let mut transaction = cluster.begin();
            self.ask_to_reserve(&mut transaction, &cycle, plugin, node, result)?;
            if result.writers.contains(&name) {
                let cause = "it asked for writes only when the node was reserved again".into();
                return Err(Failure {
                    plugin: name,
                    point: ExtensionPoint::Reserve,
                    cause,
                }
                .into());
            }
        }
        result.judged_at = cycles.next_serial();
        Ok(())
    }

    /// Tells the plugins that accepted, in reverse order, that the reservation is gone.
    pub fn unreserve(
        &mut self,
        cluster: &mut Cluster,
        cycles: &mut Cycles,
        writes: &mut Writes,
        pod: &Arc<Pod>,
        result: &ReserveResult,
        node: &Name,
    ) {
        for plugin in result.plugins.iter().rev() {
            let notice = Notice {
                point: ExtensionPoint::Unreserve,
                plugin: plugin.clone(),
                pod: pod.clone(),
                node: node.clone(),
                failures: 0,
                repeats: 0,
            };
            self.notify(cluster, cycles, writes, notice);
        }
    }

    /// The devices that Reserve would give the pod on this node. Nothing is kept.
    pub fn devices_on(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
        node: NodeId,
    ) -> Vec<Device> {
        if !devices::are_needed_by(&cycle.pod, cluster) {
            return Vec::new();
        }
        let mut result = ReserveResult::new(ReservationId {
            uid: cycle.pod.uid.clone(),
            serial: cycle.serial,
        });
        let mut transaction = cluster.begin();
        for plugin in self.lists.clone().at(ExtensionPoint::Reserve) {
            if self.declared(plugin).reads_device_claims()
                && self
                    .ask_to_reserve(&mut transaction, cycle, plugin, node, &mut result)
                    .is_err()
            {
                return Vec::new();
            }
        }
        devices::held_by(&cycle.pod, &mut transaction)
    }

    fn ask_to_reserve(
        &mut self,
        transaction: &mut Transaction,
        cycle: &CycleContext,
        plugin: PluginId,
        node: NodeId,
        result: &mut ReserveResult,
    ) -> Result<(), Refusal> {
        let running = &mut self.plugins[plugin];
        let mut reads = ReadLog::default();
        let accepted = match running
            .plugin
            .reserve(cycle.call(transaction, &mut reads), node)
        {
            Ok(Reserved::Accept(accepted)) => accepted,
            Ok(Reserved::Reject(rejection)) => return Err(Refusal::Rejected(plugin, rejection)),
            Err(failure) => return Ok(running.tolerate(failure, cycle)?),
        };
        let mut writes = running.plugin.take_writes();
        let name = running.name().clone();
        result.plugins.push(name.clone());
        if let Some(rejection) = for_lack_of_rights(&reads, transaction) {
            return Err(Refusal::Rejected(plugin, rejection));
        }
        for write in accepted.writes {
            let patch = serde_json::from_str(&write.patch).map_err(|error| Failure {
                plugin: name.clone(),
                point: ExtensionPoint::Reserve,
                cause: format!("its patch for {} cannot apply: {error}", write.object),
            })?;
            writes.push(ObjectWrite {
                object: write.object,
                edit: Edit::Patch(patch),
            });
        }
        if !writes.is_empty() {
            result.writers.push(name.clone());
        }
        if !accepted.annotations.is_empty() && !result.annotators.contains(&name) {
            result.annotators.push(name.clone());
        }
        for (key, value) in accepted.annotations {
            result.annotations.retain(|(earlier, _)| *earlier != key);
            result.annotations.push((key, value));
        }
        for wait in accepted.waits {
            result.waits.push((name.clone(), wait));
        }
        for write in &writes {
            // Half of a plugin's writes would be worse than none, so `onFailure` has no say here.
            let laid = lay_over(transaction, result.id.serial, write);
            let laid = laid.map_err(|error| {
                running
                    .plugin
                    .refuse_write(ExtensionPoint::Reserve, &cycle.pod, write, &error)
            })?;
            result.written.push(write.object.clone());
            result.writes.push(laid);
        }
        Ok(())
    }
}

impl ReserveResult {
    pub(crate) fn new(id: ReservationId) -> Self {
        Self {
            judged_at: id.serial,
            id,
            plugins: Vec::new(),
            writers: Vec::new(),
            annotators: Vec::new(),
            annotations: Vec::new(),
            writes: Vec::new(),
            written: Vec::new(),
            waits: Vec::new(),
        }
    }

    /// The pod as it will be once it is bound, so that plugins can read its annotations meanwhile.
    pub(crate) fn annotate(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        if self.annotations.is_empty() {
            return pod.clone();
        }
        pod.with_annotations(&self.annotations)
            .map_or_else(|_| pod.clone(), Arc::new)
    }
}
