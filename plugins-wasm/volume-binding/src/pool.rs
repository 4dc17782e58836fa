//! Which available volume each claim of one class would take on each node.
//!
//! The host indexes the volumes by node. Rows are read without names where that changes nothing,
//! so that nodes with the same disks have the same value, which is judged once.

use berth_sdk::k8s::{Labels, Quantity};
use berth_sdk::{Nodes, Result};
use serde::Deserialize;

use crate::model::Storage;

const INDEX: &str = "v1/PersistentVolume@spec.nodeAffinity.required|*";
const AVAILABLE: &str = "status.phase=Available&spec.claimRef=&metadata.deletionTimestamp=";
const CLASS: &str =
    "metadata.annotations[volume.beta.kubernetes.io/storage-class]|spec.storageClassName";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It only matters whether there is a volume.
    Filter,
    /// Its size matters.
    Score,
    /// It matters which.
    Reserve,
}

/// A row of the column. Its fields are in the order of `fields`.
#[derive(Deserialize)]
struct Volume {
    size: Quantity,
    access_modes: Option<Vec<String>>,
    mode: Option<String>,
    attributes_class: Option<String>,
    #[serde(default)]
    labels: Option<Labels>,
    #[serde(default)]
    name: String,
}

/// The volume that a claim takes.
#[derive(Clone)]
pub struct Chosen {
    /// Empty if names were not read.
    pub name: String,
    pub bytes: f64,
}

/// What some claims of one class get from its available volumes.
pub struct Choices {
    /// For each distinct pool and each claim, its volume.
    outcomes: Vec<Vec<Option<Chosen>>>,
    /// Each node's position in `outcomes`.
    by_node: Vec<usize>,
}

impl Choices {
    /// The claims choose in turn.
    pub fn new(class: &str, claims: &[&Storage], nodes: &Nodes, purpose: Purpose) -> Result<Self> {
        let index = [INDEX, "?", CLASS, "=", class, "&", AVAILABLE].concat();
        let any_will_do = purpose == Purpose::Filter && claims.len() == 1;
        let mut outcomes = Vec::new();
        let by_node = nodes.objects(&index, fields(claims, purpose)).map(|rows| {
            let rows = rows.unwrap_or("[]");
            outcomes.push(if any_will_do {
                vec![find_any(claims[0], rows)?]
            } else {
                choose(claims, rows)?
            });
            Ok(outcomes.len() - 1)
        })?;
        Ok(Self { outcomes, by_node })
    }

    /// For each node, the volume of the claim at this position.
    pub fn of(&self, claim: usize) -> impl Iterator<Item = Option<&Chosen>> {
        self.by_node
            .iter()
            .map(move |outcome| self.outcomes[*outcome][claim].as_ref())
    }
}

fn fields(claims: &[&Storage], purpose: Purpose) -> &'static [&'static str] {
    const ALL: [&str; 6] = [
        "spec.capacity.storage",
        "spec.accessModes",
        "spec.volumeMode",
        "spec.volumeAttributesClassName",
        "metadata.labels",
        "metadata.name",
    ];
    let has_selector = claims.iter().any(|claim| claim.spec.selector.is_some());
    // Names break ties in size, and an earlier claim might take the only volume that suits a later one.
    let differ = has_selector
        || claims
            .iter()
            .any(|it| it.spec.access_modes != claims[0].spec.access_modes);
    if purpose == Purpose::Reserve || (claims.len() > 1 && differ) {
        &ALL
    } else if has_selector {
        &ALL[..5]
    } else {
        &ALL[..4]
    }
}

/// Each claim takes the smallest volume that suits it, and of those the first by name.
fn choose(claims: &[&Storage], rows: &str) -> Result<Vec<Option<Chosen>>> {
    let mut free: Vec<Volume> = serde_json::from_str(rows)?;
    let mut chosen = Vec::new();
    for claim in claims {
        let suitable = free
            .iter()
            .enumerate()
            .filter(|(_, volume)| volume.suits(claim));
        let best = suitable.min_by_key(|(_, volume)| (volume.size.0 as u64, &volume.name));
        let position = best.map(|(position, _)| position);
        chosen.push(position.map(|position| free.swap_remove(position).into_chosen()));
    }
    Ok(chosen)
}

/// Decodes rows only until one suits, which is usually the first.
fn find_any(claim: &Storage, mut rows: &str) -> Result<Option<Chosen>> {
    while let Some(rest) = rows.strip_prefix(['[', ',']).filter(|rest| *rest != "]") {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Volume>();
        if let Some(volume) = stream.next().transpose()?.filter(|it| it.suits(claim)) {
            return Ok(Some(volume.into_chosen()));
        }
        rows = &rest[stream.byte_offset()..];
    }
    Ok(None)
}

impl Volume {
    fn into_chosen(self) -> Chosen {
        Chosen {
            name: self.name,
            bytes: self.size.0,
        }
    }

    fn suits(&self, claim: &Storage) -> bool {
        let modes = self.access_modes.as_deref().unwrap_or_default();
        let no_labels = Labels::default();
        let labels = self.labels.as_ref().unwrap_or(&no_labels);
        claim.fits_in(
            self.size.0,
            self.mode.as_deref(),
            self.attributes_class.as_deref(),
        ) && claim
            .spec
            .access_modes
            .iter()
            .all(|mode| modes.contains(mode))
            && claim
                .spec
                .selector
                .as_ref()
                .is_none_or(|it| it.matches(labels))
    }
}
