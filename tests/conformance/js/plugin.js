/** @import { Node, Pod } from "./berth/index.js" */
import { Plugin, SKIP, Selection, allNodes, findObjects, getObject, now, stretch } from "./berth/index.js";

const SEAT = "metadata.annotations[example.com/seat]";
const LEDGER = { kind: "v1/ConfigMap", namespace: "default", name: "ledger" };

export default class Policy extends Plugin {
  label = "";
  seats = 0;
  #siblings = new Selection({});
  /** @type {Record<string, string>} */
  #weights = {};

  reads() {
    const nodes = ["node:metadata", "node:allocatable", "node:requested", "cluster:pods"];
    return ["pod:metadata", "pod:requests", ...nodes, "objects:v1/ConfigMap", "time"];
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
  }
}
