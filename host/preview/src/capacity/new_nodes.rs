//! Adds copies of one node to a simulation, each with the daemons and the objects that belong to a node.

use anyhow::Context;
use berth_cluster::{Kind, Node, Object, Pod};
use berth_pipeline::{Change, Event};
use serde_json::{Value, json};

use crate::simulation::Simulation;

const HOSTNAME: &str = "kubernetes.io/hostname";
const CSI_NODE: &str = "storage.k8s.io/v1/CSINode";
const CSI_CAPACITY: &str = "storage.k8s.io/v1/CSIStorageCapacity";

pub struct NewNodes {
    model: Node,
    daemons: Vec<Pod>,
    objects: Vec<(Kind, Object)>,
    count: usize,
}

/// One copy, with all that comes with it.
struct Copy {
    node: Node,
    daemons: Vec<Pod>,
    objects: Vec<(Kind, Object)>,
}

impl NewNodes {
    pub fn like(name: &str, simulation: &Simulation) -> anyhow::Result<Self> {
        let cluster = simulation.simulator.core().cluster();
        let name = name.strip_prefix("node/").unwrap_or(name);
        let id = cluster
            .node_id(name)
            .with_context(|| format!("the input has no node {name}"))?;
        let daemons = cluster
            .pods_on(id)
            .iter()
            .filter(|pod| pod.belongs_to_node());

        let mut objects = Vec::new();
        let is_its_own = |kind, object: &Object| match kind {
            CSI_NODE => *object.name == *name,
            CSI_CAPACITY => object
                .field("nodeTopology")
                .is_some_and(|it| it.contains(&json!(name).to_string())),
            _ => object.field("spec.nodeName").is_some_and(|it| it == name),
        };
        for kind in [CSI_NODE, CSI_CAPACITY, Kind::RESOURCE_SLICE] {
            let own = cluster
                .objects()
                .all(kind)
                .filter(|it| is_its_own(kind, it));
            objects.extend(own.filter_map(|it| Some((Kind::parse(kind)?, it.clone()))));
        }
        Ok(Self {
            model: healthy(cluster.node(id))?,
            daemons: daemons.map(|pod| Pod::clone(pod)).collect(),
            objects,
            count: 0,
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn model(&self) -> &Node {
        &self.model
    }

    /// Adds copies, or takes the latest away, until there are so many.
    pub fn resize(&mut self, count: usize, simulation: &mut Simulation) -> anyhow::Result<()> {
        while self.count < count {
            let copy = self.copy(self.count)?;
            simulation.apply(Event::Node(Change::Applied(copy.node)));
            for pod in copy.daemons {
                simulation.apply(Event::Pod(Change::Applied(pod)));
            }
            for (kind, object) in copy.objects {
                simulation.apply(Event::Object(kind, Change::Applied(object)));
            }
            self.count += 1;
        }
        while self.count > count {
            self.count -= 1;
            let copy = self.copy(self.count)?;
            for pod in copy.daemons {
                simulation.apply(Event::Pod(Change::Deleted(pod)));
            }
            for (kind, object) in copy.objects {
                simulation.apply(Event::Object(kind, Change::Deleted(object)));
            }
            simulation.apply(Event::Node(Change::Deleted(copy.node)));
        }
        Ok(())
    }

    fn copy(&self, number: usize) -> anyhow::Result<Copy> {
        let old = &*self.model.name;
        let suffix = format!("-copy-{number}");
        let name = format!("{old}{suffix}");
        let renamed = |json: &str, own_name: &str| -> anyhow::Result<Value> {
            // Labels, pools and topologies that name the node are meant for that node alone.
            let json = json.replace(&json!(old).to_string(), &json!(name).to_string());
            let mut value: Value = serde_json::from_str(&json)?;
            value["metadata"]["name"] = format!("{own_name}{suffix}").into();
            value["metadata"]["uid"] = Value::Null;
            Ok(value)
        };

        let mut node = renamed(self.model.json(), old)?;
        node["metadata"]["labels"][HOSTNAME] = name.clone().into();
        let mut daemons = Vec::new();
        for pod in &self.daemons {
            let mut copy = renamed(pod.json(), &pod.name)?;
            copy["spec"]["nodeName"] = name.clone().into();
            daemons.push(Pod::parse(&copy.to_string())?);
        }
        let mut objects = Vec::new();
        for (kind, object) in &self.objects {
            let mut copy = renamed(object.json(), &object.name)?;
            if let Some((pool, name)) = copy
                .pointer_mut("/spec/pool/name")
                .zip(object.field("spec.pool.name"))
            {
                *pool = format!("{name}{suffix}").into();
            }
            objects.push((kind.clone(), Object::parse(&copy.to_string())?));
        }
        Ok(Copy {
            node: Node::parse(&node.to_string())?,
            daemons,
            objects,
        })
    }
}

/// The node as a new one would be: not cordoned, and without the taints that stand for its conditions.
fn healthy(node: &Node) -> anyhow::Result<Node> {
    let mut taints: Vec<Value> =
        serde_json::from_str(node.raw_field("spec.taints").unwrap_or("[]"))?;
    taints.retain(|taint| {
        !taint["key"]
            .as_str()
            .unwrap_or_default()
            .starts_with("node.kubernetes.io/")
    });
    Ok(node.patched(
        &json!({"spec": {"unschedulable": null, "taints": taints}, "status": {"images": null}}),
    )?)
}
