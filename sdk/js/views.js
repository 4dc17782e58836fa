// The pod, the nodes and the other pods. Each fact is fetched once in a call.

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

/** The pod being scheduled, a nominated pod or a possible victim. */
export class Pod {
  #other;
  /** @type {string | undefined} */
  #name;
  #field = lazy((path) => (this.#other === undefined ? host.podField(path) : host.otherPodField(this.#other, path)));
  #label = lazy((key) => this.#field(`metadata.labels[${key}]`));
  #request = lazy((resource) => Number(this.#field(`requests[${resource}]`) ?? 0));

  /** @param {number} [other] the id of a pod that is not the one being scheduled */
  constructor(other) {
    this.#other = other;
  }

  /** Reads pod:metadata.name. */
  get name() {
    return (this.#name ??= this.#field("metadata.name") ?? "");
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

  /**
   * Counts a default for containers that state no "cpu" or "memory". Reads pod:nonZeroRequests.
   * @param {string} resource
   */
  nonZeroRequest(resource) {
    return Number(this.#field(`nonZeroRequests[${resource}]`) ?? 0);
  }

  /**
   * The request, or the sum of the containers' limits if that is higher. Reads pod:limits.
   * @param {string} resource
   */
  limit(resource) {
    return Number(this.#field(`limits[${resource}]`) ?? 0);
  }

  /**
   * Decodes a field that is not a string. An absent one is undefined.
   * @param {string} path
   * @returns {any}
   */
  get(path) {
    return JSON.parse(this.#field(path) ?? "null") ?? undefined;
  }
}

/** Picks placed pods. Make it once for each pod. */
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

  /**
   * Picks the pods that match every pod affinity term. Each needs `namespaces` or a `namespaceSelector`.
   * @param {object[]} terms
   * @returns {Selection}
   */
  static ofTerms(terms, { includeTerminating = false } = {}) {
    return Object.assign(new Selection({}), { json: JSON.stringify({ terms, includeTerminating }) });
  }
}

/** @param {boolean} whole */
function columns(whole) {
  return {
    names: /** @type {(string | undefined)[] | undefined} */ (undefined),
    field: lazy((path) => host.texts(path, whole)),
    label: lazy((key) => host.texts(`metadata.labels[${key}]`, whole)),
    allocatable: lazy((resource) => host.integers(`allocatable[${resource}]`, whole)),
    requested: lazy((resource) => host.integers(`requested[${resource}]`, whole)),
    integers: lazy((column) => host.integers(column, whole)),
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
    const shared = this.#columns;
    return (shared.names ??= shared.field("metadata.name"))[this.#position] ?? "";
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

  /**
   * As `requested`, counting a default for containers that state no "cpu" or "memory".
   * @param {string} resource
   */
  nonZeroRequested(resource) {
    return this.#columns.integers(`nonZeroRequested[${resource}]`)[this.#position];
  }

  /**
   * As `requested`, counting each pod's limit where that is higher.
   * @param {string} resource
   */
  limits(resource) {
    return this.#columns.integers(`limits[${resource}]`)[this.#position];
  }

  /** When the node last got a pod, in Unix milliseconds, or 0. Reads node:lastPodAdded. */
  lastPodAdded() {
    return this.#columns.integers("lastPodAdded")[this.#position];
  }

  /**
   * The image's size if the node holds it, and otherwise 0. Reads node:imageBytes.
   * @param {string} image
   */
  imageBytes(image) {
    return this.#columns.integers(`imageBytes[${image}]`)[this.#position];
  }

  /**
   * Any column of numbers by its whole name.
   * @param {string} name such as "volumes[ebs.csi.aws.com]"
   */
  integer(name) {
    return this.#columns.integers(name)[this.#position];
  }

  /**
   * Reads node:spec.taints.
   * @returns {{key: string, value?: string, effect: string}[]}
   */
  taints() {
    return JSON.parse(this.field("spec.taints") ?? "[]");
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
   * A row of fields for each of the node's pods that has the first. Reads node:pods.
   * @param {string[]} fields
   * @returns {any[][]}
   */
  podRows(...fields) {
    return JSON.parse(this.field(`pods:${fields}`) ?? "[]");
  }

  /**
   * The same for the objects that belong to the node. Reads node:objects:INDEX.
   * @param {string} index written KIND@PATH
   * @param {string[]} fields
   * @returns {any[][]}
   */
  objectRows(index, ...fields) {
    return JSON.parse(this.field(`objects:${index}:${fields}`) ?? "[]");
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
 * For each resource, what the selected pods request in all. For "pods", their number. Reads cluster:pods.
 * @param {Selection} selection
 * @param {string[]} resources
 */
export function requested(selection, ...resources) {
  return host.requested(selection.json, resources);
}

/** The other pods for which preemption keeps room, at status.nominatedNodeName. Reads cluster:nominated. */
export function nominatedPods() {
  return host.nominated().map((id) => new Pod(id));
}

/** Reads cluster:pods, pod:metadata.labels and pod:metadata.namespace. */
export function termsSelectingPod() {
  return host.terms();
}
