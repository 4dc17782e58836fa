//! Which driver attaches a volume, and what makes it the same as another.

use berth_sdk::k8s::{Claim, ClaimRef, StorageClass};
use berth_sdk::{Result, objects};
use serde::Deserialize;

/// The in-tree provisioners and the CSI drivers that replaced them, in the order of `Source`'s fields.
const MIGRATED: [(&str, &str); 5] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

#[derive(PartialEq)]
pub struct Volume {
    pub driver: String,
    pub handle: String,
}

/// A PersistentVolume's spec, or a volume of a pod.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    aws_elastic_block_store: Option<Disk>,
    gce_persistent_disk: Option<Disk>,
    azure_disk: Option<Disk>,
    cinder: Option<Disk>,
    portworx_volume: Option<Disk>,
    csi: Option<Disk>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Disk {
    driver: String,
    #[serde(
        rename = "volumeHandle",
        alias = "volumeID",
        alias = "pdName",
        alias = "diskURI"
    )]
    handle: String,
}

impl Source {
    fn into_volume(self) -> Option<Volume> {
        let in_tree = [
            self.aws_elastic_block_store,
            self.gce_persistent_disk,
            self.azure_disk,
            self.cinder,
            self.portworx_volume,
        ];
        let migrated = in_tree
            .into_iter()
            .zip(MIGRATED)
            .find_map(|(disk, (_, driver))| {
                Some(Disk {
                    driver: driver.into(),
                    ..disk?
                })
            });
        self.csi
            .or(migrated)
            .map(|Disk { driver, handle }| Volume { driver, handle })
    }
}

impl Volume {
    /// None if the PersistentVolume does not exist, or no CSI driver attaches it.
    pub fn named(name: &str) -> Result<Option<Self>> {
        Ok(source_of(name)?.and_then(Source::into_volume))
    }

    /// A claim with no volume yet counts under its class's provisioner.
    fn claimed(reference: &ClaimRef) -> Result<Option<Self>> {
        let Some(claim) = reference.get::<Claim>()? else {
            return Ok(None);
        };
        if let Some(source) = claim.volume_name().map(source_of).transpose()?.flatten() {
            return Ok(source.into_volume());
        }
        let Some(class) = claim
            .class_name()
            .map(StorageClass::get)
            .transpose()?
            .flatten()
        else {
            return Ok(None);
        };
        let migrated = MIGRATED
            .iter()
            .find(|(in_tree, _)| *in_tree == class.provisioner);
        let driver = migrated.map_or(class.provisioner, |(_, driver)| (*driver).into());
        Ok(Some(Self {
            driver,
            handle: format!("claim {}/{}", reference.namespace, reference.name),
        }))
    }
}

fn source_of(volume: &str) -> Result<Option<Source>> {
    Ok(objects::select("v1/PersistentVolume", &[("metadata.name", volume)], "spec")?.pop())
}

pub fn collect(claims: &[ClaimRef], disks: Vec<Source>, volumes: &mut Vec<Volume>) -> Result<()> {
    for claim in claims {
        add(Volume::claimed(claim)?, volumes);
    }
    disks
        .into_iter()
        .for_each(|disk| add(disk.into_volume(), volumes));
    Ok(())
}

pub fn add(volume: Option<Volume>, volumes: &mut Vec<Volume>) {
    let new = volume.filter(|volume| !volumes.contains(volume));
    volumes.extend(new);
}
