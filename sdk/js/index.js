// Write Berth scheduler plugins in JavaScript: the default export of plugin.js is a class that extends Plugin.

/** @import { Node, Pod } from "./views.js" */

export { Node, Pod, Selection, allNodes, findObjects, getObject, now, random } from "./views.js";

/**
 * Why a pod cannot go to a node.
 * @typedef {object} Rejection
 * @property {string} reason counted over the nodes in the pod's message, as in "3 node(s) were too far away"
 * @property {boolean} [unresolvable] removing pods from the node cannot help, so preemption need not try
 * @property {Date} [retryAt] when to try the pod again, even if nothing has changed
 */

/** @typedef {{kind: string, namespace: string, name: string}} ObjectRef */

/**
 * Holds the binding back. Each record goes from a field to its value, or to null for any value.
 * @typedef {object} Wait
 * @property {ObjectRef} object
 * @property {number} timeoutMs
 * @property {Record<string, string | null>} until
 * @property {Record<string, string | null>} [asLongAs]
 */

/**
 * What must happen for the pod to be bound.
 * @typedef {object} Reservation
 * @property {Record<string, string>} [annotations] seen by other pods' attempts at once
 * @property {{object: ObjectRef, patch: object}[]} [writes] JSON merge patches, which must be granted
 * @property {Wait[]} [waits]
 */

/** Makes `preFilter` pass every node, and `preScore` leave the pod unscored. */
export const SKIP = "skip";

/**
 * Override the methods that you need. The public fields are the configuration, and their values the defaults.
 *
 * What `preFilter` stores in private fields is there for the `filter` calls that follow, and likewise for
 * `preScore` and `score`. Keep nothing else: Berth skips calls whose results it has cached.
 * An exception is a failure of the plugin. The console writes to the scheduler's log.
 */
export class Plugin {
  /**
   * Such as "pod:metadata.labels[team]". Berth refuses other reads, and caches by these.
   * @returns {string[]}
   */
  reads() {
    return [];
  }

  /** Throws if the configuration has the right shape and makes no sense. */
  validate() {}

  /**
   * Runs once before a pod's `filter` calls. `only` names the nodes to go on with.
   * @param {Pod} pod
   * @returns {typeof SKIP | {only: string[]} | Rejection | void}
   */
  preFilter(pod) {}

  /**
   * Returns nothing if the pod may run on the node.
   * @param {Pod} pod
   * @param {Node} node
   * @returns {Rejection | void}
   */
  filter(pod, node) {}

  /**
   * Runs once before a pod's `score` calls.
   * @param {Pod} pod
   * @returns {typeof SKIP | void}
   */
  preScore(pod) {}

  /**
   * From 0 to 100, or any finite number if the plugin has `normalize`.
   * @param {Pod} pod
   * @param {Node} node
   * @returns {number}
   */
  score(pod, node) {
    return 0;
  }

  /**
   * Maps the raw scores of all feasible nodes to 0 to 100. See `stretch`.
   * @param {number[]} scores
   */
  normalize(scores) {
    return scores;
  }

  /**
   * Claims something on the chosen node. Read what is in use with `Node.podFields`.
   * @param {Pod} pod
   * @param {Node} node
   * @returns {Reservation | Rejection}
   */
  reserve(pod, node) {
    return {};
  }

  /**
   * Hears that a reservation was dropped, with its annotations and writes.
   * @param {Pod} pod
   * @param {string} nodeName
   */
  unreserve(pod, nodeName) {}
}

/** @param {unknown} value */
const typeOf = (value) => (Array.isArray(value) ? "list" : value === null ? "null" : typeof value);

/**
 * Builds a plugin as Berth does. Each value must have its default's type, unless that is undefined or null.
 * @template {Plugin} T
 * @param {new () => T} Class
 * @param {Record<string, unknown>} [config]
 */
export function configure(Class, config = {}) {
  const plugin = new Class();
  const defaults = new Map(Object.entries(plugin));
  for (const [key, value] of Object.entries(config)) {
    const expected = typeOf(defaults.get(key) ?? value);
    if (!defaults.has(key)) {
      const known = [...defaults.keys()].map((name) => `\`${name}\``).join(", ");
      throw new TypeError(`unknown field \`${key}\`, expected one of ${known}`);
    } else if (typeOf(value) !== expected) {
      throw new TypeError(`${key}: expected ${expected}, and found ${JSON.stringify(value)}`);
    }
  }
  Object.assign(plugin, config).validate();
  return plugin;
}

/**
 * The lowest becomes 0 and the highest 100. Equal scores all become 0.
 * @param {number[]} scores
 */
export function stretch(scores) {
  const low = scores.reduce((a, b) => (b < a ? b : a), Infinity);
  const span = scores.reduce((a, b) => (b > a ? b : a), -Infinity) - low || 1;
  return scores.map((score) => ((score - low) / span) * 100);
}
