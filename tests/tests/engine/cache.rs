//! After any sequence of changes, the nodes cache answers as one built from scratch.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{
    Cluster, IntegerColumn, Kind, Node, Object, Placement, Pod, Scope, ValueColumn,
};
use berth_tests::objects::{Extend, object};
use berth_tests::{Generator, seeds};
use serde_json::{Value, json};

const INTEGERS: [&str; 8] = [
    "allocatable[cpu]",
    "requested[cpu]",
    "requested[memory]",
    "requested[pods]",
    "requested[nvidia.com/gpu]",
    "nonZeroRequested[cpu]",
    "nonZeroRequested[memory]",
    "imageBytes[large:2]",
];
const VALUES: [&str; 5] = [
    "metadata.name",
    "metadata.labels[pool]",
    "spec.taints",
    "pods:hostPorts",
    "pods:metadata.labels,metadata.name",
];

/// What is true, kept in the simplest way.
#[derive(Clone, Default)]
struct Truth {
    nodes: BTreeMap<String, Value>,
    /// Each with its node, and whether it is only assumed.
    pods: BTreeMap<String, (Arc<Pod>, String, bool)>,
    team: &'static str,
}

fn parse_node(node: &Value) -> Node {
    Node::parse(&node.to_string()).unwrap()
}

fn label_shop(cluster: &mut Cluster, team: &str) {
    let shop = object("v1/Namespace", "shop", json!({})).label("team", team);
    cluster.apply_object(
        &Kind::namespace(),
        Object::parse(&shop.to_string()).unwrap(),
    );
}

fn change(generator: &mut Generator, cluster: &mut Cluster, truth: &mut Truth) {
    let (node, name) = (generator.node_name(), format!("p{}", generator.below(25)));
    let mut pod = generator
        .pod(&name)
        .with(json!({"metadata": {"uid": name}}));
    if generator.chance(10) {
        pod = pod.spec(json!({"containers": [{"resources": {"requests": {"memory": "6E"}}}]}));
    }
    if generator.chance(10) {
        pod = pod.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    }
    let pod = Arc::new(Pod::parse(&pod.to_string()).unwrap());
    let is_confirmed = truth
        .pods
        .get(&name)
        .is_some_and(|(_, _, assumed)| !assumed);
    match generator.below(12) {
        0..3 => {
            let written = generator.node(&node);
            cluster.apply_node(parse_node(&written));
            truth.nodes.insert(node, written);
        }
        3 => assert_eq!(
            cluster.remove_node(&node),
            truth.nodes.remove(&node).is_some()
        ),
        4..7 => {
            cluster.confirm(pod.clone(), node.as_str().into());
            truth.pods.insert(name, (pod, node, false));
        }
        7 | 8 => {
            cluster.assume(pod.clone(), node.as_str().into());
            if !is_confirmed {
                truth.pods.insert(name, (pod, node, true));
            }
        }
        9 => assert_eq!(
            cluster.forget(&name).is_some(),
            !is_confirmed && truth.pods.remove(&name).is_some()
        ),
        10 => assert_eq!(
            cluster.remove_pod(&name).is_some(),
            truth.pods.remove(&name).is_some()
        ),
        _ => {
            truth.team = generator.pick(&["shop", "other"]);
            label_shop(cluster, truth.team);
        }
    }
}

fn rebuild(truth: &Truth) -> Cluster {
    let mut cluster = Cluster::default();
    label_shop(&mut cluster, truth.team);
    truth
        .nodes
        .values()
        .for_each(|node| _ = cluster.apply_node(parse_node(node)));
    truth
        .pods
        .values()
        .for_each(|(pod, node, _)| _ = cluster.confirm(pod.clone(), node.as_str().into()));
    cluster
}

/// Every kind of answer, by node name, since ids depend on history.
fn answers(cluster: &mut Cluster, incoming: &Pod) -> BTreeMap<String, Vec<String>> {
    let mut columns: Vec<Vec<String>> = Vec::new();
    for name in INTEGERS {
        columns.push(
            cluster
                .integers(IntegerColumn::parse(name).unwrap(), Scope::Cluster)
                .iter()
                .map(i64::to_string)
                .collect(),
        );
    }
    for column in VALUES.map(ValueColumn::new) {
        columns.push(
            cluster
                .values(column, Scope::Cluster)
                .iter()
                .map(|id| format!("{:?}", cluster.text(column, *id)))
                .collect(),
        );
    }
    for selection in [
        json!({"terms": [{"labelSelector": {"matchLabels": {"app": "web"}}, "namespaces": ["default"]}]}),
        json!({"terms": [{"labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "shop"}}}], "includeTerminating": true}),
    ] {
        let selection = serde_json::from_value(selection).unwrap();
        let counts = cluster.count_pods(&selection, Scope::Cluster);
        // One node at a time is counted without the index.
        assert!(
            (0..)
                .zip(&counts)
                .all(|(id, count)| cluster.count_pods(&selection, Scope::Batch(&[id])) == [*count])
        );
        columns.push(counts.iter().map(u32::to_string).collect());
    }
    let terms = cluster.terms_selecting(incoming);
    let of_node = |(id, node): (usize, &Node)| {
        let carried = terms.iter().flat_map(|(term, nodes)| {
            nodes
                .iter()
                .filter(|it| **it as usize == id)
                .map(move |_| format!("{term:?}"))
        });
        let mut carried: Vec<_> = carried.collect();
        carried.sort();
        let facts = columns
            .iter()
            .map(|column| column[id].clone())
            .chain([format!("{:?}", cluster.lowest_priority())]);
        (node.name.to_string(), facts.chain(carried).collect())
    };
    cluster.nodes().enumerate().map(of_node).collect()
}

#[test]
fn the_cache_equals_one_rebuilt_from_scratch() {
    for seed in seeds(25) {
        let (mut generator, mut cluster, mut truth) =
            (Generator::new(seed), Cluster::default(), Truth::default());
        label_shop(&mut cluster, truth.team);
        for step in 0..250 {
            change(&mut generator, &mut cluster, &mut truth);
            // Columns catch up when they are read, so gaps between reads matter.
            if generator.chance(20) {
                let incoming = Pod::parse(&generator.pod("incoming").to_string()).unwrap();
                assert_eq!(
                    answers(&mut cluster, &incoming),
                    answers(&mut rebuild(&truth), &incoming),
                    "seed {seed}, step {step}"
                );
                assert_eq!(cluster.placements().count(), truth.pods.len());
            }
        }
    }
}

#[test]
fn a_transaction_shows_its_changes_and_leaves_none_behind() {
    for seed in seeds(25) {
        let mut generator = Generator::new(seed);
        let mut cluster = Cluster::default();
        let mut truth = Truth::default();
        label_shop(&mut cluster, truth.team);
        for round in 0..10 {
            for _ in 0..15 {
                change(&mut generator, &mut cluster, &mut truth);
            }
            let incoming = Pod::parse(&generator.pod("incoming").to_string()).unwrap();
            let mut tentative = truth.clone();
            let mut transaction = cluster.begin();
            for _ in 0..4 {
                let name = format!("p{}", generator.below(25));
                if tentative.pods.remove(&name).is_some() {
                    assert!(transaction.remove_pod(&name).is_some());
                    continue;
                }
                let node = generator.node_name();
                let pod = generator
                    .pod(&name)
                    .with(json!({"metadata": {"uid": name}}));
                let pod = Arc::new(Pod::parse(&pod.to_string()).unwrap());
                transaction.add_pod(Placement {
                    pod: pod.clone(),
                    node: node.as_str().into(),
                    assumed: true,
                });
                tentative.pods.insert(name, (pod, node, true));
            }
            assert_eq!(
                answers(&mut transaction, &incoming),
                answers(&mut rebuild(&tentative), &incoming),
                "seed {seed}, round {round}, inside"
            );
            if generator.chance(30) {
                transaction.commit();
                truth = tentative;
            } else {
                drop(transaction);
            }
            assert_eq!(
                answers(&mut cluster, &incoming),
                answers(&mut rebuild(&truth), &incoming),
                "seed {seed}, round {round}, after"
            );
        }
    }
}
