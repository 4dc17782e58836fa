//! A Filter and a Score as a newcomer would write them. `benches/micro.rs` has the same loops in
//! native Rust.

use berth_sdk::{Filter, Node, Plugin, Pod, Score, Verdict};

#[derive(serde::Deserialize)]
struct EasyWay;

berth_sdk::export!(EasyWay: Filter, Score);

impl Plugin for EasyWay {}

impl Filter for EasyWay {
    fn filter(&self, pod: &Pod, node: Node) -> Verdict {
        Verdict::require(
            node.label("pool") == pod.label("pool"),
            "node(s) were in another pool",
        )
    }
}

impl Score for EasyWay {
    fn score(&self, pod: &Pod, node: Node) -> f64 {
        let cpu = (node.free("cpu") - pod.request("cpu")) as f64 / node.allocatable("cpu") as f64;
        let memory = (node.free("memory") - pod.request("memory")) as f64
            / node.allocatable("memory") as f64;
        (cpu + memory) * 50.0
    }
}
