"""Every fact and helper that the rest of the policy leaves out, as one line."""

import berth

TERMS = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution"
NODES = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"


def survey(pod: berth.Pod, node: berth.Node) -> str:
    terms, tolerations = pod.get(TERMS), pod.get("spec.tolerations")
    selection, placed = berth.Selection.of_terms(terms, include_terminating=True), berth.terms_selecting_pod()
    nominees = [it for it in berth.nominated_pods() if it.field("status.nominatedNodeName") == node.name]
    racks = node.object_rows("v1/ConfigMap@data.node", "data.size")
    facts: dict[str, float] = {
        "limits": node.limits("cpu"),
        "nonZero": node.non_zero_requested("memory"),
        "added": node.last_pod_added(),
        "image": node.image_bytes("app:1"),
        "rows": sum(priority for priority, _ in node.pod_rows("spec.priority", "metadata.name")),
        "objects": sum(berth.parse_quantity(size) or 0 for (size,) in racks),
        "selected": node.count_pods(selection),
        "nominated": sum(it.request("cpu") for it in nominees),
        "affine": berth.matches_node(pod.get(NODES), node),
        "repels": sum(berth.repels(it, tolerations) for it in node.taints()),
        "tolerated": sum(berth.is_tolerated(it, tolerations) for it in node.taints()),
        "limit": pod.limit("cpu"),
        "request": pod.non_zero_request("memory"),
        "sum": berth.requested(selection, "cpu")[0],
        "own": sum(berth.matches_labels(it["labelSelector"], pod.get("metadata.labels")) for it in terms),
        "barred": sum(it.nodes[0] for it in placed if it.anti and it.required),
        "weight": sum(it.weight for it in placed if it.topology_key == "pool"),
        "sizes": len(berth.select_objects("v1/ConfigMap", {"data.node": "n0"}, "data.size")),
    }
    return " ".join(f"{name}={int(value)}" for name, value in facts.items())
