//! Makes the pod that follows one which is taken off its node. It keeps the old one's name and UID.

use berth_cluster::Pod;
use serde_json::json;

use super::Controllers;
use super::replicas::Revision;
use super::store::Effect;
use crate::error::Error;
use crate::inventory::Item;

impl Controllers {
    /// Whether some controller would make another if this pod were evicted.
    pub fn would_replace(&self, pod: &Pod) -> bool {
        let workload = self
            .owners
            .get(&pod.uid)
            .map(|position| &self.workloads[*position]);
        pod.owner().is_some() && workload.is_none_or(|workload| !workload.is_on_last_try)
    }

    /// The same pod, pending again, with new ephemeral claims.
    pub fn unbind(&mut self, pod: &Pod) -> Result<Pod, Error> {
        let item = origin_of(pod);
        let pod = pod.unbound().map_err(|error| item.error(error))?;
        self.set_placed(&pod.uid, false);
        self.store
            .renew_ephemeral_claims(&pod, &item, &mut Vec::new())?;
        Ok(pod)
    }

    /// As `unbind`, for a pod that is evicted and made anew. None if admission refuses the new one.
    pub fn recreate(&mut self, pod: &Pod) -> Result<Option<Pod>, Error> {
        let mut item = origin_of(pod);
        item.json = self.unbind(pod)?.json().into();
        let mut pinned_to = None;
        if let Some(workload) = self
            .owners
            .get(&pod.uid)
            .map(|position| &mut self.workloads[*position])
        {
            let template = workload.template.as_ref();
            pinned_to =
                template.and_then(|it| it.pod["spec"]["nodeName"].as_str().map(String::from));
            // Otherwise the old pod is the better model, since it has what webhooks add.
            if let Some(slot) = workload
                .replicas
                .slot_of(&pod.uid)
                .filter(|_| workload.is_held_back)
            {
                item.json = workload.draft(slot, Revision::Current, |_| false)?.pod.json;
            }
        }
        let identity = json!({"name": pod.name, "uid": pod.uid, "resourceVersion": null});
        let item = item.patched(&json!({"metadata": identity, "spec": {"nodeName": null}}))?;
        let admitted = self.store.admission.admit(&item)?;
        self.store.delete(&pod.namespace, &pod.uid);
        if let Some(node) = pinned_to {
            self.store.refuse(
                admitted.pod,
                format!("its template names the node {node}"),
                None,
            );
            return Ok(None);
        }
        let mut effects = Vec::new();
        self.store.create(admitted, &item, &mut effects)?;
        Ok(effects.iter().find_map(Effect::created).cloned())
    }
}

fn origin_of(pod: &Pod) -> Item {
    Item {
        kind: "v1/Pod".into(),
        namespace: pod.namespace.to_string(),
        name: pod.name.to_string(),
        file: "the input".into(),
        ..Item::default()
    }
}
