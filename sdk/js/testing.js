// Runs a plugin under `node --test` or any other runner. It does not check declarations; `berth plugin check` does.

/** @import { Plugin } from "./index.js" */

import { setHost } from "./host.js";
import { SKIP } from "./index.js";
import { Pod, batchOf } from "./views.js";

/**
 * `fields` has anything else, by path.
 * @typedef {Partial<Record<"labels" | "annotations" | "fields", Record<string, string>>>} Common
 * @typedef {Common & {name?: string, namespace?: string, requests?: Record<string, number>}} TestPod
 * @typedef {Common & {name: string, allocatable?: Record<string, number>, pods?: TestPod[]}} TestNode
 */

/**
 * @param {TestPod} object
 * @param {string} path
 * @returns {string | undefined}
 */
function fieldOf({ name = "pod", namespace = "default", labels, annotations, requests, fields }, path) {
  const [, outer = "", key = ""] = path.match(/^(.*?)\[(.*)\]$/) ?? [];
  const maps = { "metadata.labels": labels, "metadata.annotations": annotations, requests };
  const own = { "metadata.name": name, "metadata.namespace": namespace, ...fields };
  return (Reflect.get(own, path) ?? Reflect.get(maps, outer)?.[key])?.toString();
}

/**
 * @param {any} value
 * @param {string} path
 */
function descend(value, path) {
  for (const [, bracketed, plain] of path.matchAll(/\[([^\]]*)\]|([^.[]+)/g)) value = value?.[bracketed ?? plain];
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** What a plugin is tried on. */
export class Cluster {
  /**
   * @param {TestNode[]} nodes
   * @param {{objects?: Record<string, any>[], now?: Date}} [rest] the objects are written as in manifests
   */
  constructor(nodes, { objects = [], now = new Date("2030-01-01") } = {}) {
    this.nodes = nodes;
    this.objects = objects;
    this.now = now;
  }

  /**
   * For each node, "pass" or the reason.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   */
  filter(plugin, pod) {
    const [view, nodes] = this.#enter(pod, this.nodes);
    const prepared = plugin.preFilter(view);
    return nodes.map((node) => {
      if (prepared === SKIP) return "pass";
      if (prepared && "reason" in prepared) return prepared.reason;
      if (prepared && !prepared.only.includes(node.name)) return "not named";
      return plugin.filter(view, node)?.reason ?? "pass";
    });
  }

  /**
   * Each node's normalised score, or undefined if the plugin skips the pod.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   */
  score(plugin, pod) {
    const [view, nodes] = this.#enter(pod, this.nodes);
    if (plugin.preScore(view) === SKIP) return undefined;
    return plugin.normalize(nodes.map((node) => plugin.score(view, node)));
  }

  /**
   * Places nothing.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   * @param {string} nodeName
   */
  reserve(plugin, pod, nodeName) {
    const [view, [node]] = this.#enter(
      pod,
      this.nodes.filter(({ name }) => name === nodeName),
    );
    if (!node) throw new Error(`there is no node ${nodeName}`);
    return plugin.reserve(view, node);
  }

  /**
   * @param {Plugin} plugin
   * @param {TestPod} pod
   * @param {string} nodeName
   */
  unreserve(plugin, pod, nodeName) {
    plugin.unreserve(this.#enter(pod, [])[0], nodeName);
  }

  /**
   * Stands in for Berth during one call.
   * @param {TestPod} pod
   * @param {TestNode[]} batch
   */
  #enter(pod, batch) {
    const scope = (/** @type {boolean} */ whole) => (whole ? this.nodes : batch);
    /** @type {(kind: string, matching: Record<string, string>) => object[]} */
    const find = (kind, matching) =>
      this.objects
        .filter((object) => `${object.apiVersion}/${object.kind}` === kind)
        .filter((object) => Object.entries(matching).every(([path, value]) => descend(object, path) === value));
    let draws = 0n;
    setHost({
      podField: (path) => fieldOf(pod, path),
      nodeCount: () => this.nodes.length,
      integers(column, whole) {
        const [family, resource] = column.slice(0, -1).split("[");
        const amount = (/** @type {TestPod} */ it) => (resource === "pods" ? 1 : (it.requests?.[resource] ?? 0));
        return scope(whole).map(({ allocatable = {}, pods = [] }) =>
          family === "allocatable" ? (allocatable[resource] ?? 0) : pods.reduce((sum, it) => sum + amount(it), 0),
        );
      },
      texts: (column, whole) =>
        scope(whole).map((node) => {
          if (!column.startsWith("pods:")) return fieldOf(node, column);
          const rows = (node.pods ?? []).map((it) => [fieldOf(it, column.slice("pods:".length))]);
          return JSON.stringify(rows.filter(([value]) => value !== undefined));
        }),
      countPods(selection, whole) {
        const [{ labelSelector, namespaces }] = JSON.parse(selection).terms;
        const matches = (/** @type {TestPod} */ { labels = {}, namespace = "default" }) =>
          (!namespaces || namespaces.includes(namespace)) &&
          Object.entries(labelSelector.matchLabels).every(([key, value]) => labels[key] === value);
        return scope(whole).map(({ pods = [] }) => pods.filter(matches).length);
      },
      getObject: (kind, namespace, name) =>
        JSON.stringify(find(kind, { "metadata.namespace": namespace, "metadata.name": name })[0]),
      findObjects: (kind, matching) => JSON.stringify(find(kind, matching)),
      now: () => this.now.getTime(),
      random: () => BigInt.asUintN(64, ++draws * 0x9e3779b97f4a7c15n),
    });
    return /** @type {const} */ ([new Pod(), batchOf(batch.length)]);
  }
}
