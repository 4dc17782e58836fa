//! Adds copies of one node to a simulation, each with the daemons and the objects that belong to a node.

use anyhow::Context;
use berth_cluster::{Kind, Node, Object, Pod};
use berth_manifests::{DaemonSets, Effect};
use berth_pipeline::{Change, Event};
use serde_json::{Value, json};

use crate::simulation::Simulation;

const HOSTNAME: &str = "kubernetes.io/hostname";
const CSI_NODE: &str = "storage.k8s.io/v1/CSINode";
const CSI_CAPACITY: &str = "storage.k8s.io/v1/CSIStorageCapacity";
/// Taints with these in their keys are about one node's troubles, or its coming removal.
const PASSING_TAINTS: [&str; 3] = [
    "node.kubernetes.io/",
    "ClusterAutoscaler",
    "karpenter.sh/disrupt",
];

pub struct NewNodes {
    model: Node,
    daemon_sets: DaemonSets,
    static_pods: Vec<Pod>,
    objects: Vec<(Kind, Object)>,
    copies: Vec<NodeCopy>,
}

/// One copy, with all that has come with it.
struct NodeCopy {
    node: Node,
    pods: Vec<Pod>,
    objects: Vec<(Kind, Object)>,
}

impl NewNodes {
    pub fn like(name: &str, simulation: &mut Simulation) -> anyhow::Result<Self> {
        let name = name.strip_prefix("node/").unwrap_or(name);
        let pods: Vec<_> = simulation
            .simulator
            .scheduler()
            .pods()
            .map(|(pod, _)| &**pod)
            .collect();
        let daemon_sets = simulation.controllers.daemon_sets(name, &pods)?;
        let cluster = simulation.simulator.core().cluster();
        let id = cluster
            .node_id(name)
            .with_context(|| format!("the input has no node {name}"))?;
        let is_static = |pod: &&Pod| pod.owner().is_some_and(|owner| owner.kind == "Node");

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
            daemon_sets,
            static_pods: cluster
                .pods_on(id)
                .iter()
                .map(|pod| &**pod)
                .filter(is_static)
                .cloned()
                .collect(),
            objects,
            copies: Vec::new(),
        })
    }

    pub fn count(&self) -> usize {
        self.copies.len()
    }

    pub fn model(&self) -> &Node {
        &self.model
    }

    /// Adds copies, or takes the latest away, until there are so many. No pod may be waiting.
    pub fn resize(&mut self, count: usize, simulation: &mut Simulation) -> anyhow::Result<()> {
        while self.copies.len() < count {
            self.add(simulation)?;
        }
        for copy in self.copies.drain(count..).rev() {
            for pod in &copy.pods {
                simulation.withdraw(&pod.uid);
                simulation.controllers.evict(pod);
            }
            for (kind, object) in copy.objects {
                simulation.apply(Event::Object(kind, Change::Deleted(object)));
            }
            simulation.apply(Event::Node(Change::Deleted(copy.node)));
        }
        Ok(())
    }

    fn add(&mut self, simulation: &mut Simulation) -> anyhow::Result<()> {
        let mut copy = self.next_copy()?;
        simulation.apply(Event::Node(Change::Applied(copy.node.clone())));
        for (kind, object) in &copy.objects {
            simulation.apply(Event::Object(kind.clone(), Change::Applied(object.clone())));
        }
        copy.pods
            .iter()
            .for_each(|pod| simulation.submit(pod.clone()));

        let effects = simulation
            .controllers
            .add_daemons(&mut self.daemon_sets, &copy.node)?;
        let daemons: Vec<Pod> = effects
            .iter()
            .filter_map(Effect::created)
            .cloned()
            .collect();
        simulation.carry_out(effects);
        simulation.run()?;
        for pod in &daemons {
            // A further copy would not help a daemon that does not fit this one.
            if simulation
                .placement(&pod.uid)
                .is_none_or(|it| it.node.is_none())
            {
                simulation.withdraw(&pod.uid);
            }
        }
        copy.pods.extend(daemons);
        self.copies.push(copy);
        Ok(())
    }

    fn next_copy(&self) -> anyhow::Result<NodeCopy> {
        let old = &*self.model.name;
        let suffix = format!("-copy-{}", self.copies.len());
        let name = format!("{old}{suffix}");
        let renamed = |json: &str, own_name: &str| -> anyhow::Result<Value> {
            // Labels, pools and topologies that name the node are meant for that node alone.
            let json = json.replace(&json!(old).to_string(), &json!(name).to_string());
            let mut value: Value = serde_json::from_str(&json)?;
            value["metadata"]["name"] = format!("{own_name}{suffix}").into();
            value["metadata"]["uid"] = Value::Null;
            Ok(value)
        };

        let node = Node::parse(&renamed(self.model.json(), old)?.to_string())?;
        let mut pods = Vec::new();
        for pod in &self.static_pods {
            pods.push(Pod::parse(&renamed(pod.json(), &pod.name)?.to_string())?);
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
        Ok(NodeCopy {
            node: node.with_label(HOSTNAME, &name)?,
            pods,
            objects,
        })
    }
}

/// The node as a new one would be: not cordoned, not in trouble, and with no images yet.
fn healthy(node: &Node) -> anyhow::Result<Node> {
    let mut taints: Vec<Value> =
        serde_json::from_str(node.raw_field("spec.taints").unwrap_or("[]"))?;
    taints.retain(|taint| {
        let key = taint["key"].as_str().unwrap_or_default();
        !PASSING_TAINTS.iter().any(|part| key.contains(part))
    });
    Ok(node.patched(
        &json!({"spec": {"unschedulable": null, "taints": taints}, "status": {"images": null}}),
    )?)
}
