//! Keeps pods off nodes whose battery is too low or too small.

use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts};
use serde::Deserialize;

const LEVEL: &str = "polaris-slo-cloud.github.io/battery.level";
const CAPACITY: &str = "polaris-slo-cloud.github.io/battery.capacity-mah";
const MIN_LEVEL: &str = "polaris-slo-cloud.github.io/battery.min-level";
const MIN_CAPACITY: &str = "polaris-slo-cloud.github.io/battery.min-capacity-mah";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BatteryLevel {}

struct Minima {
    level: i64,
    capacity: i64,
}

berth_sdk::export!(BatteryLevel: BatchFilter);

impl Plugin for BatteryLevel {
    fn reads(&self) -> Vec<String> {
        let labels = [
            ("pod", MIN_LEVEL),
            ("pod", MIN_CAPACITY),
            ("node", LEVEL),
            ("node", CAPACITY),
        ];
        labels
            .map(|(owner, key)| format!("{owner}:metadata.labels[{key}]"))
            .into()
    }
}

impl BatchFilter for BatteryLevel {
    type State = Minima;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Minima>> {
        if pod.label(MIN_LEVEL).is_none() {
            return Ok(PreFilter::Skip);
        }
        let minimum = |key| {
            pod.label(key)
                .map_or(Ok(0), |text| text.parse().or(Err(key)))
        };
        Ok(match (minimum(MIN_LEVEL), minimum(MIN_CAPACITY)) {
            (Ok(level), Ok(capacity)) => PreFilter::Proceed(Minima { level, capacity }),
            (Err(key), _) | (_, Err(key)) => PreFilter::Reject(Rejection::unresolvable(format!(
                "the label {key} is not a whole number"
            ))),
        })
    }

    fn filter_batch(&self, minima: &Minima, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let numbers = |key| {
            nodes
                .label(key)
                .map(|label| Ok(label.map(|text| text.parse::<i64>().ok())))
        };
        let verdict = |battery| {
            let reason = match battery {
                // It runs on mains power.
                (None, _) => None,
                (Some(Some(level)), Some(Some(capacity))) => (level < minima.level
                    || capacity < minima.capacity)
                    .then_some("node(s) had too little battery"),
                _ => Some("node(s) had invalid battery labels"),
            };
            reason.map(Rejection::unresolvable).into()
        };
        Ok(numbers(LEVEL)?
            .into_iter()
            .zip(numbers(CAPACITY)?)
            .map(verdict)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, labelled};

    use super::*;

    #[test]
    fn a_battery_must_reach_both_minima_and_a_node_without_one_passes() {
        let mut cluster = Cluster::new()
            .node("mains", json!({}))
            .node("half", labelled(json!({LEVEL: "50", CAPACITY: "2000"})))
            .node("vague", labelled(json!({LEVEL: "99"})));
        let low = "node(s) had too little battery";
        let invalid = "node(s) had invalid battery labels";
        let bad = &*format!("the label {MIN_LEVEL} is not a whole number");
        for (labels, expected) in [
            (json!({MIN_CAPACITY: "9000"}), ["pass"; 3]),
            (
                json!({MIN_LEVEL: "50", MIN_CAPACITY: "2000"}),
                ["pass", "pass", invalid],
            ),
            (json!({MIN_LEVEL: "51"}), ["pass", low, invalid]),
            (
                json!({MIN_LEVEL: "1", MIN_CAPACITY: "2001"}),
                ["pass", low, invalid],
            ),
            (json!({MIN_LEVEL: "0.5"}), [bad; 3]),
        ] {
            assert_eq!(cluster.filter(&BatteryLevel {}, labelled(labels)), expected);
        }
    }
}
