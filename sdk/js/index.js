// Write Berth scheduler plugins in JavaScript or TypeScript: the default export of plugin.js or plugin.ts is a
// class that extends Plugin.

import { Node, Pod } from "./views.js";

export { Node, Pod };
export { isTolerated, matchesLabels, matchesNode, parseQuantity, repels } from "./rules.js";
export { Selection, allNodes, nominatedPods, requested, termsSelectingPod } from "./views.js";
export { createObject, deleteObject, findObjects, getObject, now, patchObject, patchStatus } from "./world.js";
export { feature, random, selectObjects } from "./world.js";

/**
 * Why a pod cannot go to a node.
 * @typedef {object} Rejection
 * @property {string} reason counted over the nodes in the pod's message, as in "3 node(s) were too far away"
 * @property {boolean} [unresolvable] removing pods from the node cannot help, so preemption need not try
 * @property {Date} [retryAt] when to try the pod again, even if nothing has changed
 * @property {boolean} [transient] it will end by itself, as when a volume is still being detached
 */

/**
 * What `victims` says of one pod. An empty answer leaves it to priority.
 * @typedef {object} Candidate
 * @property {"by-priority" | "allowed" | "forbidden"} [eviction] "allowed" holds whatever the pod's priority
 * @property {number} [cost] from 0 up; the costliest pods are spared first, and the cheapest node is chosen
 * @property {Date} [retryAt] when a ban on eviction ends by itself
 */

/** @typedef {import("./world.js").ObjectRef} ObjectRef */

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
 * What `preFilter` stores in private fields is there for the pod's `filter`, `score` and `reserve` calls, and
 * what `preScore` stores for `score`. Keep nothing else: Berth skips calls whose results it has cached.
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
   * At most 8 numbers, compared in turn. The lowest key goes first; priority and time waited break ties.
   * @param {Pod} pod
   * @returns {number[]}
   */
  queueSort(pod) {
    return [];
  }

  /**
   * A rejection holds the pod back until a declared read changes.
   * @param {Pod} pod
   * @returns {Rejection | void}
   */
  preEnqueue(pod) {}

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
   * One answer for each of the node's pods, which come least important first. Reading them needs node:pods.
   * @param {Pod} pod
   * @param {Node} node
   * @param {Pod[]} pods
   * @returns {Candidate[]}
   */
  victims(pod, node, pods) {
    return pods.map(() => ({}));
  }

  /**
   * No node fits, and preemption makes no room. It may ask for writes, and add a sentence to the pod's message.
   * @param {Pod} pod
   * @param {Node[]} rejected the nodes that this plugin ruled out
   * @returns {string | void}
   */
  postFilter(pod, rejected) {}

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
   * Hears that a reservation was dropped, and its annotations with it. It may ask for writes.
   * @param {Pod} pod
   * @param {string} nodeName
   */
  unreserve(pod, nodeName) {}

  /**
   * Hears that a pod is bound. It may ask for writes, and is called again if those fail.
   * @param {Pod} pod
   * @param {string} nodeName
   */
  postBind(pod, nodeName) {}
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
