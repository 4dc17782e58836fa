/** @import { Node, Pod } from "./berth/index.js" */
import { Plugin } from "./berth/index.js";

/** Its public fields are the plugin's configuration. */
export default class Policy extends Plugin {
  /** A label that a node must have. */
  require = "";

  reads() {
    return ["pod:metadata.labels", "node:metadata.labels"];
  }

  /** @param {Pod} pod @param {Node} node */
  filter(pod, node) {
    if (this.require && node.label(this.require) === undefined) {
      return { reason: "node(s) lacked the required label" };
    }
  }

  /** @param {Pod} pod @param {Node} node */
  score(pod, node) {
    return node.label("example.com/spot") === "true" ? 100 : 0;
  }
}
