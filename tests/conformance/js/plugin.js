/** @import { Node, Pod } from "./berth/index.js" */
import { Plugin, SKIP, Selection, allNodes, findObjects, getObject, now, stretch } from "./berth/index.js";
import { createObject, deleteObject, patchObject, patchStatus } from "./berth/index.js";
import { survey } from "./survey.js";

const SEAT = "metadata.annotations[example.com/seat]";
const LEDGER = { kind: "v1/ConfigMap", namespace: "default", name: "ledger" };

/** @param {Pod} pod */
const receipt = (pod) => (pod.label("mode") === "receipt" ? { ...LEDGER, name: pod.name } : undefined);

export default class Policy extends Plugin {
  label = "";
  seats = 0;
  #siblings = new Selection({});
  /** @type {Record<string, string>} */
  #weights = {};

  reads() {
    const nodes = ["node:metadata", "node:allocatable", "node:requested", "cluster:pods"];
    const surveyed = ["pod:spec", "pod:limits", "pod:nonZeroRequests", "node:spec.taints", "node:imageBytes"];
    surveyed.push("node:lastPodAdded", "node:objects:v1/ConfigMap@data.node", "cluster:nominated");
    return ["pod:metadata", "pod:requests", ...nodes, "objects:v1/ConfigMap", "time", ...surveyed];
  }

  /** @param {Pod} pod */
  preFilter(pod) {
    this.#siblings = new Selection({ app: pod.label("app") ?? "" }, pod.namespace);
    switch (pod.label("mode")) {
      case "skip":
        return SKIP;
      case "only":
        return { only: ["n1", "n2"] };
      case "later":
        return { reason: "not yet, café", unresolvable: true, retryAt: new Date(now().getTime() + 60_000) };
      case "fail":
        throw new Error("told to fail");
    }
  }

  /** @param {Pod} pod @param {Node} node */
  filter(pod, node) {
    if (pod.label("mode") === "survey") return { reason: survey(pod, node) };
    if (pod.label("mode") === "undeclared") node.field("status.nodeInfo");
    const pool = pod.label(this.label);
    if (pool && node.label(this.label) !== pool) return { reason: "wrong pool", unresolvable: true };
    if (node.free("cpu") < pod.request("cpu")) return { reason: "no room" };
    if (node.countPods(this.#siblings) >= 2) return { reason: "crowded" };
  }

  /** @param {Pod} pod */
  preScore(pod) {
    const [weights] = findObjects(LEDGER.kind, { "metadata.name": "weights" });
    if (!weights || pod.annotation("unscored") !== undefined) return SKIP;
    this.#weights = weights.data;
  }

  /** @param {Pod} pod @param {Node} node */
  score(pod, node) {
    if (pod.label("mode") === "unscorable") throw new Error("no score");
    return Number(this.#weights[node.label(this.label) ?? ""] ?? 0) + node.free("cpu");
  }

  /** @param {number[]} scores */
  normalize = (scores) => stretch(scores);

  /** @param {Pod} pod @param {Node} node */
  reserve(pod, node) {
    if (node.podFields(SEAT).length >= this.seats) return { reason: "no seat" };
    const taken = allNodes().flatMap((other) => other.podFields(SEAT)).length;
    const annotations = { "example.com/seat": `${node.name}/${taken}` };
    if (pod.label("mode") !== "ledger" || !getObject(LEDGER.kind, LEDGER.namespace, LEDGER.name))
      return { annotations };
    const wait = { object: LEDGER, timeoutMs: 60_000, until: { "data.ready": null }, asLongAs: { "data.open": "yes" } };
    return { annotations, writes: [{ object: LEDGER, patch: { data: { pod: pod.name } } }], waits: [wait] };
  }

  /** @param {Pod} pod @param {string} nodeName */
  unreserve(pod, nodeName) {
    console.info("unreserved", pod.name, "from", nodeName);
    console.log("printed", pod.name);
    const target = receipt(pod);
    if (target) deleteObject(target);
  }

  /** @param {Pod} pod */
  queueSort(pod) {
    if (pod.label("mode") === "fail") throw new Error("no key");
    return [Number(pod.label("rank") ?? 0)];
  }

  /** @param {Pod} pod */
  preEnqueue(pod) {
    if (pod.label("mode") === "held") return { reason: "held back" };
  }

  /** @param {Pod} pod @param {Node} node @param {Pod[]} pods */
  victims(pod, node, pods) {
    return pods.map((other) => ({
      eviction: /** @type {"allowed" | "forbidden" | undefined} */ (other.label("eviction")),
      cost: other.request("cpu"),
    }));
  }

  /** @param {Pod} pod @param {Node[]} rejected */
  postFilter(pod, rejected) {
    const target = receipt(pod);
    if (!target) return;
    patchObject(target, { data: { stuck: "yes" } });
    return `${rejected.length} rejected`;
  }

  /** @param {Pod} pod @param {string} nodeName */
  postBind(pod, nodeName) {
    const target = receipt(pod);
    if (!target) return;
    createObject(target, { data: { node: nodeName } });
    patchStatus({ kind: "v1/Pod", namespace: pod.namespace, name: pod.name }, { status: { message: "seated" } });
  }
}
