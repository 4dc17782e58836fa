// Connects plugin.js to the bindings that componentize-qjs makes from the WIT.

import wasmHost from "berth:plugin/host@0.1.0";
import nodes from "berth:plugin/nodes@0.1.0";
import objects from "berth:plugin/objects@0.1.0";
import pod from "berth:plugin/pod@0.1.0";
import pods from "berth:plugin/pods@0.1.0";

import Class from "../plugin.js";
import { setHost } from "./host.js";
import * as sdk from "./index.js";
import { sourceLines } from "./lines.js";
import { Pod, batchOf } from "./views.js";

// With this many nodes and distinct values, one call for all texts is cheaper than one for each.
const MANY_NODES = 256;
const MANY_VALUES = 64;

/** @param {boolean} whole */
const scope = (whole) => (whole ? "cluster" : "batch");

setHost({
  podField: (path) => pod.field(path) ?? undefined,
  nodeCount: () => nodes.count(),
  integers: (column, whole) => Array.from(nodes.integers(column, scope(whole)), Number),
  texts(column, whole) {
    /** @type {Uint32Array} */
    const ids = nodes.values(column, scope(whole));
    const isVaried = ids.length >= MANY_NODES && ids.some((id) => id >= MANY_VALUES);
    const texts = isVaried ? nodes.allTexts(column).split("\0") : [];
    /** @type {(string | undefined)[]} */
    const byNode = [];
    for (let position = 0; position < ids.length; position++) {
      const id = ids[position];
      byNode.push(id ? texts[id] || (texts[id] = nodes.text(column, id)) : undefined);
    }
    return byNode;
  },
  countPods: (selection, whole) => pods.count(selection, scope(whole)),
  terms: () => pods.termsSelectingPod().map((/** @type {any} */ term) => ({ ...term, nodes: Array.from(term.nodes) })),
  requested: (selection, resources) => Array.from(pods.requested(selection, resources), Number),
  nominated: () => Array.from(pods.nominated()),
  otherPodField: (id, path) => pods.field(id, path) ?? undefined,
  getObject: (kind, namespace, name) => objects.get(kind, namespace, name) ?? undefined,
  findObjects: (kind, matching, select) => objects.find(kind, Object.entries(matching), select),
  write: (verb, kind, namespace, name, body) => objects.write(verb, kind, namespace, name, body),
  now: () => Number(wasmHost.now()),
  random: () => wasmHost.random(),
  feature: (name) => wasmHost.feature(name),
});

/** @param {unknown} part */
const shown = (part) => (typeof part === "object" && !(part instanceof Error) ? JSON.stringify(part) : String(part));
/** @param {string} level */
const logger =
  (level) =>
  (/** @type {unknown[]} */ ...parts) =>
    wasmHost.log(level, parts.map(shown).join(" "));
const [debug, info, warn, error] = ["debug", "info", "warn", "error"].map(logger);
Object.assign(globalThis, { console: { debug, info, log: info, warn, error } });

/** @type {sdk.Plugin} */
let plugin;

/**
 * The innermost line of the author's own files.
 * @param {Error} error
 */
function placeOf(error) {
  const frames = Array.from(error.stack?.matchAll(/([^/\s(][^\s(]*\.js):(\d+)/g) ?? []);
  const [, file, line] = frames.find(([, path]) => !/(^|\/)(berth|node_modules)\//.test(path)) ?? [];
  const sourceLine = file && sourceLines[file]?.[Number(line) - 1];
  return sourceLine ? `${file.replace(/js$/, "ts")}:${sourceLine}` : file && `${file}:${line}`;
}

/**
 * Makes an exception the call's error, which must be a string.
 * @template {unknown[]} A, R
 * @param {(...args: A) => R} call
 * @returns {(...args: A) => R}
 */
function reported(call) {
  return (...args) => {
    try {
      return call(...args);
    } catch (thrown) {
      const place = thrown instanceof Error ? placeOf(thrown) : undefined;
      throw place ? `${thrown} (${place})` : String(thrown);
    }
  };
}

/** @param {Date} [time] */
const millis = (time) => (time ? BigInt(time.getTime()) : null);

/** @param {sdk.Rejection} rejection */
function lowered(rejection) {
  if (typeof rejection?.reason !== "string") {
    throw new TypeError(`expected nothing or {reason}, and the plugin returned ${JSON.stringify(rejection)}`);
  }
  const retryAt = rejection.transient ? -(2n ** 63n) : millis(rejection.retryAt);
  return { reasons: [rejection.reason], preemptionMayHelp: !rejection.unresolvable, retryAt };
}

/** @param {Record<string, string | null>} fields */
const expectations = (fields = {}) => Object.entries(fields).map(([field, value]) => ({ field, value }));

const POINTS = /** @type {const} */ ([
  "queueSort",
  "preEnqueue",
  "preFilter",
  "filter",
  "victims",
  "postFilter",
  "preScore",
  "score",
  "normalize",
  "reserve",
  "unreserve",
  "postBind",
]);

export const implemented = {
  implemented() {
    // A class field is on no prototype, and a setting may have the name of a point.
    const sample = new Class();
    const own = POINTS.filter((it) => typeof sample[it] === "function" && sample[it] !== sdk.Plugin.prototype[it]);
    return ["configure", ...own.map((name) => name.replace(/[A-Z]/, "-$&").toLowerCase())];
  },
};

export const configure = {
  configure: reported((/** @type {string} */ config) => (plugin = sdk.configure(Class, JSON.parse(config))).reads()),
};

export const preFilter = {
  preFilter: reported(() => {
    const outcome = plugin.preFilter(new Pod());
    if (outcome == null) return { tag: "proceed" };
    if (outcome === sdk.SKIP) return { tag: "skip" };
    if (typeof outcome === "object" && "only" in outcome) return { tag: "only", val: outcome.only };
    return { tag: "reject", val: lowered(outcome) };
  }),
};

export const filter = {
  filter: reported((/** @type {number[]} */ ids) => {
    const view = new Pod();
    /** @type {ReturnType<typeof lowered>[]} */
    const rejections = [];
    /** @type {Map<string, number>} */
    const known = new Map();
    const codes = batchOf(ids.length).map((node) => {
      const rejection = plugin.filter(view, node);
      if (rejection == null) return 0;
      const key = `${rejection.unresolvable} ${rejection.transient} ${rejection.retryAt?.getTime()} ${rejection.reason}`;
      if (!known.has(key)) known.set(key, rejections.push(lowered(rejection)));
      return known.get(key);
    });
    return { codes, rejections };
  }),
};

export const preScore = { preScore: reported(() => plugin.preScore(new Pod()) !== sdk.SKIP) };

export const score = {
  score: reported((/** @type {number[]} */ ids) => {
    const view = new Pod();
    return batchOf(ids.length).map((node) => +plugin.score(view, node));
  }),
};

export const normalize = {
  normalize: reported((/** @type {number[]} */ scores) => plugin.normalize(Array.from(scores)).map(Number)),
};

export const reserve = {
  reserve: reported(() => {
    const outcome = plugin.reserve(new Pod(), batchOf(1)[0]);
    if ("reason" in outcome) return { tag: "reject", val: lowered(outcome) };
    const { annotations = {}, writes = [], waits = [] } = outcome;
    const val = {
      annotations: Object.entries(annotations).map(([key, value]) => [key, String(value)]),
      writes: writes.map(({ object, patch }) => ({ object, patch: JSON.stringify(patch) })),
      waits: waits.map((wait) => ({ ...wait, until: expectations(wait.until), asLongAs: expectations(wait.asLongAs) })),
    };
    return { tag: "accept", val };
  }),
};

export const unreserve = {
  unreserve: reported((/** @type {string} */ node) => void plugin.unreserve(new Pod(), node)),
};

export const queueSort = { queueSort: reported(() => plugin.queueSort(new Pod()).map(Number)) };

export const preEnqueue = {
  preEnqueue: reported(() => {
    const hold = plugin.preEnqueue(new Pod());
    return hold == null ? null : lowered(hold);
  }),
};

export const victims = {
  victims: reported((/** @type {number} */ _, /** @type {number[]} */ ids) => {
    const others = Array.from(ids, (id) => new Pod(id));
    return plugin.victims(new Pod(), batchOf(1)[0], others).map(({ eviction = "by-priority", cost = 0, retryAt }) => {
      if (!["by-priority", "allowed", "forbidden"].includes(eviction)) throw new TypeError(`no eviction ${eviction}`);
      return { eviction, cost: +cost, retryAt: millis(retryAt) };
    });
  }),
};

export const postFilter = {
  postFilter: reported((/** @type {number[]} */ ids) => String(plugin.postFilter(new Pod(), batchOf(ids.length)) ?? "")),
};

export const postBind = { postBind: reported((/** @type {string} */ node) => void plugin.postBind(new Pod(), node)) };
