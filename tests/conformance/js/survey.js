// Every fact and helper that the rest of the policy leaves out, as one line.

import * as berth from "./berth/index.js";

const TERMS = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const NODES = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number | boolean | undefined} value
 */
const sum = (items, value) => items.reduce((total, item) => total + Number(value(item)), 0);

/** @param {berth.Pod} pod @param {berth.Node} node */
export function survey(pod, node) {
  const [terms, tolerations] = [pod.get(TERMS), pod.get("spec.tolerations")];
  const [selection, placed] = [berth.Selection.ofTerms(terms, { includeTerminating: true }), berth.termsSelectingPod()];
  const nominees = berth.nominatedPods().filter((it) => it.field("status.nominatedNodeName") === node.name);
  const facts = {
    limits: node.limits("cpu"),
    nonZero: node.nonZeroRequested("memory"),
    added: node.lastPodAdded(),
    image: node.imageBytes("app:1"),
    rows: sum(node.podRows("spec.priority", "metadata.name"), ([priority]) => priority),
    objects: sum(node.objectRows("v1/ConfigMap@data.node", "data.size"), ([size]) => berth.parseQuantity(size)),
    selected: node.countPods(selection),
    nominated: sum(nominees, (it) => it.request("cpu")),
    affine: berth.matchesNode(pod.get(NODES), node),
    repels: sum(node.taints(), (it) => berth.repels(it, tolerations)),
    tolerated: sum(node.taints(), (it) => berth.isTolerated(it, tolerations)),
    limit: pod.limit("cpu"),
    request: pod.nonZeroRequest("memory"),
    sum: berth.requested(selection, "cpu")[0],
    own: sum(terms, (/** @type {any} */ it) => berth.matchesLabels(it.labelSelector, pod.get("metadata.labels"))),
    barred: sum(placed, (it) => it.anti && it.required && it.nodes[0]),
    weight: sum(placed, (it) => it.topologyKey === "pool" && it.weight),
    sizes: berth.selectObjects("v1/ConfigMap", { "data.node": "n0" }, "data.size").length,
  };
  return Object.entries(facts)
    .map(([name, value]) => `${name}=${Number(value)}`)
    .join(" ");
}
