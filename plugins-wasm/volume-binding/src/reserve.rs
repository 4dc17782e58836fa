//! Starts each waiting claim's binding. The volume controller or a provisioner finishes it.

use std::time::Duration;

use berth_sdk::k8s::StorageClass;
use berth_sdk::{Node, ObjectRef, Pod, PreFilter, Reservation, Reserve, Reserved, Result, Wait};
use serde_json::json;

use crate::VolumeBinding;
use crate::claims::{Claims, Supply, Waiting};
use crate::model::{BIND_COMPLETED, CLAIM, SELECTED_NODE, Storage, VOLUME};
use crate::plan::Plan;
use crate::pool::Purpose;

impl Reserve for VolumeBinding {
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved> {
        let mut reservation = Reservation::default();
        let claims = match Claims::of(pod)? {
            PreFilter::Proceed(claims) => claims,
            PreFilter::Reject(rejection) => return Ok(Reserved::Reject(rejection)),
            _ => return Ok(Reserved::Accept(reservation)),
        };
        let (nodes, position) = node.in_batch();
        let plan = Plan::new(&claims, nodes, Purpose::Reserve)?;
        if let Some(Some(rejection)) = plan.verdicts.iter().nth(position) {
            return Ok(Reserved::Reject(rejection.clone()));
        }
        for (waiting, volumes) in claims.waiting.iter().zip(&plan.volumes) {
            reservation = match &volumes[position] {
                Some(volume) => self.take(&volume.name, waiting, reservation),
                None => self.provision(node.name(), &waiting.claim, reservation),
            };
        }
        Ok(Reserved::Accept(reservation))
    }
}

impl VolumeBinding {
    fn take(
        &self,
        volume: &str,
        Waiting { claim, supply }: &Waiting,
        mut reservation: Reservation,
    ) -> Reservation {
        let object = ObjectRef::new(VOLUME, "", volume);
        let claim_meta = &claim.metadata;
        if matches!(supply, Supply::Pool) {
            let claim_ref = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": claim_meta.namespace, "name": claim_meta.name, "uid": claim_meta.uid});
            let patch = json!({"metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
                "spec": {"claimRef": claim_ref}});
            reservation = reservation.write(object.clone(), &patch);
        }
        let stays_ours = self
            .wait_for(object)
            .as_long_as("spec.claimRef.name", Some(&claim_meta.name));
        reservation.wait(stays_ours).wait(self.until_bound(claim))
    }

    fn provision(&self, node: &str, claim: &Storage, mut reservation: Reservation) -> Reservation {
        if claim.metadata.annotations.get(SELECTED_NODE).is_none() {
            reservation = reservation.write(
                reference(claim),
                &json!({"metadata": {"annotations": {SELECTED_NODE: node}}}),
            );
        }
        // No volume is made for a class that is gone.
        let class = ObjectRef::new(StorageClass::KIND, "", claim.class().unwrap_or_default());
        reservation = reservation.wait(self.wait_for(class));
        // A provisioner that fails removes the annotation, to ask for another node.
        reservation.wait(
            self.until_bound(claim)
                .as_long_as(&annotation(SELECTED_NODE), Some(node)),
        )
    }

    fn until_bound(&self, claim: &Storage) -> Wait {
        self.wait_for(reference(claim))
            .until("spec.volumeName", None)
            .until(&annotation(BIND_COMPLETED), None)
    }

    fn wait_for(&self, object: ObjectRef) -> Wait {
        Wait::new(
            object,
            Duration::from_secs(self.bind_timeout_seconds.into()),
        )
    }
}

fn reference(claim: &Storage) -> ObjectRef {
    ObjectRef::new(CLAIM, &claim.metadata.namespace, &claim.metadata.name)
}

fn annotation(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}
