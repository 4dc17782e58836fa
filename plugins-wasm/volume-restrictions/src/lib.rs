//! Keeps pods from sharing a disk or a claim that allows only one user.

use berth_sdk::k8s::ClaimRef;
use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdict, Verdicts};
use serde::Deserialize;

const CLAIM_IN_USE: &str = "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VolumeRestrictions {}

struct Wanted {
    disks: Vec<Disk>,
    claim_in_use: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Disk {
    gce_persistent_disk: Option<Source>,
    aws_elastic_block_store: Option<Source>,
    iscsi: Option<Source>,
    rbd: Option<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    #[serde(rename = "pdName", alias = "volumeID", alias = "iqn", alias = "image")]
    id: String,
    read_only: bool,
    pool: String,
    monitors: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    spec: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    access_modes: Vec<String>,
}

berth_sdk::export!(VolumeRestrictions: BatchFilter);

impl Plugin for VolumeRestrictions {
    const READS: &[&str] = &[
        "pod:claims",
        "pod:disks",
        "cluster:pods@freed",
        "objects:v1/PersistentVolumeClaim",
    ];
}

impl BatchFilter for VolumeRestrictions {
    type State = Wanted;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Wanted>> {
        let mut wanted = Wanted {
            disks: pod.get("disks")?,
            claim_in_use: false,
        };
        for reference in ClaimRef::all_of(pod)?.iter().filter(|it| !it.ephemeral) {
            let Some(Claim { spec }) = reference.get()? else {
                return Ok(PreFilter::Reject(reference.missing()));
            };
            wanted.claim_in_use |= spec
                .access_modes
                .iter()
                .any(|mode| mode == "ReadWriteOncePod")
                && is_in_use(reference)?;
        }
        Ok(if wanted.disks.is_empty() && !wanted.claim_in_use {
            PreFilter::Skip
        } else {
            PreFilter::Proceed(wanted)
        })
    }

    fn filter_batch(&self, wanted: &Wanted, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = nodes.field("pods:disks").judge(|rows| {
            let rows: Vec<(Vec<Disk>,)> = serde_json::from_str(rows.unwrap_or("[]"))?;
            let mut used = rows.iter().flat_map(|(disks,)| disks);
            let is_free = !used.any(|used| wanted.disks.iter().any(|disk| disk.clashes_with(used)));
            Ok(Verdict::require(is_free, "node(s) had no available disk"))
        })?;
        verdicts.reject(
            std::iter::repeat(wanted.claim_in_use),
            Rejection::new(CLAIM_IN_USE),
        );
        Ok(verdicts)
    }
}

fn is_in_use(claim: &ClaimRef) -> Result<bool> {
    let by_node = Nodes::all().field("pods:claims").map(|rows| {
        // Searching the text first spares decoding nearly every node's claims.
        let rows = rows
            .filter(|rows| rows.contains(&claim.name))
            .unwrap_or("[]");
        Ok(serde_json::from_str::<Vec<(Vec<ClaimRef>,)>>(rows)?
            .iter()
            .any(|(claims,)| claims.contains(claim)))
    })?;
    Ok(by_node.contains(&true))
}

impl Disk {
    fn clashes_with(&self, other: &Self) -> bool {
        let both = |source: fn(&Self) -> &Option<Source>| {
            source(self)
                .as_ref()
                .zip(source(other).as_ref())
                .filter(|(a, b)| a.id == b.id)
        };
        let one_writes = |(a, b): &(&Source, &Source)| !a.read_only || !b.read_only;
        let same_ceph = |(a, b): (&Source, &Source)| {
            a.pool == b.pool && a.monitors.iter().any(|it| b.monitors.contains(it))
        };
        both(|it| &it.aws_elastic_block_store).is_some()
            || both(|it| &it.gce_persistent_disk)
                .filter(one_writes)
                .is_some()
            || both(|it| &it.iscsi).filter(one_writes).is_some()
            || both(|it| &it.rbd).filter(one_writes).is_some_and(same_ceph)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::*;

    #[test]
    fn a_disk_is_shared_only_by_readers_and_never_on_ebs() {
        for (source, key, read_only, passes) in [
            ("iscsi", "iqn", false, false),
            ("iscsi", "iqn", true, true),
            ("gcePersistentDisk", "pdName", false, false),
            ("awsElasticBlockStore", "volumeID", true, false),
        ] {
            let pod = |id: &str| json!({"spec": {"volumes": [{source: {key: id, "readOnly": read_only}}]}});
            let mut cluster = Cluster::new().node("a", json!({})).pod_on("a", pod("one"));
            assert_eq!(
                cluster.filter(&VolumeRestrictions {}, pod("one")) == ["pass"],
                passes,
                "{source}"
            );
            assert_eq!(
                cluster.filter(&VolumeRestrictions {}, pod("two")),
                ["pass"],
                "{source}"
            );
        }
    }

    #[test]
    fn a_read_write_once_pod_claim_in_use_blocks_every_node() {
        let claim = json!({"metadata": {"namespace": "default", "name": "data"}, "spec": {"accessModes": ["ReadWriteOncePod"]}});
        let pod =
            || json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}});
        let mut cluster = Cluster::new()
            .node("a", json!({}))
            .node("b", json!({}))
            .object("v1/PersistentVolumeClaim", claim);
        assert_eq!(
            cluster.filter(&VolumeRestrictions {}, pod()),
            ["pass", "pass"]
        );
        assert_eq!(
            cluster
                .pod_on("a", pod())
                .filter(&VolumeRestrictions {}, pod()),
            [CLAIM_IN_USE; 2]
        );
    }
}
