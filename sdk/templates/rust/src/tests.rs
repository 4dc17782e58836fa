use berth_sdk::testing::{Cluster, json, labelled};

use super::Policy;

#[test]
fn it_requires_a_label_and_prefers_spot_nodes() {
    let mut cluster = Cluster::new()
        .node("a", labelled(json!({"ssd": "true"})))
        .node("b", labelled(json!({"example.com/spot": "true"})));
    let policy = Policy {
        require: Some("ssd".into()),
    };
    assert_eq!(
        cluster.filter(&policy, json!({})),
        ["pass", "node(s) lacked the required label"]
    );
    assert_eq!(cluster.score(&policy, json!({})), [0.0, 100.0]);
}
