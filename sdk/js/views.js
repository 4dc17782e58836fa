// The pod, the nodes and the rest of the cluster. Each fact is fetched once in a call.

import { host } from "./host.js";

/**
 * @template T
 * @param {(key: string) => T} fetch
 * @returns {(key: string) => T}
 */
function lazy(fetch) {
  const known = Object.create(null);
  return (key) => (key in known ? known[key] : (known[key] = fetch(key)));
}

/** The pod being scheduled. */
export class Pod {
  #field = lazy((path) => host.podField(path));
  #label = lazy((key) => host.podField(`metadata.labels[${key}]`));
  #request = lazy((resource) => Number(host.podField(`requests[${resource}]`) ?? 0));

  /** Reads pod:metadata.name. */
  get name() {
    return this.#field("metadata.name") ?? "";
  }

  /** Reads pod:metadata.namespace. */
  get namespace() {
    return this.#field("metadata.namespace") ?? "";
  }

  /**
   * A string as it is, anything else as JSON.
   * @param {string} path such as "spec.priorityClassName"
   */
  field(path) {
    return this.#field(path);
  }

  /** @param {string} key */
  label(key) {
    return this.#label(key);
  }

  /** @param {string} key */
  annotation(key) {
    return this.#field(`metadata.annotations[${key}]`);
  }

  /**
   * In millicores for "cpu", and otherwise in whole units. Reads pod:requests.
   * @param {string} resource
   */
  request(resource) {
    return this.#request(resource);
  }
}

/** Picks pods for `Node.countPods`. Make it once for each pod. */
export class Selection {
  /**
   * @param {Record<string, string>} labels all of which a pod must have
   * @param {string} [namespace] any, if left out
   */
  constructor(labels, namespace) {
    const scope = namespace === undefined ? { namespaceSelector: {} } : { namespaces: [namespace] };
    /** @readonly */
    this.json = JSON.stringify({ terms: [{ labelSelector: { matchLabels: labels }, ...scope }] });
  }
}

/** @param {boolean} whole */
function columns(whole) {
  return {
    field: lazy((path) => host.texts(path, whole)),
    label: lazy((key) => host.texts(`metadata.labels[${key}]`, whole)),
    allocatable: lazy((resource) => host.integers(`allocatable[${resource}]`, whole)),
    requested: lazy((resource) => host.integers(`requested[${resource}]`, whole)),
    count: lazy((selection) => host.countPods(selection, whole)),
  };
}

/** A node, for the length of one call. */
export class Node {
  #columns;
  #position;

  /**
   * @param {ReturnType<typeof columns>} shared
   * @param {number} position
   */
  constructor(shared, position) {
    this.#columns = shared;
    this.#position = position;
  }

  /** Reads node:metadata.name. */
  get name() {
    return this.field("metadata.name") ?? "";
  }

  /**
   * A string as it is, anything else as JSON.
   * @param {string} path such as "spec.taints"
   */
  field(path) {
    return this.#columns.field(path)[this.#position];
  }

  /** @param {string} key */
  label(key) {
    return this.#columns.label(key)[this.#position];
  }

  /** @param {string} key */
  annotation(key) {
    return this.field(`metadata.annotations[${key}]`);
  }

  /**
   * Reads node:allocatable.
   * @param {string} resource
   */
  allocatable(resource) {
    return this.#columns.allocatable(resource)[this.#position];
  }

  /**
   * The sum over the node's pods. Reads node:requested.
   * @param {string} resource
   */
  requested(resource) {
    return this.#columns.requested(resource)[this.#position];
  }

  /** @param {string} resource */
  free(resource) {
    return this.allocatable(resource) - this.requested(resource);
  }

  /**
   * One field of each of the node's pods that has it. Reads node:pods.
   * @param {string} path
   */
  podFields(path) {
    /** @type {unknown[][]} */
    const rows = JSON.parse(this.field(`pods:${path}`) ?? "[]");
    return rows.map(([value]) => (typeof value === "string" ? value : JSON.stringify(value)));
  }

  /**
   * Answered by an index. Reads node:pods.
   * @param {Selection} selection
   */
  countPods(selection) {
    return this.#columns.count(selection.json)[this.#position];
  }
}

/** @param {number} count */
export function batchOf(count, whole = false) {
  const shared = columns(whole);
  const nodes = [];
  for (let position = 0; position < count; position++) nodes.push(new Node(shared, position));
  return nodes;
}

/** Every node of the cluster. What is read of them is declared as "cluster:…". */
export function allNodes() {
  return batchOf(host.nodeCount(), true);
}

/**
 * A watched object, or undefined. The plugin must declare "objects:KIND", and be granted it.
 * @param {string} kind written like "v1/ConfigMap"
 * @param {string} namespace
 * @param {string} name
 * @returns {Record<string, any> | undefined}
 */
export function getObject(kind, namespace, name) {
  const text = host.getObject(kind, namespace, name);
  return text === undefined ? undefined : JSON.parse(text);
}

/**
 * The watched objects whose fields equal all the given values.
 * @param {string} kind
 * @param {Record<string, string>} [matching]
 * @returns {Record<string, any>[]}
 */
export function findObjects(kind, matching = {}) {
  return JSON.parse(host.findObjects(kind, matching));
}

/** The time of this attempt; `Date.now` is only a stand-in. Reads "time". */
export function now() {
  return new Date(host.now());
}

/** 64 bits drawn from the scheduler's seed. Reads "random". */
export function random() {
  return host.random();
}
