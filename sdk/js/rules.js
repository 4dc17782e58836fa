// Kubernetes' rules for selectors, taints and quantities. Each takes its objects as a manifest has them.

/** @import { Node } from "./views.js" */

import { feature } from "./world.js";

/**
 * @typedef {{key: string, operator: string, values?: string[]}} Requirement
 * @typedef {{matchLabels?: Record<string, string>, matchExpressions?: Requirement[]}} LabelSelector
 * @typedef {{nodeSelectorTerms?: {matchExpressions?: Requirement[], matchFields?: Requirement[]}[]}} NodeSelector
 * @typedef {{key: string, value?: string, effect: string}} Taint
 * @typedef {{key?: string, operator?: string, value?: string, effect?: string}} Toleration
 */

const INTEGER = /^[+-]?\d+$/;
const PLAIN_INTEGER = /^(0|-?[1-9]\d*)$/;
const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;

/**
 * @param {Requirement} requirement
 * @param {string | undefined} value
 */
function accepts({ operator, values = [] }, value) {
  if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  if (operator === "In") return values.includes(value);
  if (operator === "NotIn") return !values.includes(value);
  if (operator === "Exists") return true;
  if (!INTEGER.test(value) || !INTEGER.test(values.join(" "))) return false;
  const excess = BigInt(value) - BigInt(values[0]);
  return (operator === "Gt" && excess > 0) || (operator === "Lt" && excess < 0);
}

/**
 * An empty label selector matches everything, and an absent one nothing.
 * @param {LabelSelector | undefined} selector
 * @param {Record<string, string>} [labels]
 */
export function matchesLabels(selector, labels = {}) {
  if (!selector) return false;
  const { matchLabels = {}, matchExpressions = [] } = selector;
  const known = new Map(Object.entries(labels));
  const hasLabels = Object.entries(matchLabels).every(([key, value]) => known.get(key) === value);
  return hasLabels && matchExpressions.every((it) => accepts(it, known.get(it.key)));
}

/**
 * Whether any of the terms matches. Reads node:metadata.labels and node:metadata.name.
 * @param {NodeSelector | undefined} selector
 * @param {Node} node
 */
export function matchesNode(selector, node) {
  const { nodeSelectorTerms = [] } = selector ?? {};
  return nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((it) => accepts(it, node.label(it.key))) &&
      matchFields.every((it) => accepts(it, node.name)),
  );
}

/**
 * Whether any of the tolerations matches the taint.
 * @param {Taint} taint
 * @param {Toleration[]} [tolerations]
 */
export function isTolerated(taint, tolerations = []) {
  return tolerations.some(({ key, operator, value = "", effect }) => {
    const isForIt = (!key || key === taint.key) && (!effect || effect === taint.effect);
    return isForIt && tolerates(operator || "Equal", value, taint.value ?? "");
  });
}

/**
 * @param {string} operator
 * @param {string} tolerated
 * @param {string} value the taint's
 */
function tolerates(operator, tolerated, value) {
  if (operator === "Equal") return tolerated === value;
  if (operator !== "Gt" && operator !== "Lt") return operator === "Exists";
  if (!PLAIN_INTEGER.test(tolerated) || !PLAIN_INTEGER.test(value)) return false;
  return feature("TaintTolerationComparisonOperators") && accepts({ key: "", operator, values: [tolerated] }, value);
}

/**
 * Whether the taint keeps off a pod with these tolerations, as opposed to discouraging it.
 * @param {Taint} taint
 * @param {Toleration[]} [tolerations]
 */
export function repels(taint, tolerations) {
  return taint.effect !== "PreferNoSchedule" && !isTolerated(taint, tolerations);
}

/**
 * Reads an amount such as "500m", "1.5Gi" or "2e3". Undefined unless it is well formed, finite and not negative.
 * @param {string} text
 */
export function parseQuantity(text) {
  const parts = text.trim().match(QUANTITY);
  if (!parts) return undefined;
  const [, number, binary = " ", decimal = " ", exponent = 3 * "num kMGTPE".indexOf(decimal) - 9] = parts;
  const value = Number(`${number}e${exponent}`) * 1024 ** " KMGTPE".indexOf(binary);
  return Number.isFinite(value) ? value : undefined;
}
