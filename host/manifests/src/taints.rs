//! Matches tolerations against taints, as the DaemonSet controller does.

use berth_cluster::Node;
use serde_json::Value;

use crate::json::{items, parsed};

/// The node's NoSchedule and NoExecute taints that none of a pod's `tolerations` covers.
pub fn untolerated(node: &Node, tolerations: &Value) -> Vec<Value> {
    let taints = parsed(node.raw_field("spec.taints"));
    let keeps_off = |taint: &&Value| {
        let is_tolerated = items(tolerations).iter().any(|it| tolerates(it, taint));
        taint["effect"] != "PreferNoSchedule" && !is_tolerated
    };
    items(&taints).iter().filter(keeps_off).cloned().collect()
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let [own, other] =
        [toleration, taint].map(|it| move |key: &str| it[key].as_str().unwrap_or_default());
    let covers = |key| own(key).is_empty() || own(key) == other(key);
    let numbers = own("value")
        .parse::<i64>()
        .ok()
        .zip(other("value").parse::<i64>().ok());
    let has_value = match own("operator") {
        "Exists" => true,
        "Gt" => numbers.is_some_and(|(bound, value)| value > bound),
        "Lt" => numbers.is_some_and(|(bound, value)| value < bound),
        _ => own("value") == other("value"),
    };
    covers("key") && covers("effect") && has_value
}
