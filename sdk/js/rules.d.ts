/**
 * An empty label selector matches everything, and an absent one nothing.
 * @param {LabelSelector | undefined} selector
 * @param {Record<string, string>} [labels]
 */
export function matchesLabels(selector: LabelSelector | undefined, labels?: Record<string, string>): boolean;
/**
 * Whether any of the terms matches. Reads node:metadata.labels and node:metadata.name.
 * @param {NodeSelector | undefined} selector
 * @param {Node} node
 */
export function matchesNode(selector: NodeSelector | undefined, node: Node): boolean;
/**
 * Whether any of the tolerations matches the taint.
 * @param {Taint} taint
 * @param {Toleration[]} [tolerations]
 */
export function isTolerated(taint: Taint, tolerations?: Toleration[]): boolean;
/**
 * Whether the taint keeps off a pod with these tolerations, as opposed to discouraging it.
 * @param {Taint} taint
 * @param {Toleration[]} [tolerations]
 */
export function repels(taint: Taint, tolerations?: Toleration[]): boolean;
/**
 * Reads an amount such as "500m", "1.5Gi" or "2e3". Undefined unless it is well formed, finite and not negative.
 * @param {string} text
 */
export function parseQuantity(text: string): number | undefined;
export type Requirement = {
    key: string;
    operator: string;
    values?: string[];
};
export type LabelSelector = {
    matchLabels?: Record<string, string>;
    matchExpressions?: Requirement[];
};
export type NodeSelector = {
    nodeSelectorTerms?: {
        matchExpressions?: Requirement[];
        matchFields?: Requirement[];
    }[];
};
export type Taint = {
    key: string;
    value?: string;
    effect: string;
};
export type Toleration = {
    key?: string;
    operator?: string;
    value?: string;
    effect?: string;
};
import type { Node } from "./views.js";
