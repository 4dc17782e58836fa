// Avoids nodes near a maintenance window. A node's annotation has it as START/END, in ISO 8601.

/** @import { Node, Pod } from "./berth/index.js" */
import { Plugin, now } from "./berth/index.js";

const MINUTE = 60_000;

export default class MaintenanceWindow extends Plugin {
  annotation = "example.com/maintenance";
  /** No pod starts on a node this close to its window. */
  marginMinutes = 60;
  /** A window further away than this does not lower the score. */
  horizonMinutes = 24 * 60;

  validate() {
    if (this.horizonMinutes <= 0) throw new RangeError("horizonMinutes must be above 0");
  }

  reads() {
    return [`node:metadata.annotations[${this.annotation}]`, "time"];
  }

  /** @param {Pod} pod @param {Node} node */
  filter(pod, node) {
    const window = this.#nextWindow(node);
    if (window && window.minutesAway < this.marginMinutes) {
      return { reason: "node(s) were near a maintenance window", unresolvable: true, retryAt: window.end };
    }
  }

  /** @param {Pod} pod @param {Node} node */
  score(pod, node) {
    const minutesAway = this.#nextWindow(node)?.minutesAway ?? Infinity;
    return 100 * Math.min(Math.max(minutesAway / this.horizonMinutes, 0), 1);
  }

  /**
   * A window that is over, or cannot be read, counts as none.
   * @param {Node} node
   */
  #nextWindow(node) {
    const [start, end] = node.annotation(this.annotation)?.split("/").map(Date.parse) ?? [];
    if (!(start < end)) return undefined;
    const time = now().getTime();
    return time < end ? { minutesAway: (start - time) / MINUTE, end: new Date(end) } : undefined;
  }
}
