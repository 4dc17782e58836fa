//! Answers a plugin's imports during its unit tests in Go, Python, JavaScript or C.
//!
//! Each SDK's stand-in sends the test's cluster with one question to `berth plugin answer`. The
//! answer comes from the scheduler's own cache and checks, so a unit test sees what the module will.

mod fields;

use std::sync::Arc;

use anyhow::{Context, ensure};
use berth_cluster::{
    Cluster, Declarations, Kind, KubernetesVersion, Name, Node, NodeId, Object, OtherPod, Pod,
    ReadLog, Reader,
};
use berth_plugin::{BadWrite, ExtensionPoint, ObjectRef, parse_edit};
use serde::Deserialize;
use serde_json::{Value, json};

use self::fields::Fields;

/// One call of a plugin. Lists may be null, which is how Go writes an empty one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scene {
    /// The extension point, as the WIT spells it.
    point: String,
    declared: Option<Vec<String>>,
    pod: Fields,
    nodes: Option<Vec<TestNode>>,
    /// Each with its kind.
    objects: Option<Vec<(String, Fields)>>,
    /// Positions in `nodes`.
    batch: Option<Vec<NodeId>>,
    /// The version to decide as.
    kubernetes: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestNode {
    fields: Fields,
    pods: Option<Vec<Fields>>,
    nominated: Option<Vec<Fields>>,
}

/// An import with its arguments. A `bool` says that it is about every node, and not the batch.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Question {
    PodField((String,)),
    NodeCount([(); 0]),
    Integers(String, bool),
    /// `nodes.values`, with the text in the place of each id.
    Texts(String, bool),
    CountPods(String, bool),
    Terms([(); 0]),
    Requested(String, Vec<String>),
    Nominated([(); 0]),
    OtherPodField(u32, String),
    /// For each pod that `victims` is given, its position among the test's pods of that node.
    Victims([(); 0]),
    Object(String, String, String),
    FindObjects(String, Vec<(String, String)>, String),
    Write(String, String, String, String, String),
    Now([(); 0]),
    Random([(); 0]),
    Feature((String,)),
}

/// Takes `[SCENE, {"IMPORT": [ARGUMENT, ...]}]`. An error is what would make the call fail.
pub fn answer(request: &str) -> anyhow::Result<Value> {
    let (scene, question): (Scene, Question) = serde_json::from_str(request)
        .context("the SDK does not match this Berth; run `berth plugin sdk .`")?;
    let nodes = scene.nodes.as_deref().unwrap_or_default();
    let batch = scene.batch.as_deref().unwrap_or_default();
    ensure!(
        batch.iter().all(|node| (*node as usize) < nodes.len()),
        "the batch has an unknown node"
    );
    let mut cluster = scene.cluster()?;
    let mut others = Vec::new();
    if let (true, [node]) = (scene.point == ExtensionPoint::Victims.name(), batch) {
        others.extend(
            cluster
                .eviction_order(*node)
                .into_iter()
                .map(|pod| OtherPod {
                    pod,
                    nominated_to: None,
                }),
        );
    }
    let mut reader = Reader {
        cluster: &mut cluster,
        pod: &*parse_pod(&scene.pod, "the-pod".into()).context("the test's pod")?,
        batch,
        others: &mut others,
        declared: &Declarations::parse(scene.declared.as_deref().unwrap_or_default())?,
        log: &mut ReadLog::default(),
        max_columns: usize::MAX,
    };
    scene.answer(&mut reader, question)
}

impl Scene {
    fn cluster(&self) -> anyhow::Result<Cluster> {
        let mut cluster = Cluster::default();
        cluster.set_version(
            self.kubernetes
                .as_deref()
                .map_or(Ok(KubernetesVersion::OLDEST), str::parse)?,
        );
        for (id, written) in self.nodes.iter().flatten().enumerate() {
            let context = || format!("the test's node {id}");
            let node = Node::parse(&written.fields.manifest(&format!("node-{id}")))
                .with_context(context)?;
            let name = node.name.clone();
            cluster.apply_node(node);
            ensure!(
                cluster.node_count() > id,
                "two of the test's nodes are named {name}"
            );
            for (position, pod) in written.pods.iter().flatten().enumerate() {
                cluster.confirm(
                    parse_pod(pod, format!("{id}-{position}")).with_context(context)?,
                    name.clone(),
                );
            }
            for (position, pod) in written.nominated.iter().flatten().enumerate() {
                cluster.add_nominee(
                    parse_pod(pod, format!("{id}-nominee-{position}")).with_context(context)?,
                    name.clone(),
                );
            }
        }
        for (position, (kind, object)) in self.objects.iter().flatten().enumerate() {
            let kind = Kind::parse(kind)
                .with_context(|| format!("{kind:?} is not a kind like v1/ConfigMap"))?;
            let object = Object::parse(&object.manifest(&format!("object-{position}")));
            cluster.apply_object(&kind, object.with_context(|| format!("the test's {kind}"))?);
        }
        cluster.review_device_classes();
        Ok(cluster)
    }

    fn answer(&self, reader: &mut Reader, question: Question) -> anyhow::Result<Value> {
        Ok(match question {
            Question::PodField((path,)) => {
                let derived = reader.pod_field(&path)?;
                json!(self.pod.stated(&path).or(derived.as_deref()))
            }
            Question::NodeCount(_) => json!(reader.node_count()?),
            Question::Integers(column, all) => {
                let derived = reader.integers(&column, all)?;
                json!(self.overruled(reader, &column, all, &derived, |text| text.parse().ok()))
            }
            Question::Texts(column, all) => {
                let mut derived: Vec<Option<Name>> = Vec::new();
                for id in reader.values(&column, all)?.iter() {
                    derived.push((*id != 0).then(|| reader.text(&column, *id)).transpose()?);
                }
                json!(
                    self.overruled(reader, &column, all, &derived, |text| Some(Some(
                        text.into()
                    )))
                )
            }
            Question::CountPods(selection, all) => {
                let derived = reader.count_pods(&selection, all)?;
                json!(self.overruled(reader, &selection, all, &derived, |text| text.parse().ok()))
            }
            Question::Terms(_) => {
                let terms = reader.terms_selecting_pod()?.into_iter().map(|(term, nodes)| {
                    let kind = term.kind;
                    json!({"anti": kind.anti, "required": kind.required, "weight": kind.weight, "topologyKey": term.topology_key(), "nodes": nodes})
                });
                terms.collect()
            }
            Question::Requested(selection, resources) => {
                json!(reader.requested_by(&selection, &resources)?)
            }
            Question::Nominated(_) => json!(reader.nominated_pods()?),
            Question::OtherPodField(id, path) => {
                if id as usize >= reader.others.len() {
                    reader.nominated_pods()?;
                }
                json!(reader.other_pod_field(id, &path)?)
            }
            Question::Victims(_) => {
                let as_added = reader
                    .batch
                    .first()
                    .map_or(&[][..], |node| reader.cluster.pods_on(*node));
                let position =
                    |other: &OtherPod| as_added.iter().position(|pod| pod.uid == other.pod.uid);
                json!(reader.others.iter().map(position).collect::<Vec<_>>())
            }
            Question::Object(kind, namespace, name) => {
                json!(reader.object(&kind, &namespace, &name)?)
            }
            Question::FindObjects(kind, matching, select) => {
                json!(reader.find_objects(&kind, matching, select)?)
            }
            Question::Write(verb, kind, namespace, name, body) => {
                let may_write =
                    |point: &ExtensionPoint| point.name() == self.point && point.row().may_write;
                ensure!(ExtensionPoint::ALL.iter().any(may_write), BadWrite::NotHere);
                parse_edit(
                    &verb,
                    &ObjectRef {
                        kind,
                        namespace,
                        name,
                    },
                    &body,
                )?;
                Value::Null
            }
            Question::Feature((name,)) => json!(reader.feature(&name)),
            Question::Now(_) => json!(reader.use_time()?),
            Question::Random(_) => json!(reader.use_random()?),
        })
    }

    /// A column, in which a cell that the test states outright replaces the one that was derived.
    fn overruled<T: Clone>(
        &self,
        reader: &Reader,
        column: &str,
        all: bool,
        derived: &[T],
        parse: impl Fn(&str) -> Option<T>,
    ) -> Vec<T> {
        let nodes = self.nodes.as_deref().unwrap_or_default();
        let cell = |(position, derived): (usize, &T)| {
            let node = if all {
                position
            } else {
                reader.batch[position] as usize
            };
            nodes[node]
                .fields
                .stated(column)
                .and_then(&parse)
                .unwrap_or_else(|| derived.clone())
        };
        derived.iter().enumerate().map(cell).collect()
    }
}

/// A test may use one pod many times, so each gets a UID of its own.
fn parse_pod(fields: &Fields, uid: String) -> anyhow::Result<Arc<Pod>> {
    let mut pod = Pod::parse(&fields.manifest("pod"))?;
    pod.uid = uid.into();
    for (name, value) in fields.facts() {
        pod.state_fact(&name, &value.to_string());
    }
    Ok(Arc::new(pod))
}
