//! Stands in for the API server: it admits new pods, and keeps the objects that are made for them.

use berth_cluster::{Kind, Name, Object, Pod};
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use indexmap::IndexMap;

use super::claims;
use super::replicas::Revision;
use super::volumes::Binder;
use super::workload::{Draft, Workload};
use crate::admission::{Admission, Admitted};
use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::objects;

/// Something that the controllers have done.
pub enum Effect {
    /// A pod now exists, and is pending unless its template names a node.
    Created(Box<Pod>),
    /// The pod with this UID is gone.
    Deleted(Name),
    /// An object has been made or changed.
    Stored(Kind, Object),
}

impl Effect {
    pub fn created(&self) -> Option<&Pod> {
        match self {
            Self::Created(pod) => Some(pod),
            _ => None,
        }
    }
}

/// A pod that the API server does not accept.
#[derive(Clone)]
pub struct Refused {
    pub pod: Pod,
    pub message: String,
    /// Where it was written, if it is worth trying again once some quota is free.
    retry: Option<Item>,
}

#[derive(Clone)]
pub struct Store {
    pub inventory: Inventory,
    pub admission: Admission,
    pub binder: Binder,
    /// The name of every pod that exists or has existed, by namespace.
    names: HashMap<Name, HashSet<Name>>,
    /// By UID.
    pub refused: IndexMap<Name, Refused>,
    /// The namespaces in which quota has been freed since the refused pods were last tried.
    freed: HashSet<String>,
}

impl Store {
    pub fn new(inventory: Inventory, admission: Admission) -> Result<Self, Error> {
        Ok(Self {
            binder: Binder::new(&inventory)?,
            inventory,
            admission,
            names: HashMap::new(),
            refused: IndexMap::new(),
            freed: HashSet::new(),
        })
    }

    pub fn take_name(&mut self, pod: &Pod) {
        let names = self.names.entry(pod.namespace.clone()).or_default();
        names.insert(pod.name.clone());
    }

    pub fn has_name(&self, namespace: &str, name: &str) -> bool {
        self.names
            .get(namespace)
            .is_some_and(|names| names.contains(name))
    }

    /// Returns the new pod's UID, and whether it is on a node from the start.
    pub fn create_replica(
        &mut self,
        workload: &mut Workload,
        slot: usize,
        revision: Revision,
        effects: &mut Vec<Effect>,
    ) -> Result<(Name, bool), Error> {
        let namespace = workload.item.namespace.clone();
        let Draft { pod, claims } =
            workload.draft(slot, revision, |name| self.has_name(&namespace, name))?;
        for claim in claims {
            if !self.has(&claim) {
                self.add_claim(claim, effects)?;
            }
        }
        let admitted = self.admission.admit(&pod)?;
        let uid = admitted.pod.uid.clone();
        let has_node = admitted.pod.node_name.is_some();
        self.renew_ephemeral_claims(&admitted.pod, &pod, effects)?;
        self.create(admitted, &pod, effects)?;
        let is_ready = has_node && !self.refused.contains_key(&uid);
        Ok((uid, is_ready))
    }

    /// Creates a pod and its device claims, unless it is refused. `item` is where it was written.
    pub fn create(
        &mut self,
        admitted: Admitted,
        item: &Item,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Error> {
        let Admitted { pod, refusal } = admitted;
        self.take_name(&pod);
        let retry = refusal.is_none();
        match refusal.or_else(|| self.admission.charge(&pod).err()) {
            None => self.add_pod(pod, item, effects)?,
            Some(cause) => self.refuse(
                pod,
                format!("the API server refuses it: {cause}"),
                retry.then(|| item.clone()),
            ),
        }
        Ok(())
    }

    pub fn refuse(&mut self, pod: Pod, message: String, retry: Option<Item>) {
        self.refused.insert(
            pod.uid.clone(),
            Refused {
                pod,
                message,
                retry,
            },
        );
    }

    /// As `create`, for a pod that has been admitted.
    pub fn add_pod(
        &mut self,
        mut pod: Pod,
        item: &Item,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Error> {
        for claim in claims::of_devices(&mut pod, item, &self.inventory)? {
            self.put(claim, effects)?;
        }
        effects.push(Effect::Created(Box::new(pod)));
        Ok(())
    }

    /// An earlier pod of the same name has taken its own claims with it.
    pub fn renew_ephemeral_claims(
        &mut self,
        pod: &Pod,
        item: &Item,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Error> {
        for claim in claims::of_ephemeral_volumes(pod, item) {
            self.add_claim(claim, effects)?;
        }
        Ok(())
    }

    pub fn has(&self, item: &Item) -> bool {
        self.inventory
            .get(&item.kind, &item.namespace, &item.name)
            .is_some()
    }

    /// Stores a PersistentVolumeClaim, bound if the volume controller would bind it.
    pub fn add_claim(&mut self, claim: Item, effects: &mut Vec<Effect>) -> Result<(), Error> {
        let bound = self.binder.bind(&claim, &self.inventory)?;
        let items = if bound.is_empty() { vec![claim] } else { bound };
        items
            .into_iter()
            .try_for_each(|item| self.put(item, effects))
    }

    fn put(&mut self, item: Item, effects: &mut Vec<Effect>) -> Result<(), Error> {
        let object = self.decode(&item)?;
        effects.extend(Kind::parse(&item.kind).map(|kind| Effect::Stored(kind, object)));
        self.inventory.put(item);
        Ok(())
    }

    pub fn decode(&self, item: &Item) -> Result<Object, Error> {
        objects::decode(item, self.binder.default_class.as_deref())
    }

    /// Frees a pod's quota. Returns false if it was refused, and so never existed.
    pub fn delete(&mut self, namespace: &str, uid: &Name) -> bool {
        if self.admission.release(namespace, uid) {
            self.freed.insert(namespace.into());
        }
        self.refused.shift_remove(uid).is_none()
    }

    /// Creates the refused pods for which there is quota by now.
    pub fn retry_refused(&mut self, effects: &mut Vec<Effect>) -> Result<(), Error> {
        let freed = std::mem::take(&mut self.freed);
        if freed.is_empty() {
            return Ok(());
        }
        // One replica's refusal holds for the rest.
        let mut still_refused = HashSet::new();
        let accepted = self
            .refused
            .extract_if(.., |_, Refused { pod, retry, .. }| {
                if !retry
                    .as_ref()
                    .is_some_and(|it| freed.contains(&it.namespace))
                {
                    return false;
                }
                let kin = (
                    pod.namespace.clone(),
                    pod.owner()
                        .map_or_else(|| pod.name.to_string(), |it| it.name),
                );
                let is_accepted =
                    !still_refused.contains(&kin) && self.admission.charge(pod).is_ok();
                if !is_accepted {
                    still_refused.insert(kin);
                }
                is_accepted
            });
        for (_, Refused { pod, retry, .. }) in Vec::from_iter(accepted) {
            self.add_pod(pod, &retry.unwrap_or_default(), effects)?;
        }
        Ok(())
    }
}
