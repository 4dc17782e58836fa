//! Keeps a pod in the zones and regions that its bound volumes are labelled with.

use berth_sdk::k8s::{Claim, ClaimRef, Labels, StorageClass};
use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts, objects};

/// Each label, with the one that stands in for it on a node.
const KEYS: [(&str, &str); 4] = [
    (
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.io/zone",
    ),
    (
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    (
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ),
];

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct VolumeZone {}

struct Topology {
    keys: (&'static str, &'static str),
    values: Vec<String>,
}

berth_sdk::export!(VolumeZone: BatchFilter);

impl Plugin for VolumeZone {
    const READS: &[&str] = &[
        "pod:claims",
        "node:metadata.labels",
        "objects:v1/PersistentVolumeClaim",
        "objects:v1/PersistentVolume",
        "objects:storage.k8s.io/v1/StorageClass",
    ];
}

impl BatchFilter for VolumeZone {
    type State = Vec<Topology>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Self::State>> {
        let reject = |reason: String| Ok(PreFilter::Reject(Rejection::unresolvable(reason)));
        let mut topologies = Vec::new();
        for reference in ClaimRef::all_of(pod)?.iter().filter(|it| !it.ephemeral) {
            let Some(claim) = reference.get::<Claim>()? else {
                return Ok(PreFilter::Reject(reference.missing()));
            };
            let Some(volume) = claim.volume_name() else {
                match claim
                    .class_name()
                    .map(StorageClass::get)
                    .transpose()?
                    .flatten()
                {
                    Some(class) if class.waits_for_consumer() => continue,
                    _ => return reject("PersistentVolume had no name".into()),
                }
            };
            let Some(Volume { metadata }) = objects::get("v1/PersistentVolume", "", volume)? else {
                return reject(format!("persistentvolume \"{volume}\" not found"));
            };
            topologies.extend(topologies_of(&metadata.labels));
        }
        Ok(if topologies.is_empty() {
            PreFilter::Skip
        } else {
            PreFilter::Proceed(topologies)
        })
    }

    fn filter_batch(&self, topologies: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        // A cluster with one zone often labels no node.
        let is_zoned = |node: usize| {
            KEYS.iter()
                .any(|(key, _)| nodes.label(key).ids()[node] != 0)
        };
        let mut verdicts = Verdicts::passing(nodes.len());
        for Topology {
            keys: (key, fallback),
            values,
        } in topologies
        {
            let own = nodes.label(key);
            let fallback = nodes.label(fallback).is_any_of(values);
            let inside = own
                .is_any_of(values)
                .into_iter()
                .zip(fallback)
                .zip(own.ids());
            let inside = inside
                .map(|((by_own, by_fallback), id)| if *id == 0 { by_fallback } else { by_own });
            let outside = inside
                .enumerate()
                .map(|(node, inside)| !inside && is_zoned(node));
            verdicts.reject(
                outside,
                Rejection::unresolvable("node(s) had no available volume zone"),
            );
        }
        Ok(verdicts)
    }
}

#[derive(serde::Deserialize)]
struct Volume {
    metadata: berth_sdk::k8s::Metadata,
}

fn topologies_of(labels: &Labels) -> impl Iterator<Item = Topology> {
    KEYS.into_iter().filter_map(|keys| {
        let values: Vec<String> = labels
            .get(keys.0)?
            .split("__")
            .map(|value| value.trim().into())
            .collect();
        values
            .iter()
            .all(|value| !value.is_empty())
            .then_some(Topology { keys, values })
    })
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, labelled};

    use super::*;

    #[test]
    fn a_beta_label_with_two_zones_admits_both_and_unlabelled_nodes() {
        let zone = |name: &str| labelled(json!({"topology.kubernetes.io/zone": name}));
        let mut cluster = Cluster::new()
            .node("a", zone("x"))
            .node("b", zone("z"))
            .node("c", json!({}))
            .object(
                Claim::KIND,
                json!({"metadata": {"namespace": "default", "name": "data"}, "spec": {"volumeName": "v"}}),
            )
            .object("v1/PersistentVolume", json!({"metadata": {"name": "v", "labels": {KEYS[0].0: "x__y"}}}));
        let pod = json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}});
        assert_eq!(
            cluster.filter(&VolumeZone {}, pod),
            ["pass", "node(s) had no available volume zone", "pass"]
        );
    }
}
