//! What a pod's claims need, whatever the node.

use berth_sdk::k8s::{ClaimRef, StorageClass};
use berth_sdk::{Pod, PreFilter, Rejection, Result, objects};
use serde::Deserialize;

use crate::model::{BIND_COMPLETED, CLAIM, SELECTED_NODE, Storage, VOLUME};

#[derive(Default)]
pub struct Claims {
    /// The volume of each bound claim, if it exists.
    pub bound: Vec<Option<Storage>>,
    /// The smallest first, so that a large claim finds the large volumes still free.
    pub waiting: Vec<Waiting>,
}

/// A claim that is bound only once its pod has a node.
pub struct Waiting {
    pub claim: Storage,
    pub supply: Supply,
}

/// Which existing volumes a claim could take.
pub enum Supply {
    /// None, since one is being made for it already.
    Provisioned,
    /// Only the one that names it.
    Promised(Box<Storage>),
    /// Any available one of its class.
    Pool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    uid: String,
    controller: bool,
}

impl Claims {
    pub fn of(pod: &Pod) -> Result<PreFilter<Self>> {
        let references = ClaimRef::all_of(pod)?;
        let mut claims = Self::default();
        let mut has_unbound_immediate = false;
        for (position, reference) in references.iter().enumerate() {
            if references[..position].contains(reference) {
                continue;
            }
            let Some(claim) = reference.get::<Storage>()? else {
                return Ok(PreFilter::Reject(reference.missing()));
            };
            if let Some(reason) = why_unusable(pod, reference, &claim)? {
                return Ok(PreFilter::Reject(Rejection::unresolvable(reason)));
            }
            let volume = &claim.spec.volume_name;
            let class = claim.class().map(StorageClass::get).transpose()?.flatten();
            if !volume.is_empty() && claim.metadata.annotations.get(BIND_COMPLETED).is_some() {
                claims.bound.push(objects::get(VOLUME, "", volume)?);
            } else if volume.is_empty() && class.is_some_and(|class| class.waits_for_consumer()) {
                claims.waiting.push(Waiting {
                    supply: supply(&claim)?,
                    claim,
                });
            } else {
                has_unbound_immediate = true;
            }
        }
        claims.waiting = smallest_first(claims.waiting, |it| it.claim.bytes());
        Ok(match references.is_empty() {
            true => PreFilter::Skip,
            _ if has_unbound_immediate => PreFilter::Reject(Rejection::unresolvable(
                "pod has unbound immediate PersistentVolumeClaims",
            )),
            _ => PreFilter::Proceed(claims),
        })
    }
}

fn why_unusable(
    pod: &Pod,
    ClaimRef {
        namespace,
        name,
        ephemeral,
        ..
    }: &ClaimRef,
    claim: &Storage,
) -> Result<Option<String>> {
    if claim.status.phase == "Lost" {
        let volume = &claim.spec.volume_name;
        return Ok(Some(format!(
            "persistentvolumeclaim \"{name}\" bound to non-existent persistentvolume \"{volume}\""
        )));
    }
    if claim.metadata.deletion_timestamp.is_some() {
        return Ok(Some(format!(
            "persistentvolumeclaim \"{name}\" is being deleted"
        )));
    }
    if !ephemeral {
        return Ok(None);
    }
    let owners: Vec<Vec<Owner>> = objects::select(
        CLAIM,
        &[("metadata.name", name), ("metadata.namespace", namespace)],
        "metadata.ownerReferences",
    )?;
    let is_owned = owners
        .iter()
        .flatten()
        .any(|owner| owner.controller && Some(&*owner.uid) == pod.field("claimOwner"));
    Ok((!is_owned)
        .then(|| format!("PVC {namespace}/{name} was not created for this pod (pod is not owner)")))
}

fn supply(claim: &Storage) -> Result<Supply> {
    if claim.metadata.annotations.get(SELECTED_NODE).is_some() {
        return Ok(Supply::Provisioned);
    }
    let naming_it = [
        ("spec.claimRef.name", &*claim.metadata.name),
        ("spec.claimRef.namespace", &*claim.metadata.namespace),
    ];
    let volumes: Vec<Storage> = objects::find(VOLUME, &naming_it)?;
    let promised = volumes
        .into_iter()
        .find(|volume| volume.is_promised_to(claim));
    Ok(promised.map_or(Supply::Pool, |volume| Supply::Promised(Box::new(volume))))
}

/// Equal items keep their order. A heap of keys needs far less code than a sort of the items.
fn smallest_first<T>(items: Vec<T>, bytes: impl Fn(&T) -> f64) -> Vec<T> {
    let keys: std::collections::BinaryHeap<_> = items
        .iter()
        .map(|item| bytes(item) as u64)
        .zip(0_usize..)
        .collect();
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    keys.into_sorted_vec()
        .into_iter()
        .filter_map(|(_, position)| items[position].take())
        .collect()
}
