//! Prefers cheap nodes, and keeps pods within their budget. It shows how to read a watched object.

use berth_sdk::k8s::{Labels, Quantity};
use berth_sdk::{
    BatchFilter, BatchScore, Nodes, Normalize, Plugin, Pod, PreFilter, Rejection, Result, Verdicts,
    normalize, objects,
};
use serde::Deserialize;

const MAX_PRICE: &str = "berth.dev/max-price";

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NodePrice {
    namespace: String,
    /// Its keys are values of `label`, and its values are prices.
    config_map: String,
    label: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Prices {
    data: Labels,
}

berth_sdk::export!(NodePrice: BatchFilter, BatchScore, Normalize);

impl Default for NodePrice {
    fn default() -> Self {
        Self {
            namespace: "kube-system".into(),
            config_map: "node-prices".into(),
            label: "node.kubernetes.io/instance-type".into(),
        }
    }
}

impl Plugin for NodePrice {
    const READS: &[&str] = &[
        "pod:metadata.annotations[berth.dev/max-price]",
        "objects:v1/ConfigMap",
        "no-cycle-state",
    ];

    fn reads(&self) -> Vec<String> {
        vec![format!("node:metadata.labels[{}]", self.label)]
    }
}

impl NodePrice {
    fn prices(&self) -> Result<Prices> {
        Ok(objects::get("v1/ConfigMap", &self.namespace, &self.config_map)?.unwrap_or_default())
    }
}

impl Prices {
    fn of(&self, label: Option<&str>) -> Option<f64> {
        Some(Quantity::parse(self.data.get(label?)?)?.0)
    }
}

impl BatchFilter for NodePrice {
    type State = (Prices, f64);

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Self::State>> {
        Ok(match pod.annotation(MAX_PRICE).map(Quantity::parse) {
            None => PreFilter::Skip,
            Some(None) => PreFilter::Reject(Rejection::unresolvable(format!(
                "{MAX_PRICE} is not a number"
            ))),
            Some(Some(Quantity(budget))) => PreFilter::Proceed((self.prices()?, budget)),
        })
    }

    fn filter_batch(
        &self,
        (prices, budget): &Self::State,
        _: &Pod,
        nodes: &Nodes,
    ) -> Result<Verdicts> {
        nodes.label(&self.label).judge(|label| {
            let reason = match prices.of(label) {
                None => Some("node(s) had no price"),
                Some(price) => (price > *budget).then_some("node(s) cost too much"),
            };
            Ok(reason.map(Rejection::unresolvable).into())
        })
    }
}

impl BatchScore for NodePrice {
    type State = Prices;

    fn pre_score(&self, _: &Pod) -> Result<Option<Prices>> {
        Ok(Some(self.prices()?).filter(|prices| !prices.data.0.is_empty()))
    }

    /// A node with no price counts as the dearest.
    fn score_batch(&self, prices: &Prices, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let dearest = prices
            .data
            .0
            .iter()
            .filter_map(|(label, _)| prices.of(Some(label)))
            .fold(0.0, f64::max);
        nodes
            .label(&self.label)
            .map(|label| Ok(prices.of(label).unwrap_or(dearest)))
    }
}

impl Normalize for NodePrice {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::stretch(scores);
        normalize::reverse(scores);
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, labelled};

    use super::*;

    #[test]
    fn prices_come_from_the_config_map() {
        let sized = |size: &str| labelled(json!({"node.kubernetes.io/instance-type": size}));
        let prices = json!({"metadata": {"namespace": "kube-system", "name": "node-prices"}, "data": {"s": "0.1", "l": "0.4"}});
        let mut cluster = Cluster::new()
            .node("a", sized("s"))
            .node("b", sized("l"))
            .node("c", sized("xl"))
            .object("v1/ConfigMap", prices);
        let pod = json!({"metadata": {"annotations": {MAX_PRICE: "0.1"}}});
        assert_eq!(
            cluster.filter(&NodePrice::default(), pod),
            ["pass", "node(s) cost too much", "node(s) had no price"]
        );
        assert_eq!(
            cluster.score(&NodePrice::default(), json!({})),
            [0.1, 0.4, 0.4]
        );
    }
}
