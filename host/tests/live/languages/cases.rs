//! The host's answers to the cases that each SDK's stand-in answers in its own unit tests.

use std::sync::Arc;

use berth_cluster::{Cluster, Edit, Kind, Node, NodeId, Object, Pod, ReadLog};
use berth_plugin::{Call, Failure, ObjectWrite, Plugin, PreFiltered};
use serde_json::{Value, json};

use super::LANGUAGES;
use super::conformance::load;

const NODES: [NodeId; 3] = [0, 1, 2];

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn parse_pod(manifest: &Value) -> Arc<Pod> {
    Arc::new(Pod::parse(&manifest.to_string()).unwrap())
}

fn cluster(file: &Value) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.set_version(file["kubernetes"].as_str().unwrap().parse().unwrap());
    for written in items(&file["nodes"]) {
        let node = Node::parse(&written["manifest"].to_string()).unwrap();
        let name = node.name.clone();
        cluster.apply_node(node);
        for pod in items(&written["pods"]) {
            cluster.confirm(parse_pod(pod), name.clone());
        }
        for pod in items(&written["nominated"]) {
            cluster.add_nominee(parse_pod(pod), name.clone());
        }
    }
    let kind = Kind::parse("v1/ConfigMap").unwrap();
    for object in items(&file["objects"]) {
        cluster.apply_object(&kind, Object::parse(&object.to_string()).unwrap());
    }
    cluster
}

fn describe(ObjectWrite { object, edit }: ObjectWrite) -> String {
    let target = format!("{} {}/{}", object.kind, object.namespace, object.name);
    match edit {
        Edit::Patch(body) => format!("patch {target} {body}"),
        Edit::PatchStatus(body) => format!("patch-status {target} {body}"),
        Edit::Create(body) => format!("create {target} {}", json!({"data": body["data"]})),
        Edit::Delete => format!("delete {target}"),
    }
}

fn answer(plugin: &mut Plugin, cluster: &mut Cluster, case: &Value) -> Result<String, Failure> {
    let pod = &parse_pod(&case["pod"]);
    let name = case["node"].as_str().unwrap();
    let node = cluster.node_id(name).unwrap_or_default();
    let residents = cluster.pods_on(node).to_vec();
    let reads = &mut ReadLog::default();
    macro_rules! call {
        () => {
            Call {
                cluster,
                pod,
                now: Default::default(),
                seed: 0,
                reads,
            }
        };
    }
    let whole = |numbers: &[f64]| numbers.iter().map(|it| it.trunc().to_string()).collect();
    let mut parts: Vec<String> = Vec::new();
    match case["point"].as_str().unwrap() {
        "queue-sort" => parts = whole(&plugin.queue_sort(call!())?[..1]),
        "pre-enqueue" => parts.push(
            plugin
                .pre_enqueue(call!())?
                .map_or("pass".into(), |it| it.message()),
        ),
        "filter" => {
            let prepared = plugin.pre_filter(call!())?;
            for node in NODES {
                parts.push(match &prepared {
                    PreFiltered::Skip => "pass".into(),
                    PreFiltered::Reject(rejection) => rejection.message(),
                    PreFiltered::Only(names) if !names.contains(&format!("n{node}")) => {
                        "not named".into()
                    }
                    _ => {
                        let verdicts = plugin.filter(call!(), &[node])?;
                        verdicts
                            .rejections
                            .first()
                            .map_or("pass".into(), |it| it.message())
                    }
                });
            }
        }
        "score" => {
            assert!(plugin.pre_score(call!(), &NODES)?);
            let scores = plugin.score(call!(), &NODES)?;
            parts = whole(&plugin.normalize(call!(), scores)?);
        }
        "victims" => {
            for it in plugin.victims(call!(), node, &residents)? {
                parts.push(format!("{}:{}", it.eviction as u8, it.cost));
            }
        }
        "post-filter" => parts.push(plugin.post_filter(call!(), &[node])?),
        "unreserve" => plugin.unreserve(call!(), name)?,
        _ => plugin.post_bind(call!(), name)?,
    }
    parts.extend(plugin.take_writes().into_iter().map(describe));
    Ok(parts.join("; "))
}

#[test]
fn each_language_answers_the_shared_cases() {
    let file: Value =
        serde_json::from_str(include_str!("../../../../tests/conformance/cases.json")).unwrap();
    for (position, language) in LANGUAGES.into_iter().enumerate() {
        let (mut plugin, mut cluster) = (load(position), cluster(&file));
        for case in items(&file["cases"]) {
            let answer = answer(&mut plugin, &mut cluster, case);
            assert_eq!(
                answer.as_deref().unwrap_or("failed"),
                case["expected"],
                "{language}: {answer:?} for {case}"
            );
        }
    }
}
