//! Adds replicas of one workload until one does not fit.

use berth_cluster::Pod;
use berth_manifests::{Effect, WorkloadName};
use serde::Serialize;

use super::limit::without_preemption;
use crate::simulation::Simulation;

/// It serialises as the output of `berth capacity --of`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Room {
    pub fits: usize,
    /// Why the next one does not.
    pub limited_by: String,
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

    // These would be looked at again after each replica, and would fit no better.
    for pod in simulation.waiting() {
        simulation.withdraw(&pod.uid);
    }
    simulation.simulator.stop_ranking();
    let mut fits = 0;
    loop {
        let effects = match simulation.controllers.add_replica(&mut more)? {
            Ok(effects) => effects,
            Err(limited_by) => return Ok(Room { fits, limited_by }),
        };
        let created = effects.iter().find_map(|effect| match effect {
            Effect::Created(pod) => Some(pod.uid.clone()),
            _ => None,
        });
        simulation.carry_out(effects);
        simulation.run()?;
        let placement = created.and_then(|uid| simulation.placement(&uid));
        if placement.is_none_or(|it| it.node.is_none()) {
            let message = placement.and_then(|it| it.message.as_deref());
            let message = message.unwrap_or(berth_pipeline::GATED);
            let limited_by = without_preemption(message).into();
            return Ok(Room { fits, limited_by });
        }
        fits += 1;
    }
}
