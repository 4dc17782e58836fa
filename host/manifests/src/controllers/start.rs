//! Applies the input to an empty control plane: its own pods first, and then its workloads' first steps.

use std::collections::{BTreeSet, HashMap};

use berth_cluster::{Name, Node, Pod};
use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde_json::json;

use super::setup::Setup;
use super::store::{Effect, Store};
use super::{Controllers, claims, family};
use crate::admission::{Admission, Admitted};
use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::{budgets, objects};

/// What the pods are wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A simulation, which keeps the controllers running.
    Simulation,
    /// A look at the cluster as it stands. Workloads make all their pods at once, and delete none.
    Inspection,
}

/// The pods that exist, by UID, each with its place in the input.
#[derive(Default)]
struct Pods {
    by_uid: IndexMap<Name, Option<(usize, Box<Pod>)>, RandomState>,
    /// Those of the input that the controllers have deleted.
    deleted: Vec<Pod>,
    /// How many they would have deleted, if this were no inspection.
    spared: usize,
}

/// The controllers, the pods that exist, and the input's pods that no longer do.
pub fn start(
    mut inventory: Inventory,
    nodes: &[Node],
    purpose: Purpose,
) -> Result<(Controllers, Vec<Pod>, Vec<Pod>), Error> {
    let items = inventory.take("v1/Pod");
    let admission = Admission::new(&inventory, nodes)?;
    let mut store = Store::new(inventory, admission)?;
    let written = read_pods(items, &mut store)?;
    if purpose == Purpose::Simulation {
        complete_claims(&written, &mut store)?;
    }
    let (mut controllers, surplus) = set_up(store, nodes, &written)?;

    let mut pods = Pods::default();
    for (item, admitted, exists) in written {
        let mut effects = Vec::new();
        if exists {
            controllers
                .store
                .add_pod(admitted.pod, &item, &mut effects)?;
        } else {
            controllers.store.create(admitted, &item, &mut effects)?;
        }
        pods.follow(effects, |_| item.order, purpose);
    }
    let mut effects = Vec::new();
    for (position, uid) in surplus {
        controllers.delete(position, uid, &mut effects);
    }
    loop {
        effects.extend(controllers.sync()?);
        let is_done = effects.is_empty() || purpose == Purpose::Simulation;
        let order_of = |uid: &Name| {
            controllers
                .owners
                .get(uid)
                .map_or(usize::MAX, |it| controllers.workloads[*it].item.order)
        };
        let created = pods.follow(std::mem::take(&mut effects), order_of, purpose);
        if is_done {
            break;
        }
        for uid in created {
            controllers.set_placed(&uid, true);
        }
    }

    if pods.spared > 0 {
        tracing::warn!(
            "workloads would delete some of their pods ({}), which only `berth simulate` takes away",
            pods.spared
        );
    }
    let (pods, deleted) = pods.into_lists();
    let inventory = &mut controllers.store.inventory;
    let of_workloads = controllers.workloads.iter().map(|it| &*it.item.namespace);
    let namespaces: BTreeSet<_> = pods
        .iter()
        .map(|pod| &*pod.namespace)
        .chain(of_workloads)
        .collect();
    objects::add_namespaces(inventory, namespaces);
    if purpose == Purpose::Simulation {
        budgets::give_statuses(inventory, &pods)?;
    }
    Ok((controllers, pods, deleted))
}

/// A pod of the input: where it is written, what it is, and whether it is in the cluster already.
type WrittenPod = (Item, Admitted, bool);

fn read_pods(
    items: impl Iterator<Item = Item>,
    store: &mut Store,
) -> Result<Vec<WrittenPod>, Error> {
    let mut pods = Vec::with_capacity(items.size_hint().0);
    let mut uids = HashSet::default();
    for mut item in items {
        let mut admitted = store.admission.admit(&item)?;
        // The API server gives each copy of a manifest a UID of its own.
        if !uids.insert(admitted.pod.uid.clone()) {
            let renamed = admitted.pod.patched(&json!({"metadata": {"uid": null}}));
            admitted.pod = renamed.map_err(|error| item.error(error))?;
        }
        let pod = &admitted.pod;
        let exists = pod.node_name.is_some() || pod.finished || pod.is_stored();
        store.take_name(pod);
        // A snapshot's text takes as much memory again as its pods.
        item.json = String::new();
        pods.push((item, admitted, exists));
    }
    let existing = pods
        .iter()
        .filter(|(_, admitted, exists)| *exists && !admitted.pod.finished);
    store
        .admission
        .charge_existing(existing.map(|(_, admitted, _)| &admitted.pod));
    Ok(pods)
}

/// Does for the input's claims and pending pods what the controllers of volumes would.
fn complete_claims(pods: &[WrittenPod], store: &mut Store) -> Result<(), Error> {
    let claims = store.inventory.all("v1/PersistentVolumeClaim");
    let unbound: Vec<Item> = claims.filter(|claim| !claim.is_stored()).cloned().collect();
    for claim in unbound {
        for item in store.binder.bind(&claim, &store.inventory)? {
            store.inventory.put(item);
        }
    }
    for (item, Admitted { pod, .. }, _) in
        pods.iter().filter(|(_, it, _)| it.pod.node_name.is_none())
    {
        for claim in claims::of_ephemeral_volumes(pod, item) {
            if !store.has(&claim) {
                store.add_claim(claim, &mut Vec::new())?;
            }
        }
    }
    Ok(())
}

/// Also returns the pods that fill no slot, each with the position of its workload.
fn set_up(
    mut store: Store,
    nodes: &[Node],
    written: &[WrittenPod],
) -> Result<(Controllers, Vec<(usize, Name)>), Error> {
    let pods: Vec<&Pod> = written
        .iter()
        .map(|(_, admitted, _)| &admitted.pod)
        .collect();
    let families = family::all(&store.inventory, &pods)?;
    let mut setup = Setup::new(
        nodes,
        if families.is_empty() { &[] } else { &pods },
        &store.inventory,
    )?;
    let mut workloads = Vec::new();
    let mut owners = HashMap::new();
    let mut surplus = Vec::new();
    for (position, family) in families.iter().enumerate() {
        let workload = setup.workload(family, &store.admission, &mut store.inventory)?;
        owners.extend(workload.replicas.uids().map(|uid| (uid.clone(), position)));
        surplus.extend(setup.surplus.drain(..).map(|uid| (position, uid)));
        workloads.push(workload);
    }
    setup.warn_of_guesses();
    let controllers = Controllers {
        store,
        due: (0..workloads.len()).collect(),
        workloads,
        owners,
        evictions: HashMap::new(),
    };
    Ok((controllers, surplus))
}

impl Pods {
    /// Returns the UIDs of the new pods.
    fn follow(
        &mut self,
        effects: Vec<Effect>,
        order_of: impl Fn(&Name) -> usize,
        purpose: Purpose,
    ) -> Vec<Name> {
        let mut created = Vec::new();
        for effect in effects {
            match effect {
                Effect::Created(pod) => {
                    created.push(pod.uid.clone());
                    self.by_uid
                        .insert(pod.uid.clone(), Some((order_of(&pod.uid), pod)));
                }
                Effect::Deleted(uid) if purpose == Purpose::Simulation => {
                    let gone = self.by_uid.get_mut(&uid).and_then(Option::take);
                    self.deleted.extend(
                        gone.map(|(_, pod)| *pod)
                            .filter(|pod| pod.node_name.is_some()),
                    );
                }
                Effect::Deleted(_) => self.spared += 1,
                // The inventory has the objects.
                Effect::Stored(..) => {}
            }
        }
        created
    }

    /// Those that exist are in the order of the input.
    fn into_lists(self) -> (Vec<Pod>, Vec<Pod>) {
        let mut pods: Vec<_> = self.by_uid.into_values().flatten().collect();
        pods.sort_by_key(|(order, _)| *order);
        (
            pods.into_iter().map(|(_, pod)| *pod).collect(),
            self.deleted,
        )
    }
}
