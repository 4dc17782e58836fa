//! Where a new volume can be made.

use berth_sdk::k8s::{Quantity, StorageClass};
use berth_sdk::{Nodes, Result, objects};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::Storage;

/// For each node.
pub struct Provisioning {
    pub allowed: Vec<bool>,
    pub has_capacity: Vec<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Class {
    provisioner: String,
    allowed_topologies: Vec<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    values: Vec<String>,
}

const CAPACITIES: &str = "storage.k8s.io/v1/CSIStorageCapacity@nodeTopology?storageClassName=";
/// The first is there only because every object has it, as a row requires.
const CAPACITY_FIELDS: [&str; 3] = ["storageClassName", "maximumVolumeSize", "capacity"];

type Capacity = (IgnoredAny, Option<Quantity>, Option<Quantity>);

impl Provisioning {
    pub fn of(claim: &Storage, nodes: &Nodes) -> Result<Self> {
        let name = claim.class().unwrap_or_default();
        let class: Class = objects::get(StorageClass::KIND, "", name)?.unwrap_or_default();
        let everywhere = |flag| vec![flag; nodes.len()];
        let allowed = if matches!(&*class.provisioner, "" | "kubernetes.io/no-provisioner") {
            everywhere(false)
        } else if class.allowed_topologies.is_empty() {
            everywhere(true)
        } else {
            any_of(
                nodes,
                class
                    .allowed_topologies
                    .iter()
                    .map(|topology| topology.select(nodes)),
            )
        };

        let has_capacity = match free_storage(claim, &class, nodes)? {
            Some(free) => free.iter().map(Option::is_some).collect(),
            None => everywhere(true),
        };
        Ok(Self {
            allowed,
            has_capacity,
        })
    }
}

/// For each node, how many bytes are free in the storage that the claim's volume would be made in.
pub fn capacities(claim: &Storage, nodes: &Nodes) -> Result<Vec<Option<f64>>> {
    let class = objects::get(StorageClass::KIND, "", claim.class().unwrap_or_default())?;
    let free = free_storage(claim, &class.unwrap_or_default(), nodes)?;
    Ok(free.unwrap_or_else(|| vec![None; nodes.len()]))
}

/// None if the driver does not say. Of several that are large enough on a node, the largest counts.
fn free_storage(claim: &Storage, class: &Class, nodes: &Nodes) -> Result<Option<Vec<Option<f64>>>> {
    let driver = [("metadata.name", &*class.provisioner)];
    let is_metered = objects::select::<bool>(
        "storage.k8s.io/v1/CSIDriver",
        &driver,
        "spec.storageCapacity",
    )? == [true];
    if !is_metered || claim.bytes() == 0.0 {
        return Ok(None);
    }
    let if_enough = |(_, largest_volume, free): Capacity| {
        let is_enough = largest_volume.or(free)?.0 >= claim.bytes();
        is_enough.then(|| free.unwrap_or_default().0)
    };
    let index = [CAPACITIES, claim.class().unwrap_or_default()].concat();
    let free = nodes.objects(&index, &CAPACITY_FIELDS).map(|rows| {
        let capacities: Vec<Capacity> = serde_json::from_str(rows.unwrap_or("[]"))?;
        Ok(capacities
            .into_iter()
            .filter_map(if_enough)
            .reduce(f64::max))
    });
    free.map(Some)
}

impl Topology {
    fn select(&self, nodes: &Nodes) -> Vec<bool> {
        let mut selected = vec![!self.match_label_expressions.is_empty(); nodes.len()];
        for Expression { key, values } in &self.match_label_expressions {
            selected
                .iter_mut()
                .zip(nodes.label(key).is_any_of(values))
                .for_each(|(selected, also)| *selected &= also);
        }
        selected
    }
}

fn any_of(nodes: &Nodes, selections: impl Iterator<Item = Vec<bool>>) -> Vec<bool> {
    let mut any = vec![false; nodes.len()];
    selections.for_each(|selected| {
        any.iter_mut()
            .zip(selected)
            .for_each(|(any, selected)| *any |= selected)
    });
    any
}
