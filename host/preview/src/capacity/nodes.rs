//! Packs the pending pods onto copies of one node, the largest first, and adds a copy only when a pod needs it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use berth_cluster::{Node, Pod};
use indexmap::IndexMap;
use serde::Serialize;

use super::limit::without_preemption;
use super::new_nodes::NewNodes;
use crate::outcome::Outcome;
use crate::simulation::Simulation;

/// It serialises as the output of `berth capacity --add`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    pub nodes_needed: usize,
    /// The pods that no number of copies would help.
    pub never_fit: Vec<String>,
    /// Why the first pod that got a copy needed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limited_by: Option<String>,
    /// It says why the pods that never fit do not.
    #[serde(skip)]
    pub outcome: Outcome,
}

/// A pod, or the pending members of one gang.
type Unit = Vec<Arc<Pod>>;

struct Packer<'a> {
    simulation: &'a mut Simulation,
    nodes: NewNodes,
    /// The pods for the next round.
    left: Vec<Arc<Pod>>,
    /// The shapes of the pods that have not fitted an empty copy in this round.
    hopeless: HashSet<String>,
    limited_by: Option<String>,
}

/// The simulation must be at rest.
pub fn count_nodes(simulation: &mut Simulation, model: &str) -> anyhow::Result<Growth> {
    let mut packer = Packer {
        nodes: NewNodes::like(model, simulation)?,
        simulation,
        left: Vec::new(),
        hopeless: HashSet::new(),
        limited_by: None,
    };
    // A pod may fit only beside a later one, and controllers make more pods as theirs are placed.
    packer.set_aside_waiting();
    let mut has_placed = true;
    while std::mem::take(&mut has_placed) {
        packer.hopeless.clear();
        for unit in units(std::mem::take(&mut packer.left), packer.nodes.model()) {
            has_placed |= packer.place(unit)?;
        }
    }

    // With one copy to spare, their messages say what keeps them off it.
    let nodes_needed = packer.nodes.count();
    packer.nodes.resize(nodes_needed + 1, packer.simulation)?;
    submit(&packer.left, packer.simulation);
    packer.simulation.run()?;
    let mut outcome = packer.simulation.take_outcome();
    outcome
        .placements
        .retain(|placement| placement.node.is_none());
    Ok(Growth {
        nodes_needed,
        never_fit: outcome.placements.iter().map(|it| it.pod.clone()).collect(),
        limited_by: packer.limited_by,
        outcome,
    })
}

fn submit(pods: &[Arc<Pod>], simulation: &mut Simulation) {
    for pod in pods {
        simulation.submit(Pod::clone(pod));
    }
}

impl Packer<'_> {
    /// Takes them out of the queue, so that a new node does not have every one of them looked at.
    fn set_aside_waiting(&mut self) {
        for pod in self.simulation.waiting() {
            self.simulation.withdraw(&pod.uid);
            self.left.push(pod);
        }
    }

    /// Returns whether any of its pods got a node. The others are left for the next round.
    fn place(&mut self, mut unit: Unit) -> anyhow::Result<bool> {
        let size = unit.len();
        let mut message = self.attempt(&mut unit)?;
        while !unit.is_empty() {
            let before = self.nodes.count();
            let waiting = unit.len();
            if !self.grow_for(&unit)? {
                break;
            }
            let cause = std::mem::replace(&mut message, self.attempt(&mut unit)?);
            // Reserve may refuse a node that the Filters pass.
            if unit.len() == waiting {
                self.nodes.resize(before, self.simulation)?;
                break;
            }
            self.limited_by
                .get_or_insert_with(|| without_preemption(&cause).into());
        }
        let has_placed = unit.len() < size;
        self.left.extend(unit);
        Ok(has_placed)
    }

    /// Leaves in the unit the pods that get no node, and returns the message of the first.
    fn attempt(&mut self, unit: &mut Unit) -> anyhow::Result<String> {
        submit(unit, self.simulation);
        self.simulation.run()?;
        unit.retain(|pod| self.simulation.simulator.scheduler().is_pending(&pod.uid));
        let first = unit
            .first()
            .and_then(|pod| self.simulation.placement(&pod.uid));
        let message = first.and_then(|it| it.message.clone()).unwrap_or_default();
        unit.iter()
            .for_each(|pod| self.simulation.withdraw(&pod.uid));
        self.set_aside_waiting();
        Ok(message)
    }

    /// Adds the fewest copies with which the unit's first pod, or its gang, fits. Returns false if none do.
    fn grow_for(&mut self, unit: &Unit) -> anyhow::Result<bool> {
        let most = unit.len();
        let shape = shape_of(&unit[0]);
        if self.hopeless.contains(&shape) {
            return Ok(false);
        }
        let before = self.nodes.count();
        let mut fits_with = |added: usize| {
            self.nodes.resize(before + added, self.simulation)?;
            submit(unit, self.simulation);
            let fits = self.simulation.simulator.explain(&unit[0]).node.is_some();
            unit.iter()
                .for_each(|pod| self.simulation.withdraw(&pod.uid));
            anyhow::Ok(fits)
        };
        if !fits_with(most)? {
            self.nodes.resize(before, self.simulation)?;
            self.hopeless.insert(shape);
            return Ok(false);
        }
        let mut too_few = 0;
        let mut enough = most;
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if fits_with(middle)? {
                enough = middle;
            } else {
                too_few = middle;
            }
        }
        self.nodes.resize(before + enough, self.simulation)?;
        Ok(true)
    }
}

/// All that tells one pending pod from another, but for its name.
fn shape_of(pod: &Pod) -> String {
    let paths = [
        "metadata.namespace",
        "metadata.labels",
        "metadata.annotations",
        "spec",
        "claims",
    ];
    paths
        .map(|path| pod.field(path).unwrap_or_default())
        .join("\n")
}

/// By priority, and then by the largest share of a copy that a pod takes of any resource.
fn units(pods: Vec<Arc<Pod>>, model: &Node) -> Vec<Unit> {
    let mut units = IndexMap::<_, Unit>::new();
    for pod in pods {
        let gang = pod.group.clone().ok_or_else(|| pod.uid.clone());
        units.entry(gang).or_default().push(pod);
    }
    let millionths = |(resource, amount): (&str, i64)| {
        i128::from(amount) * 1_000_000 / i128::from(model.allocatable.get(resource).max(1))
    };
    let mut units: Vec<Unit> = units.into_values().collect();
    units.sort_by_cached_key(|unit| {
        Reverse((
            unit[0].priority,
            unit[0].requests.iter().map(millionths).max(),
        ))
    });
    units
}
