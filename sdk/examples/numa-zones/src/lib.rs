//! Sends a Guaranteed pod only to a node with one NUMA zone that can hold it, so that a kubelet
//! with the `single-numa-node` policy admits it.

use std::collections::BTreeMap;

use berth_sdk::k8s::Quantity;
use berth_sdk::{
    BatchFilter, BatchScore, Node, Nodes, Plugin, Pod, PreFilter, Rejection, Reservation, Reserve,
    Reserved, Result, Verdict, Verdicts,
};
use serde::Deserialize;

/// Each node's exporter writes one of these, with the node's name.
const TOPOLOGY: &str = "topology.node.k8s.io/v1alpha2/NodeResourceTopology@metadata.name";
const ZONE: &str = "example.com/numa-zone";
const NO_ZONE: &str = "node(s) had no NUMA zone with room";

type Requests = BTreeMap<String, i64>;

#[derive(Deserialize)]
struct NumaZones;

#[derive(Deserialize)]
struct Zone {
    name: String,
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    allocatable: Quantity,
    available: Quantity,
}

enum Fit {
    /// The node reports no zones, so any placement will do.
    Anywhere,
    /// The emptiest zone that holds the pod, with the share of it that would stay free.
    In(String, f64),
    Nowhere,
}

berth_sdk::export!(NumaZones: BatchFilter, BatchScore, Reserve);

impl Plugin for NumaZones {
    const READS: &[&str] = &["pod:status.qosClass", "pod:requests", "node:pods"];

    fn reads(&self) -> Vec<String> {
        vec![format!("node:objects:{TOPOLOGY}")]
    }
}

/// None for a pod that the kubelet does not align.
fn aligned_requests(pod: &Pod) -> Result<Option<Requests>> {
    let is_aligned = pod.field("status.qosClass") == Some("Guaranteed");
    is_aligned.then(|| pod.get("requests")).transpose()
}

fn fit(requests: &Requests, node: Node) -> Result<Fit> {
    let Some((zones,)) = node
        .object_rows::<(Vec<Zone>,)>(TOPOLOGY, &["zones"])?
        .pop()
    else {
        return Ok(Fit::Anywhere);
    };
    let residents = node.pod_rows(&[&format!("metadata.annotations[{ZONE}]"), "requests"])?;
    let has = |zone: &Zone, name: &str| zone.resources.iter().any(|it| it.name == name);
    // A resource that some zone has, such as a GPU, must come from the pod's own zone.
    let is_equipped = |zone: &&Zone| {
        requests
            .keys()
            .all(|name| has(zone, name) || !zones.iter().any(|other| has(other, name)))
    };
    let shares = zones
        .iter()
        .filter(is_equipped)
        .map(|zone| (share_left(zone, requests, &residents), zone.name.clone()));
    Ok(match shares.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((share, zone)) if share >= 0.0 => Fit::In(zone, share),
        _ => Fit::Nowhere,
    })
}

/// The least share of any requested resource that would stay free. It is negative if the pod does not fit.
fn share_left(zone: &Zone, requests: &Requests, residents: &[(String, Requests)]) -> f64 {
    let share = |resource: &Resource| {
        let unit = if resource.name == "cpu" { 1000.0 } else { 1.0 };
        let in_zone = residents.iter().filter(|(name, _)| *name == zone.name);
        let promised: f64 = in_zone
            .filter_map(|(_, it)| it.get(&resource.name))
            .map(|it| *it as f64)
            .sum();
        // The exporter lags behind the scheduler, so `available` may leave out the latest pods.
        let total = resource.allocatable.0 * unit;
        let free = (resource.available.0 * unit).min(total - promised);
        Some((free - *requests.get(&resource.name)? as f64) / total.max(1.0))
    };
    zone.resources.iter().filter_map(share).fold(1.0, f64::min)
}

impl BatchFilter for NumaZones {
    type State = Requests;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Requests>> {
        Ok(aligned_requests(pod)?.map_or(PreFilter::Skip, PreFilter::Proceed))
    }

    fn filter_batch(&self, requests: &Requests, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let verdict = |fit| Verdict::require(!matches!(fit, Fit::Nowhere), NO_ZONE);
        nodes
            .iter()
            .map(|node| fit(requests, node).map(verdict))
            .collect()
    }
}

impl BatchScore for NumaZones {
    type State = Requests;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Requests>> {
        aligned_requests(pod)
    }

    fn score_batch(&self, requests: &Requests, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let score = |fit| match fit {
            Fit::In(_, share) => share * 100.0,
            Fit::Anywhere | Fit::Nowhere => 0.0,
        };
        nodes
            .iter()
            .map(|node| fit(requests, node).map(score))
            .collect()
    }
}

impl Reserve for NumaZones {
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved> {
        let fit = aligned_requests(pod)?.map_or(Ok(Fit::Anywhere), |it| fit(&it, node))?;
        Ok(match fit {
            Fit::Anywhere => Reserved::Accept(Reservation::default()),
            Fit::In(zone, _) => Reserved::Accept(Reservation::default().annotate(ZONE, zone)),
            Fit::Nowhere => Reserved::Reject(Rejection::new(NO_ZONE)),
        })
    }
}

#[test]
fn a_pod_must_fit_in_one_zone() {
    use berth_sdk::testing::{Cluster, json, requesting};

    let zone = |name, free| json!({"name": name, "resources": [{"name": "cpu", "allocatable": "4", "available": free}]});
    let mut cluster = Cluster::new();
    for (name, free) in [("split", ["2", "2"]), ("whole", ["0", "4"])] {
        let topology =
            json!({"metadata": {"name": name}, "zones": [zone("0", free[0]), zone("1", free[1])]});
        cluster = cluster.node(name, json!({})).object(
            "topology.node.k8s.io/v1alpha2/NodeResourceTopology",
            topology,
        );
    }
    let mut pod = requesting(json!({"cpu": "3"}));
    assert_eq!(cluster.filter(&NumaZones, pod.clone()), ["pass", "pass"]);
    pod["status"]["qosClass"] = "Guaranteed".into();
    assert_eq!(cluster.filter(&NumaZones, pod.clone()), [NO_ZONE, "pass"]);
    assert_eq!(cluster.scores(&NumaZones, pod), [0.0, 25.0]);
}
