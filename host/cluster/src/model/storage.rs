//! Picks out the volumes that bear on a pod's placement, for its `claims`, `disks` and `volumeImages` facts.
//!
//! Nearly every pod also has a token volume with a random name. If plugins read `spec.volumes`, no
//! two pods would look alike, and none could share cached results.

use serde::Serialize;
use serde_json::{Map, Value};

use super::container::tagged;
use super::decode::Decoder;
use super::document::{Members, descend, unquoted};
use super::path::Path;

/// Volume sources that attach a disk to the node without a claim.
const DISK_SOURCES: [&str; 9] = [
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cinder",
    "gcePersistentDisk",
    "iscsi",
    "portworxVolume",
    "rbd",
    "vsphereVolume",
];

/// A PersistentVolumeClaim that a pod uses. It is ephemeral if it is made for that pod alone.
#[derive(Serialize)]
pub(crate) struct Claim<'a> {
    namespace: &'a str,
    name: String,
    pub ephemeral: bool,
}

/// A pod's claims, its volumes that have one of [`DISK_SOURCES`], and the images that it mounts.
#[derive(Default)]
pub(crate) struct Storage<'a> {
    pub claims: Vec<Claim<'a>>,
    pub disks: Vec<Map<String, Value>>,
    pub images: Vec<String>,
}

impl<'a> Storage<'a> {
    pub fn decode(decoder: &mut Decoder, namespace: &'a str, pod: &str) -> Self {
        let mut storage = Self::default();
        for Members(volume) in decoder.read::<Vec<Members>>("spec", "volumes") {
            let get = |wanted| {
                volume
                    .iter()
                    .find(|(key, json)| key == wanted && *json != "null")
                    .map(|found| found.1)
            };
            if let Some(source) = get("persistentVolumeClaim") {
                let name = descend(source, Path::new("claimName"))
                    .map(unquoted)
                    .unwrap_or_default();
                storage.claims.push(Claim {
                    namespace,
                    name: name.into_owned(),
                    ephemeral: false,
                });
            } else if get("ephemeral").is_some() {
                let name = format!("{pod}-{}", get("name").map(unquoted).unwrap_or_default());
                storage.claims.push(Claim {
                    namespace,
                    name,
                    ephemeral: true,
                });
            } else if let Some(source) = get("image") {
                let reference = descend(source, Path::new("reference")).map(unquoted);
                storage.images.push(tagged(&reference.unwrap_or_default()));
            } else if DISK_SOURCES.into_iter().any(|source| get(source).is_some()) {
                let decoded = |json| serde_json::from_str(json).unwrap_or_default();
                storage.disks.push(
                    volume
                        .iter()
                        .map(|(key, json)| (key.to_string(), decoded(json)))
                        .collect(),
                );
            }
        }
        storage
    }
}
