use berth_sdk::k8s::Labels;
use berth_sdk::{BatchFilter, Nodes, Pod, PreFilter, Rejection, Result, Verdicts};

use crate::PodTopologySpread;
use crate::constraint::{Domains, When};

const SKEWED: &str = "node(s) didn't match pod topology spread constraints";
const UNLABELLED: &str =
    "node(s) didn't match pod topology spread constraints (missing required label)";

/// What one hard constraint allows.
pub struct Limit {
    key: String,
    /// By the id of the label's value.
    is_full: Vec<bool>,
}

impl BatchFilter for PodTopologySpread {
    type State = Vec<Limit>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Vec<Limit>>> {
        let Some(constraints) = self.constraints(pod, When::DoNotSchedule)? else {
            return Ok(PreFilter::Skip);
        };
        let all = Nodes::all();
        let labels: Labels = pod.get("metadata.labels")?;
        let keyed = constraints.keyed(&all);
        let mut limits = Vec::new();
        for constraint in constraints.list {
            let Domains { pods, exists } = constraint.count_domains(pod, &all, &keyed)?;
            let existing = || {
                pods.iter()
                    .zip(&exists)
                    .filter(|(_, exists)| **exists)
                    .map(|(pods, _)| *pods)
            };
            let has_enough = existing().count() >= constraint.min_domains.unwrap_or(1);
            let fewest = existing().min().filter(|_| has_enough).unwrap_or(0);
            let itself = u32::from(
                constraint
                    .label_selector
                    .is_some_and(|it| it.matches(&labels)),
            );
            let most = fewest.saturating_add(constraint.max_skew);
            limits.push(Limit {
                key: constraint.topology_key,
                is_full: pods.iter().map(|pods| pods + itself > most).collect(),
            });
        }
        Ok(PreFilter::Proceed(limits))
    }

    fn filter_batch(&self, limits: &Vec<Limit>, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(nodes.len());
        for Limit { key, is_full } in limits {
            let ids = nodes.label(key).ids();
            verdicts.reject(
                ids.iter().map(|id| *id == 0),
                Rejection::unresolvable(UNLABELLED),
            );
            verdicts.reject(
                ids.iter().map(|id| is_full[*id as usize]),
                Rejection::new(SKEWED),
            );
        }
        Ok(verdicts)
    }
}
