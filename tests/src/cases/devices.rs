use serde_json::json;

use super::{Case, node_name, nodes};
use crate::devices::{DRIVER, claim_for, class, selecting, slice, using};
use crate::objects::{Extend, pod};

/// Nodes of eight GPUs, and pods with a claim each, for one GPU that a selector must accept.
pub const DEVICES: Case = Case {
    name: "devices",
    nodes: 200,
    cluster: |count| {
        let slices = (0..count).map(|number| slice(&node_name(number), 8));
        Box::new([class()].into_iter().chain(nodes(count, 64)).chain(slices))
    },
    arrival: |number| {
        let name = format!("trainer-{number}");
        let is_large =
            format!("device.capacity[{DRIVER:?}].memory.compareTo(quantity('40Gi')) >= 0");
        let request = selecting(&is_large).with(json!({"count": 1}));
        vec![
            claim_for(&name, request),
            pod(&name, "1").spec(using(&name)),
        ]
    },
};
