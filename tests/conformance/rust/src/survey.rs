//! Every fact and helper that the rest of the policy leaves out, as one line.

use berth_sdk::k8s::{NodeSelector, PodAffinityTerm, Quantity, Taint, Toleration};
use berth_sdk::pods::{self, Selection};
use berth_sdk::{Node, Pod, Result, objects};

const TERMS: &str = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const NODES: &str = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";

pub fn of(pod: &Pod, node: Node) -> Result<String> {
    let (batch, position) = node.in_batch();
    let terms: Vec<PodAffinityTerm> = pod.get(TERMS)?;
    let labels = pod.get("metadata.labels")?;
    let own = terms
        .iter()
        .filter_map(|it| it.label_selector.as_ref())
        .filter(|it| it.matches(&labels))
        .count();
    let selection = Selection::of_terms(terms).with_terminating();
    let rows: Vec<(i64, String)> = node.pod_rows(&["spec.priority", "metadata.name"])?;
    let racks: Vec<(Quantity,)> = node.object_rows("v1/ConfigMap@data.node", &["data.size"])?;
    let mut nominees = pods::nominated();
    nominees.retain(|it| it.field("status.nominatedNodeName") == Some(node.name()));
    let affine = pod.get::<NodeSelector>(NODES)?.select(batch)[position];
    let taints = Taint::list(node.field("spec.taints"))?;
    let tolerations: Vec<Toleration> = pod.get("spec.tolerations")?;
    let placed = pods::terms_selecting_pod();
    let sizes: Vec<String> = objects::select("v1/ConfigMap", &[("data.node", "n0")], "data.size")?;
    let facts = [
        ("limits", node.limits("cpu")),
        ("nonZero", node.non_zero_requested("memory")),
        ("added", node.last_pod_added()),
        ("image", node.image_bytes("app:1")),
        ("rows", rows.iter().map(|(priority, _)| priority).sum()),
        ("objects", racks.iter().map(|(size,)| size.0 as i64).sum()),
        ("selected", batch.count_pods(&selection)[position].into()),
        (
            "nominated",
            nominees.iter().map(|it| it.request("cpu")).sum(),
        ),
        ("affine", affine.into()),
        (
            "repels",
            taints.iter().filter(|it| it.repels(&tolerations)).count() as i64,
        ),
        (
            "tolerated",
            taints
                .iter()
                .filter(|it| it.is_tolerated(&tolerations))
                .count() as i64,
        ),
        ("limit", pod.limit("cpu")),
        ("request", pod.non_zero_request("memory")),
        ("sum", pods::requested(&selection, &["cpu"])[0]),
        ("own", own as i64),
        (
            "barred",
            placed
                .iter()
                .filter(|it| it.anti && it.required)
                .map(|it| it.nodes[0] as i64)
                .sum(),
        ),
        (
            "weight",
            placed
                .iter()
                .filter(|it| it.topology_key == "pool")
                .map(|it| it.weight as i64)
                .sum(),
        ),
        ("sizes", sizes.len() as i64),
    ];
    Ok(facts
        .map(|(name, value)| format!("{name}={value}"))
        .join(" "))
}
