//! How full the nodes are, and how well each workload's replicas are spread.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use berth_cluster::{Cluster, Name, NodeId, Pod};
use berth_pipeline::Simulator;
use serde::Serialize;

const ZONE: &str = "metadata.labels[topology.kubernetes.io/zone]";

/// The figures by which two simulations are compared.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Those with a pod that could run elsewhere.
    pub nodes_in_use: usize,
    /// The sum of their prices, if NodePrice runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// CPU, memory, and whatever else a placed pod asks for.
    pub resources: Vec<Resource>,
    /// The share of a workload's replicas on the node that has most, averaged over workloads.
    /// None if no workload has two replicas.
    pub percent_on_one_node: Option<f64>,
    /// The same for zones. None also if no node has a zone.
    pub percent_in_one_zone: Option<f64>,
    /// In order of zone and name.
    #[serde(skip)]
    pub nodes: Vec<NodeUsage>,
}

/// How much of one resource is requested, as a percentage of what is allocatable.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub name: String,
    pub percent: f64,
    pub fullest_node_percent: f64,
    /// The standard deviation between nodes.
    pub deviation: f64,
}

/// One cell of the report's heat maps.
pub struct NodeUsage {
    pub name: Name,
    pub zone: String,
    pub pods: usize,
    pub is_in_use: bool,
    /// For each resource, what is requested and what is allocatable.
    pub amounts: BTreeMap<String, (i64, i64)>,
}

/// What each node costs, by name.
pub struct Prices(HashMap<Name, f64>);

impl Prices {
    /// The plugin NodePrice has the prices as its raw scores.
    pub fn of(simulator: &mut Simulator) -> Option<Self> {
        let any_pod = Pod::parse(r#"{"metadata": {"name": "prices"}}"#).ok()?;
        let prices = simulator.raw_scores("NodePrice", &any_pod)?;
        Some(Self(prices.into_iter().collect()))
    }
}

impl Usage {
    pub fn set_cost(&mut self, Prices(prices): &Prices) {
        let in_use = self.nodes.iter().filter(|node| node.is_in_use);
        self.cost = Some(
            in_use
                .filter_map(|node| prices.get(&node.name))
                .fold(0.0, |sum, it| sum + it),
        );
    }

    pub fn of(cluster: &Cluster) -> Self {
        let requested = cluster
            .placements()
            .flat_map(|it| it.pod.requests.iter().map(|(name, _)| name));
        let others: BTreeSet<_> = requested
            .filter(|name| !["cpu", "memory"].contains(name))
            .collect();
        let names: Vec<_> = ["cpu", "memory"].into_iter().chain(others).collect();
        let ids = 0..cluster.node_count() as NodeId;
        let mut nodes: Vec<_> = ids.map(|id| NodeUsage::of(cluster, id, &names)).collect();
        let has_zones = nodes.iter().any(|node| !node.zone.is_empty());
        let percent_on_one_node = concentration(cluster, |id| &*nodes[id as usize].name);
        let percent_in_one_zone =
            concentration(cluster, |id| &nodes[id as usize].zone).filter(|_| has_zones);
        nodes.sort_by(|a, b| (&a.zone, &a.name).cmp(&(&b.zone, &b.name)));
        Self {
            nodes_in_use: nodes.iter().filter(|node| node.is_in_use).count(),
            cost: None,
            resources: names
                .iter()
                .map(|name| Resource::over(&nodes, name))
                .collect(),
            percent_on_one_node,
            percent_in_one_zone,
            nodes,
        }
    }

    /// Each figure with its label, for tables.
    pub fn figures(&self) -> Vec<(String, String)> {
        let in_use = format!("{} of {}", self.nodes_in_use, self.nodes.len());
        let mut figures = vec![("nodes in use".to_owned(), in_use)];
        figures.extend(
            self.cost
                .map(|cost| ("cost of the nodes in use".into(), format!("{cost:.2}"))),
        );
        let mut add = |label: String, percent: f64| figures.push((label, format!("{percent:.1}%")));
        for resource in &self.resources {
            let name = &resource.name;
            add(format!("{name} requested"), resource.percent);
            add(
                format!("{name} on the fullest node"),
                resource.fullest_node_percent,
            );
            add(
                format!("{name}, deviation between nodes"),
                resource.deviation,
            );
        }
        if let Some(percent) = self.percent_on_one_node {
            add("replicas that share one node".into(), percent);
        }
        if let Some(percent) = self.percent_in_one_zone {
            add("replicas that share one zone".into(), percent);
        }
        figures
    }
}

impl NodeUsage {
    fn of(cluster: &Cluster, id: NodeId, resources: &[&str]) -> Self {
        let node = cluster.node(id);
        let mut amounts = BTreeMap::new();
        for &resource in resources {
            let requested = cluster.requested(&node.name, resource);
            amounts.insert(
                resource.to_owned(),
                (requested, node.allocatable.get(resource)),
            );
        }
        Self {
            name: node.name.clone(),
            zone: node.field(ZONE).unwrap_or_default().into(),
            pods: cluster.pods_on(id).len(),
            is_in_use: is_in_use(cluster, id),
            amounts,
        }
    }
}

impl Resource {
    fn over(nodes: &[NodeUsage], name: &str) -> Self {
        let amounts = nodes
            .iter()
            .filter_map(|node| node.amounts.get(name))
            .filter(|(_, total)| *total > 0);
        let amounts: Vec<_> = amounts
            .map(|(used, total)| (*used as f64, *total as f64))
            .collect();
        let percents: Vec<_> = amounts
            .iter()
            .map(|(used, total)| 100.0 * used / total)
            .collect();
        let (used, total) = amounts
            .iter()
            .fold((0.0, 0.0), |sum, node| (sum.0 + node.0, sum.1 + node.1));
        let average = mean(percents.iter().copied()).unwrap_or(0.0);
        Self {
            name: name.into(),
            percent: 100.0 * used / total.max(1.0),
            fullest_node_percent: percents.iter().copied().fold(0.0, f64::max),
            deviation: mean(percents.iter().map(|it| (it - average).powi(2)))
                .unwrap_or(0.0)
                .sqrt(),
        }
    }
}

/// A DaemonSet's or a static pod goes when its node does, so it is no reason to keep the node.
fn is_in_use(cluster: &Cluster, node: NodeId) -> bool {
    cluster
        .pods_on(node)
        .iter()
        .any(|pod| !pod.belongs_to_node())
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The percentage of a workload's replicas in the domain that has most, averaged over workloads.
fn concentration<'a>(cluster: &Cluster, domain_of: impl Fn(NodeId) -> &'a str) -> Option<f64> {
    let mut workloads = BTreeMap::<_, BTreeMap<&str, u32>>::new();
    for id in 0..cluster.node_count() as NodeId {
        for pod in cluster.pods_on(id) {
            if let Some(workload) = workload_of(pod) {
                let counts = workloads.entry(workload).or_default();
                *counts.entry(domain_of(id)).or_default() += 1;
            }
        }
    }
    mean(workloads.values().filter_map(|counts| {
        let most = *counts.values().max()?;
        let all: u32 = counts.values().sum();
        (all > 1).then(|| 100.0 * f64::from(most) / f64::from(all))
    }))
}

/// A pod's namespace, with its owner or else its application label. None for a DaemonSet's or a
/// static pod, whose spread is not the scheduler's choice.
fn workload_of(pod: &Pod) -> Option<(Name, String)> {
    let owner = pod.owner().map(|it| format!("{}/{}", it.kind, it.name));
    let label = || {
        pod.field("metadata.labels[app.kubernetes.io/name]")
            .or_else(|| pod.field("metadata.labels[app]"))
    };
    let workload = owner
        .or_else(|| label().map(String::from))
        .filter(|_| !pod.belongs_to_node())?;
    Some((pod.namespace.clone(), workload))
}
