//! The SDK's stand-in for Berth must answer as Berth does.

use std::panic::catch_unwind;

use berth_sdk::testing::{Cluster, configure, json};
use serde_json::Value;

use crate::{MAP, Policy};

fn items(list: &Value) -> impl Iterator<Item = Value> {
    list.as_array().cloned().unwrap().into_iter()
}

fn cluster(file: &Value) -> Cluster {
    let mut cluster = Cluster::new().kubernetes(file["kubernetes"].as_str().unwrap());
    for node in items(&file["nodes"]) {
        let name = node["manifest"]["metadata"]["name"].as_str().unwrap();
        cluster = cluster.node(name, node["manifest"].clone());
        cluster = items(&node["pods"]).fold(cluster, |it, pod| it.pod_on(name, pod));
        cluster = items(&node["nominated"]).fold(cluster, |it, pod| it.nominee(name, pod));
    }
    items(&file["objects"]).fold(cluster, |it, object| it.object(MAP, object))
}

fn answer(mut cluster: Cluster, case: &Value) -> String {
    let policy: Policy = configure(json!({"label": "pool", "seats": 3})).unwrap();
    let (pod, node) = (case["pod"].clone(), case["node"].as_str().unwrap());
    let whole = |numbers: Vec<f64>| numbers.iter().map(|it| it.trunc().to_string()).collect();
    let mut parts = Vec::new();
    match case["point"].as_str().unwrap() {
        "queue-sort" => parts = whole(cluster.queue_sort(&policy, pod)),
        "pre-enqueue" => parts.push(cluster.pre_enqueue(&policy, pod)),
        "filter" => parts = cluster.filter(&policy, pod),
        "score" => parts = whole(cluster.scores(&policy, pod)),
        "victims" => {
            for it in cluster.victims(&policy, pod, node) {
                parts.push(format!("{}:{}", it.eviction as u8, it.cost));
            }
        }
        "post-filter" => parts.extend(cluster.post_filter(&policy, pod, &[node])),
        "unreserve" => cluster.unreserve(&policy, pod, node),
        _ => cluster.post_bind(&policy, pod, node),
    }
    parts.extend_from_slice(cluster.writes());
    parts.join("; ")
}

#[test]
fn the_stand_in_answers_the_shared_cases() {
    let file: Value = serde_json::from_str(include_str!("../../cases.json")).unwrap();
    for case in items(&file["cases"]) {
        let answer = catch_unwind(|| answer(cluster(&file), &case));
        assert_eq!(
            answer.unwrap_or("failed".into()),
            case["expected"],
            "{case}"
        );
    }
}
