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

        let driver = [("metadata.name", &*class.provisioner)];
        let is_metered = objects::select::<bool>(
            "storage.k8s.io/v1/CSIDriver",
            &driver,
            "spec.storageCapacity",
        )? == [true];
        if !is_metered || claim.bytes() == 0.0 {
            return Ok(Self {
                allowed,
                has_capacity: everywhere(true),
            });
        }
        let is_enough = |(_, largest_volume, free): &Capacity| {
            largest_volume
                .or(*free)
                .is_some_and(|limit| limit.0 >= claim.bytes())
        };
        let column = nodes.objects(&[CAPACITIES, name].concat(), &CAPACITY_FIELDS);
        let has_capacity = column.map(|rows| {
            let capacities: Vec<Capacity> = serde_json::from_str(rows.unwrap_or("[]"))?;
            Ok(capacities.iter().any(is_enough))
        })?;
        Ok(Self {
            allowed,
            has_capacity,
        })
    }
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
