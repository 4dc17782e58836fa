//! Adds replicas of one workload until one does not fit.

use std::collections::HashSet;

use anyhow::bail;
use berth_cluster::Pod;
use berth_manifests::{Effect, WorkloadName};
use serde::Serialize;

use super::limit::without_preemption;
use crate::simulation::Simulation;

const MAX_REPLICAS: usize = 2_000_000;

/// It serialises as the output of `berth capacity --of`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Room {
    pub fits: usize,
    /// Why the next one does not.
    pub limited_by: String,
}

impl Room {
    fn new(fits: usize, message: &str) -> Self {
        Self {
            fits,
            limited_by: without_preemption(message).into(),
        }
    }
}

/// The simulation must be at rest.
pub fn count_replicas(
    simulation: &mut Simulation,
    workload: &WorkloadName,
) -> anyhow::Result<Room> {
    let Simulation {
        simulator,
        controllers,
        ..
    } = simulation;
    let known = simulator.scheduler().pods().map(|(pod, _)| &**pod);
    let pods: Vec<&Pod> = known
        .chain(controllers.refused().map(|it| &it.pod))
        .collect();
    let mut more = controllers.more_of(workload, &pods)?;

    // The other pending pods would be looked at again after each replica, and would fit no better.
    for pod in simulation.waiting() {
        let message = simulation
            .placement(&pod.uid)
            .and_then(|it| it.message.as_deref());
        if let Some(message) = message.filter(|_| workload.includes(&pod)) {
            return Ok(Room::new(0, message));
        }
        simulation.withdraw(&pod.uid);
    }
    simulation.simulator.stop_ranking();
    let cluster = simulation.simulator.core().cluster();
    let running_gangs: HashSet<_> = cluster
        .placements()
        .filter_map(|it| it.pod.group.clone())
        .collect();
    let slots = cluster
        .nodes()
        .map(|node| node.allocatable.get("pods"))
        .fold(0, i64::saturating_add);

    for fits in 0..=MAX_REPLICAS.min(slots as usize) {
        let mut effects = match simulation.controllers.add_replica(&mut more)? {
            Ok(effects) => effects,
            Err(refusal) => return Ok(Room::new(fits, &refusal)),
        };
        let mut created = None;
        for effect in &mut effects {
            if let Effect::Created(pod) = effect {
                // One pod alone would wait for the rest of its gang.
                pod.group.take_if(|gang| !running_gangs.contains(gang));
                created = Some(pod.uid.clone());
            }
        }
        simulation.carry_out(effects);
        simulation.run()?;
        let placement = created.and_then(|uid| simulation.placement(&uid));
        if placement.is_none_or(|it| it.node.is_none()) {
            let message = placement.and_then(|it| it.message.as_deref());
            return Ok(Room::new(fits, message.unwrap_or_default()));
        }
    }
    bail!(
        "more than {} fit, so the count has stopped; does the policy lack NodeResourcesFit?",
        MAX_REPLICAS.min(slots as usize)
    )
}
