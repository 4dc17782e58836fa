//! Keeps each node within the number of volumes that its CSI drivers can attach.

mod counts;
mod volume;

use berth_sdk::k8s::ClaimRef;
use berth_sdk::{
    BatchFilter, Node, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdict, Verdicts, host,
    objects,
};
use serde::Deserialize;

use self::counts::{Bounds, Counts};
use self::volume::{Source, Volume};

const TOO_MANY: &str = "node(s) exceed max volume count";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeVolumeLimits {}

berth_sdk::export!(NodeVolumeLimits: BatchFilter);

impl Plugin for NodeVolumeLimits {
    const READS: &[&str] = &[
        "pod:claims",
        "pod:disks",
        "node:metadata.name",
        "node:pods@freed",
        "objects:v1/PersistentVolumeClaim",
        "objects:v1/PersistentVolume",
        "objects:storage.k8s.io/v1/StorageClass",
        "objects:storage.k8s.io/v1/CSIDriver",
        "objects:storage.k8s.io/v1/CSINode",
        "objects:storage.k8s.io/v1/VolumeAttachment",
    ];
}

impl BatchFilter for NodeVolumeLimits {
    type State = Vec<Volume>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Vec<Volume>>> {
        let mut wanted = Vec::new();
        volume::collect(&ClaimRef::all_of(pod)?, pod.get("disks")?, &mut wanted)?;
        Ok(if wanted.is_empty() {
            PreFilter::Skip
        } else {
            PreFilter::Proceed(wanted)
        })
    }

    fn filter_batch(&self, wanted: &Vec<Volume>, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let counts = Counts::of_limited_drivers(wanted, nodes);
        let required = required_drivers(wanted)?;
        let installed: Vec<_> = required
            .iter()
            .map(|driver| {
                (
                    driver,
                    nodes.integer_column(&format!("hasDriver[{driver}]")),
                )
            })
            .collect();
        let verdict = |(position, node): (usize, _)| {
            if let Some((driver, _)) = installed.iter().find(|(_, has_it)| has_it[position] == 0) {
                return Ok(Verdict::reject(format!(
                    "{driver} CSI driver is not installed on the node"
                )));
            }
            let bounds = counts.iter().map(|it| it.bounds(position)).max();
            Ok(match bounds.unwrap_or(Bounds::Fits) {
                Bounds::Fits => Verdict::Pass,
                Bounds::Exceeds => Verdict::Reject(Rejection::new(TOO_MANY)),
                Bounds::Unclear => {
                    let limits = counts
                        .iter()
                        .filter_map(|it| Some((it.driver, it.limit(position)?)));
                    judge(node, wanted, &limits.collect::<Vec<_>>())?
                }
            })
        };
        nodes.iter().enumerate().map(verdict).collect()
    }
}

/// The drivers of these volumes that keep pods off the nodes on which they are not installed.
fn required_drivers(wanted: &[Volume]) -> Result<Vec<&str>> {
    let mut required = Vec::new();
    if !host::feature("VolumeLimitScaling") {
        return Ok(required);
    }
    for Volume { driver, .. } in wanted {
        let flag = "spec.preventPodSchedulingIfMissing";
        let flags: Vec<bool> = objects::select(
            "storage.k8s.io/v1/CSIDriver",
            &[("metadata.name", driver)],
            flag,
        )?;
        if flags == [true] {
            required.push(&**driver);
        }
    }
    Ok(required)
}

/// Goes through a node's volumes one by one, which the host's counts make unnecessary for most.
fn judge(node: Node, wanted: &[Volume], limits: &[(&str, usize)]) -> Result<Verdict> {
    let claims: Vec<ClaimRef> = of_pods(node, "pods:claims")?;
    let disks: Vec<Source> = of_pods(node, "pods:disks")?;
    // A volume can stay attached for a while after its pod has gone.
    let attachments: Vec<String> = objects::select(
        "storage.k8s.io/v1/VolumeAttachment",
        &[("spec.nodeName", node.name())],
        "spec.source.persistentVolumeName",
    )?;
    let mut attached = Vec::new();
    volume::collect(&claims, disks, &mut attached)?;
    let new: Vec<_> = wanted
        .iter()
        .filter(|volume| !attached.contains(volume))
        .collect();
    let fits_beside = |attached: &[Volume]| {
        limits.iter().all(|(driver, limit)| {
            let new = new.iter().filter(|volume| volume.driver == *driver).count();
            let old = attached
                .iter()
                .filter(|volume| volume.driver == *driver)
                .count();
            new == 0 || new + old <= *limit
        })
    };
    let too_many = Rejection::new(TOO_MANY);
    if !fits_beside(&attached) {
        return Ok(Verdict::Reject(too_many));
    }
    for name in attachments {
        volume::add(Volume::named(&name)?, &mut attached);
    }
    // What no pod uses will be detached, so evicting a pod does free its slots.
    Ok((!fits_beside(&attached))
        .then(|| too_many.transient())
        .into())
}

fn of_pods<T: serde::de::DeserializeOwned>(node: Node, column: &str) -> Result<Vec<T>> {
    let rows: Vec<(Vec<T>,)> = serde_json::from_str(node.field(column).unwrap_or("[]"))?;
    Ok(rows.into_iter().flat_map(|(items,)| items).collect())
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::NodeVolumeLimits;

    #[test]
    fn each_volume_counts_once_whether_mounted_or_only_attached() {
        let limit = json!({"metadata": {"name": "a"}, "spec": {"drivers": [{"name": "disk", "allocatable": {"count": 2}}]}});
        let mut cluster = Cluster::new()
            .node("a", json!({}))
            .object("storage.k8s.io/v1/CSINode", limit);
        for name in ["one", "two", "three"] {
            let claim = json!({"metadata": {"namespace": "default", "name": name}, "spec": {"volumeName": name}});
            let volume = json!({"metadata": {"name": name}, "spec": {"csi": {"driver": "disk", "volumeHandle": name}}});
            cluster = cluster
                .object("v1/PersistentVolumeClaim", claim)
                .object("v1/PersistentVolume", volume);
        }
        let pod = |claim: &str| json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]}});
        let mut cluster = cluster.pod_on("a", pod("one")).pod_on("a", pod("one"));
        assert_eq!(cluster.filter(&NodeVolumeLimits {}, pod("three")), ["pass"]);

        let attachment = json!({"metadata": {"name": "x"}, "spec": {"nodeName": "a", "source": {"persistentVolumeName": "two"}}});
        let mut cluster = cluster.object("storage.k8s.io/v1/VolumeAttachment", attachment);
        assert_eq!(
            cluster.filter(&NodeVolumeLimits {}, pod("three")),
            ["node(s) exceed max volume count"]
        );
        assert_eq!(cluster.filter(&NodeVolumeLimits {}, pod("one")), ["pass"]);
    }
}
