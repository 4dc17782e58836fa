// Runs a plugin under `node --test` or any other runner.
// Berth itself answers the plugin's reads, so one that is not declared throws here too.

/** @import { Plugin } from "./index.js" */

import { spawnSync } from "node:child_process";

import { setHost } from "./host.js";
import { SKIP } from "./index.js";
import { Pod, batchOf } from "./views.js";

// The Berth that wrote this copy of the SDK.
const PROGRAM = "{{berth}}";

/**
 * `fields` has anything else by path, and a whole manifest under the empty path.
 * @typedef {Partial<Record<"labels" | "annotations" | "fields", Record<string, string>>>} Common
 * @typedef {Common & {name?: string, namespace?: string, requests?: Record<string, number>}} TestPod
 * @typedef {Common & {name: string, allocatable?: Record<string, number>, pods?: TestPod[], nominated?: TestPod[]}} TestNode
 */

/** @param {TestPod & Partial<TestNode>} object */
function flatten({ name, namespace, labels, annotations, requests, allocatable, fields }) {
  const maps = { "metadata.labels": labels, "metadata.annotations": annotations, requests, allocatable };
  const members = Object.entries(maps).flatMap(([outer, map = {}]) =>
    Object.entries(map).map(([key, value]) => [`${outer}[${key}]`, String(value)]),
  );
  return { "metadata.name": name, "metadata.namespace": namespace, ...Object.fromEntries(members), ...fields };
}

/**
 * @param {object} scene
 * @param {string} question
 * @param {unknown[]} args
 */
function ask(scene, question, ...args) {
  const input = JSON.stringify([scene, { [question]: args }]);
  const answer = spawnSync(PROGRAM, ["plugin", "answer"], { input, encoding: "utf8", maxBuffer: Infinity });
  if (answer.status !== 0) throw new Error(answer.stderr?.trim() || `${answer.error}; run \`berth plugin sdk .\``);
  return JSON.parse(answer.stdout) ?? undefined;
}

/** What a plugin is tried on. No call places a pod or changes an object. */
export class Cluster {
  /**
   * What the last call asked for, each as "VERB KIND NAMESPACE/NAME BODY".
   * @type {string[]}
   */
  writes = [];

  /**
   * @param {TestNode[]} nodes
   * @param {{objects?: Record<string, any>[], now?: Date, kubernetes?: string}} [rest]
   *   the objects are written as in manifests, and `kubernetes` is the version to decide as
   */
  constructor(nodes, { objects = [], now = new Date("2030-01-01"), kubernetes = "1.34" } = {}) {
    this.nodes = nodes;
    this.objects = objects;
    this.now = now;
    this.kubernetes = kubernetes;
  }

  /**
   * The pod's key.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   */
  queueSort(plugin, pod) {
    return plugin.queueSort(this.#enter(plugin, "queue-sort", pod).view);
  }

  /**
   * Either "pass", or why the pod is held back.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   */
  preEnqueue(plugin, pod) {
    return plugin.preEnqueue(this.#enter(plugin, "pre-enqueue", pod).view)?.reason ?? "pass";
  }

  /**
   * For each node, "pass" or the reason.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   */
  filter(plugin, pod) {
    const prepared = this.#preFilter(plugin, pod);
    const { view, nodes } = this.#enter(plugin, "filter", pod, [...this.nodes.keys()]);
    return nodes.map((node, position) => {
      if (prepared === SKIP) return "pass";
      if (prepared && "reason" in prepared) return prepared.reason;
      if (prepared && !prepared.only.includes(this.nodes[position].name)) return "not named";
      return plugin.filter(view, node)?.reason ?? "pass";
    });
  }

  /**
   * Each node's normalised score, or undefined if the plugin skips the pod.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   */
  score(plugin, pod) {
    this.#preFilter(plugin, pod);
    const { view, nodes } = this.#enter(plugin, "score", pod, [...this.nodes.keys()]);
    if (plugin.preScore(view) === SKIP) return undefined;
    const scores = plugin.normalize(nodes.map((node) => plugin.score(view, node)));
    if (!scores.every((score) => score >= 0 && score <= 100)) throw new RangeError("a score must be from 0 to 100");
    return scores;
  }

  /**
   * An answer for each of the node's `pods`, in the order of that list.
   * @param {Plugin} plugin
   * @param {TestPod} pod
   * @param {string} nodeName
   */
  victims(plugin, pod, nodeName) {
    this.#preFilter(plugin, pod);
    const { view, nodes, scene } = this.#enter(plugin, "victims", pod, this.#named([nodeName]));
    /** @type {number[]} */
    const positions = ask(scene, "victims");
    const others = positions.map((_, id) => new Pod(id));
    const answers = plugin.victims(view, nodes[0], others);
    if (answers.length !== others.length) throw new Error("it must answer for each pod");
    return positions.map((_, position) => answers[positions.indexOf(position)]);
  }

  /**
   * @param {Plugin} plugin
   * @param {TestPod} pod
   * @param {string[]} rejected the nodes that the plugin's own `filter` has ruled out
   */
  postFilter(plugin, pod, ...rejected) {
    this.#preFilter(plugin, pod);
    const { view, nodes } = this.#enter(plugin, "post-filter", pod, this.#named(rejected));
    return plugin.postFilter(view, nodes);
  }

  /**
   * @param {Plugin} plugin
   * @param {TestPod} pod
   * @param {string} nodeName
   */
  reserve(plugin, pod, nodeName) {
    this.#preFilter(plugin, pod);
    const { view, nodes } = this.#enter(plugin, "reserve", pod, this.#named([nodeName]));
    return plugin.reserve(view, nodes[0]);
  }

  /**
   * @param {Plugin} plugin
   * @param {TestPod} pod
   * @param {string} nodeName
   */
  unreserve(plugin, pod, nodeName) {
    plugin.unreserve(this.#enter(plugin, "unreserve", pod).view, nodeName);
  }

  /**
   * @param {Plugin} plugin
   * @param {TestPod} pod
   * @param {string} nodeName
   */
  postBind(plugin, pod, nodeName) {
    plugin.postBind(this.#enter(plugin, "post-bind", pod).view, nodeName);
  }

  /**
   * @param {Plugin} plugin
   * @param {TestPod} pod
   */
  #preFilter(plugin, pod) {
    return plugin.preFilter(this.#enter(plugin, "pre-filter", pod).view);
  }

  /** @param {string[]} names */
  #named(names) {
    const unknown = names.find((name) => !this.nodes.some((node) => node.name === name));
    if (unknown !== undefined) throw new Error(`there is no node ${unknown}`);
    return [...this.nodes.keys()].filter((position) => names.includes(this.nodes[position].name));
  }

  /**
   * Passes the reads of one call to Berth, with this cluster.
   * @param {Plugin} plugin
   * @param {string} point
   * @param {TestPod} pod
   * @param {number[]} batch
   */
  #enter(plugin, point, pod, batch = []) {
    const scene = {
      point,
      declared: plugin.reads(),
      pod: flatten(pod),
      nodes: this.nodes.map((it) => ({
        fields: flatten(it),
        pods: it.pods?.map(flatten),
        nominated: it.nominated?.map(flatten),
      })),
      objects: this.objects.map((it) => [`${it.apiVersion}/${it.kind}`, { "": JSON.stringify(it) }]),
      batch,
      kubernetes: this.kubernetes,
    };
    let draws = 0n;
    this.writes = [];
    setHost({
      podField: (path) => ask(scene, "pod-field", path),
      nodeCount: () => ask(scene, "node-count"),
      integers: (column, whole) => ask(scene, "integers", column, whole),
      texts: (column, whole) => Array.from(ask(scene, "texts", column, whole), (text) => text ?? undefined),
      countPods: (selection, whole) => ask(scene, "count-pods", selection, whole),
      terms: () => ask(scene, "terms"),
      requested: (selection, resources) => ask(scene, "requested", selection, resources),
      nominated: () => ask(scene, "nominated"),
      otherPodField: (id, path) => ask(scene, "other-pod-field", id, path),
      getObject: (kind, namespace, name) => ask(scene, "object", kind, namespace, name),
      findObjects: (kind, matching, select) => ask(scene, "find-objects", kind, Object.entries(matching), select),
      write: (verb, kind, namespace, name, body) => {
        ask(scene, "write", verb, kind, namespace, name, body);
        this.writes.push(`${verb} ${kind} ${namespace}/${name} ${body}`.trim());
      },
      now: () => ask(scene, "now") ?? this.now.getTime(),
      random: () => ask(scene, "random") ?? BigInt.asUintN(64, ++draws * 0x9e3779b97f4a7c15n),
      feature: (name) => ask(scene, "feature", name),
    });
    return { view: new Pod(), nodes: batchOf(batch.length), scene };
  }
}
