//! How full the nodes are, and how well each workload's replicas are spread.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, Name, NodeId, Pod};
use serde::{Deserialize, Serialize};

const ZONE: &str = "metadata.labels[topology.kubernetes.io/zone]";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub nodes_in_use: usize,
    /// CPU, memory, and whatever else a placed pod asks for.
    pub resources: Vec<Resource>,
    /// The mean share of a workload's replicas that its fullest node has. None without any of two or more.
    pub percent_on_one_node: Option<f64>,
    pub percent_in_one_zone: Option<f64>,
    #[serde(skip)]
    pub nodes: Vec<NodeUsage>,
}

/// Requests as a percentage of what is allocatable.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub name: String,
    pub percent: f64,
    pub fullest_node_percent: f64,
    /// The standard deviation between nodes.
    pub deviation: f64,
}

pub struct NodeUsage {
    pub name: Name,
    pub zone: String,
    pub pods: usize,
    /// Requested and allocatable.
    pub amounts: BTreeMap<String, (i64, i64)>,
}

impl Usage {
    pub fn of(cluster: &Cluster) -> Self {
        let requested = cluster
            .placements()
            .flat_map(|it| it.pod.requests.iter().map(|(name, _)| name));
        let others: BTreeSet<_> = requested
            .filter(|name| !["cpu", "memory"].contains(name))
            .collect();
        let names: Vec<_> = ["cpu", "memory"].into_iter().chain(others).collect();
        let mut nodes: Vec<_> = (0..)
            .zip(cluster.nodes())
            .map(|(id, node)| {
                let amounts = names.iter().map(|name| {
                    (
                        (*name).into(),
                        (
                            cluster.requested(&node.name, name),
                            node.allocatable.get(name),
                        ),
                    )
                });
                let zone = node.field(ZONE).unwrap_or_default().into();
                NodeUsage {
                    name: node.name.clone(),
                    zone,
                    pods: cluster.pods_on(id).len(),
                    amounts: amounts.collect(),
                }
            })
            .collect();
        let has_zones = nodes.iter().any(|node| !node.zone.is_empty());
        let percent_on_one_node = concentration(cluster, |id| &*nodes[id as usize].name);
        let percent_in_one_zone =
            concentration(cluster, |id| &nodes[id as usize].zone).filter(|_| has_zones);
        nodes.sort_by(|a, b| (&a.zone, &a.name).cmp(&(&b.zone, &b.name)));
        Self {
            nodes_in_use: nodes.iter().filter(|node| node.pods > 0).count(),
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
        let mut figures = vec![(
            "nodes in use".into(),
            format!("{} of {}", self.nodes_in_use, self.nodes.len()),
        )];
        for Resource {
            name,
            percent,
            fullest_node_percent,
            deviation,
        } in &self.resources
        {
            figures.push((format!("{name} requested"), format!("{percent:.1}%")));
            figures.push((
                format!("{name} on the fullest node"),
                format!("{fullest_node_percent:.1}%"),
            ));
            figures.push((
                format!("{name}, deviation between nodes"),
                format!("{deviation:.1}%"),
            ));
        }
        for (domain, percent) in [
            ("node", self.percent_on_one_node),
            ("zone", self.percent_in_one_zone),
        ] {
            figures.extend(percent.map(|it| {
                (
                    format!("replicas that share one {domain}"),
                    format!("{it:.1}%"),
                )
            }));
        }
        figures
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

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

fn concentration<'a>(cluster: &Cluster, domain_of: impl Fn(NodeId) -> &'a str) -> Option<f64> {
    let mut workloads = BTreeMap::<_, BTreeMap<&str, u32>>::new();
    for id in 0..cluster.node_count() as NodeId {
        for workload in cluster
            .pods_on(id)
            .iter()
            .filter_map(|pod| workload_of(pod))
        {
            *workloads
                .entry(workload)
                .or_default()
                .entry(domain_of(id))
                .or_default() += 1;
        }
    }
    mean(workloads.values().filter_map(|counts| {
        let (fullest, all) = (*counts.values().max()?, counts.values().sum::<u32>());
        (all > 1).then(|| 100.0 * f64::from(fullest) / f64::from(all))
    }))
}

/// A pod's owner, or else its application. Pods that belong to their node count for none.
fn workload_of(pod: &Pod) -> Option<(Name, String)> {
    #[derive(Deserialize)]
    struct Owner {
        kind: String,
        name: String,
    }
    let owners = pod
        .field("metadata.ownerReferences")
        .and_then(|json| serde_json::from_str::<Vec<Owner>>(&json).ok());
    let owner = owners
        .into_iter()
        .flatten()
        .next()
        .map(|Owner { kind, name }| format!("{kind}/{name}"));
    let label = || {
        pod.field("metadata.labels[app.kubernetes.io/name]")
            .or_else(|| pod.field("metadata.labels[app]"))
    };
    let workload = owner
        .or_else(|| label().map(String::from))
        .filter(|_| !pod.belongs_to_node())?;
    Some((pod.namespace.clone(), workload))
}
