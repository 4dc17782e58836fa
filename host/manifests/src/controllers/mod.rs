//! Stands in for kube-controller-manager, in step with a simulated scheduler.
//!
//! A pod counts as ready once it has a node. So a rollout goes on as far as its new pods fit, and
//! sticks where a real one would.
//!
//! - `family` finds each workload's pods, `history` and `revision` tell the old from the new, and
//!   `setup` makes a `workload` of that.
//! - `deployment`, `stateful_set`, `daemon_set` and `job` have each kind's rules.
//! - `store` admits the new pods, with their `claims` and `volumes`.
//! - `successor` makes the pods that follow a drain, and `more` those for a question of capacity.

mod claims;
mod daemon_set;
mod deployment;
mod family;
mod history;
mod job;
mod more;
mod replicas;
mod revision;
mod setup;
mod spec;
mod start;
mod stateful_set;
mod store;
mod successor;
mod template;
mod volumes;
mod workload;

pub use more::{DaemonSets, MoreError, MoreReplicas};
pub(crate) use spec::Count;
pub use start::Purpose;
pub(crate) use start::start;
pub use store::{Effect, Refused};

use std::collections::{BTreeSet, HashMap};

use berth_cluster::{Kind, Name, Object, Pod};

use self::replicas::{Replica, Revision, Step};
use self::store::Store;
use self::template::Template;
use self::workload::Workload;
use crate::error::Error;
use crate::inventory::Inventory;
use crate::workload_name::WorkloadName;

/// Quotas can let two workloads preempt each other for ever, so each pod has only so many successors.
const MAX_REPLACEMENTS: usize = 4;

/// The input's workloads and other objects. Tell it what becomes of pods, and call `sync`.
#[derive(Clone)]
pub struct Controllers {
    store: Store,
    workloads: Vec<Workload>,
    /// The position of each replica's workload, by UID.
    owners: HashMap<Name, usize>,
    /// The workloads that something has happened to.
    due: BTreeSet<usize>,
    /// How many of each workload's pods have been preempted.
    evictions: HashMap<usize, usize>,
}

impl Controllers {
    /// The objects of a kind other than Pod and Node.
    ///
    /// They are decoded only now, so that a mistake in a kind that no plugin reads stops nothing.
    pub fn objects(&self, kind: &Kind) -> Result<Vec<Object>, Error> {
        let items = self.store.inventory.all(kind.as_str());
        items.map(|item| self.store.decode(item)).collect()
    }

    pub(crate) fn inventory(&self) -> &Inventory {
        &self.store.inventory
    }

    /// Notes that a pod has got a node, or has lost it and waits for another.
    pub fn set_placed(&mut self, uid: &Name, is_placed: bool) {
        if let Some(&position) = self.owners.get(uid) {
            self.workloads[position].replicas.set_ready(uid, is_placed);
            self.due.insert(position);
        }
    }

    /// Notes that a pod has been preempted. Returns whether its workload will replace it.
    pub fn evict(&mut self, pod: &Pod) -> bool {
        self.store.delete(&pod.namespace, &pod.uid);
        let Some(position) = self.owners.remove(&pod.uid) else {
            return false;
        };
        let workload = &mut self.workloads[position];
        let evictions = self.evictions.entry(position).or_default();
        *evictions += 1;
        if workload.is_on_last_try || *evictions > MAX_REPLACEMENTS * workload.wanted() {
            return false;
        }
        workload.replicas.remove(&pod.uid);
        workload
            .template
            .get_or_insert_with(|| Template::like(pod, &self.store.inventory));
        self.due.insert(position);
        true
    }

    /// Lets the controllers do all that they can before more pods are placed.
    pub fn sync(&mut self) -> Result<Vec<Effect>, Error> {
        let mut effects = Vec::new();
        while let Some(position) = self.due.pop_first() {
            self.sync_workload(position, &mut effects)?;
        }
        self.store.retry_refused(&mut effects)?;
        Ok(effects)
    }

    fn sync_workload(&mut self, position: usize, effects: &mut Vec<Effect>) -> Result<(), Error> {
        loop {
            let steps = self.workloads[position].steps();
            if steps.is_empty() {
                return Ok(());
            }
            for step in steps {
                match step {
                    Step::Create(slot, revision) => {
                        self.create(position, slot, revision, effects)?
                    }
                    Step::Delete(uid) => self.delete(position, uid, effects),
                }
            }
        }
    }

    fn create(
        &mut self,
        position: usize,
        slot: Option<usize>,
        revision: Revision,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Error> {
        let workload = &mut self.workloads[position];
        let slot = slot.unwrap_or(workload.replicas.next_rank());
        let (uid, is_ready) = self
            .store
            .create_replica(workload, slot, revision, effects)?;
        self.owners.insert(uid.clone(), position);
        workload.replicas.insert(
            uid,
            Replica {
                slot,
                revision,
                is_ready,
            },
        );
        Ok(())
    }

    fn delete(&mut self, position: usize, uid: Name, effects: &mut Vec<Effect>) {
        let workload = &mut self.workloads[position];
        workload.replicas.remove(&uid);
        self.owners.remove(&uid);
        if self.store.delete(&workload.item.namespace, &uid) {
            effects.push(Effect::Deleted(uid));
        }
    }

    /// The pods that admission keeps out.
    pub fn refused(&self) -> impl Iterator<Item = &Refused> {
        self.store.refused.values()
    }

    /// The workloads that wait for a pod, each with what it has left to do.
    pub fn unfinished(&self) -> impl Iterator<Item = (WorkloadName, String)> {
        let workloads = self.workloads.iter();
        workloads.filter_map(|workload| Some((workload.name(), workload.unfinished()?)))
    }
}
