//! Keeps the sum of pods' limits within each node, and scores nodes by how full they are.

use std::collections::BTreeMap;

use berth_sdk::{
    BatchFilter, BatchScore, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts,
};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ResourcesFit {
    scoring_mode: Option<Mode>,
}

#[derive(Deserialize)]
enum Mode {
    #[serde(alias = "")]
    LeastAllocated,
    MostAllocated,
}

type Demand = BTreeMap<String, i64>;

berth_sdk::export!(ResourcesFit: BatchFilter, BatchScore);

impl Plugin for ResourcesFit {
    const READS: &[&str] = &[
        "pod:limits",
        "node:allocatable",
        "node:requested@freed",
        "no-cycle-state",
    ];
}

impl BatchFilter for ResourcesFit {
    type State = Demand;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Demand>> {
        Ok(PreFilter::Proceed(pod.get("limits")?))
    }

    fn filter_batch(&self, demand: &Demand, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(nodes.len());
        let slots = nodes
            .allocatable("pods")
            .iter()
            .zip(nodes.requested("pods"));
        let is_full = slots.map(|(total, used)| (*total > 0) & (used >= total));
        verdicts.reject_also(is_full, || Rejection::new("Too many pods"));
        for (resource, amount) in demand {
            let room = nodes
                .allocatable(resource)
                .iter()
                .zip(nodes.limits(resource));
            let is_short = room.map(|(total, used)| *amount > total - used);
            verdicts.reject_also(is_short, || {
                Rejection::new(format!("Insufficient {resource}"))
            });
        }
        Ok(verdicts)
    }
}

impl BatchScore for ResourcesFit {
    type State = Demand;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Demand>> {
        let mut demand: Demand = pod.get("limits")?;
        demand.extend(["cpu", "memory"].map(|always| (always.into(), 0)));
        Ok(Some(demand))
    }

    /// The node is judged before the pod is added, and a resource that it lacks is left out of the mean.
    fn score_batch(&self, demand: &Demand, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let mut shares = vec![(0.0, 0.0_f64); nodes.len()];
        for resource in demand.keys() {
            let room = nodes
                .allocatable(resource)
                .iter()
                .zip(nodes.limits(resource));
            for ((sum, count), (total, used)) in
                shares.iter_mut().zip(room).filter(|(_, room)| *room.0 > 0)
            {
                *sum += (*used as f64 / *total as f64).min(1.0);
                *count += 1.0;
            }
        }
        let prefers_full = matches!(self.scoring_mode, Some(Mode::MostAllocated));
        let percents = shares
            .into_iter()
            .map(|(sum, count)| (100.0 * (sum / count.max(1.0))).floor());
        Ok(percents
            .map(|used| if prefers_full { used } else { 100.0 - used })
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, configure, json, offering, requesting};

    use super::ResourcesFit;

    fn cluster() -> Cluster {
        let resources = json!({"requests": {"cpu": 1}, "limits": {"cpu": 3, "memory": "1Gi"}});
        Cluster::new()
            .node(
                "used",
                offering(json!({"cpu": 4, "memory": "4Gi", "a.b/gpu": 1})),
            )
            .node("bare", offering(json!({})))
            .pod_on(
                "used",
                json!({"spec": {"containers": [{"resources": resources}]}}),
            )
    }

    #[test]
    fn limits_count_and_so_do_requests_without_one() {
        let limited =
            |cpu| json!({"spec": {"containers": [{"resources": {"limits": {"cpu": cpu}}}]}});
        for (pod, expected) in [
            (limited("1"), "pass"),
            (limited("1001m"), "Insufficient cpu"),
            (requesting(json!({"cpu": 2})), "Insufficient cpu"),
            (requesting(json!({"a.b/tpu": 1})), "Insufficient a.b/tpu"),
        ] {
            assert_eq!(cluster().filter(&ResourcesFit::default(), pod)[0], expected);
        }
    }

    #[test]
    fn both_modes_score_the_mean_use_of_the_resources_that_count() {
        let most: ResourcesFit = configure(json!({"scoringMode": "MostAllocated"})).unwrap();
        assert_eq!(cluster().score(&most, json!({})), [50.0, 0.0]);
        assert_eq!(
            cluster().score(&ResourcesFit::default(), requesting(json!({"a.b/gpu": 1}))),
            [67.0, 100.0]
        );
    }
}
