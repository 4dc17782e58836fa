/**
 * Builds a plugin as Berth does. Each value must have its default's type, unless that is undefined or null.
 * @template {Plugin} T
 * @param {new () => T} Class
 * @param {Record<string, unknown>} [config]
 */
export function configure<T extends Plugin>(Class: new () => T, config?: Record<string, unknown>): T;
/**
 * The lowest becomes 0 and the highest 100. Equal scores all become 0.
 * @param {number[]} scores
 */
export function stretch(scores: number[]): number[];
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
export const SKIP: "skip";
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
    reads(): string[];
    /** Throws if the configuration has the right shape and makes no sense. */
    validate(): void;
    /**
     * At most 8 numbers, compared in turn. The lowest key goes first; priority and time waited break ties.
     * @param {Pod} pod
     * @returns {number[]}
     */
    queueSort(pod: Pod): number[];
    /**
     * A rejection holds the pod back until a declared read changes.
     * @param {Pod} pod
     * @returns {Rejection | void}
     */
    preEnqueue(pod: Pod): Rejection | void;
    /**
     * Runs once before a pod's `filter` calls. `only` names the nodes to go on with.
     * @param {Pod} pod
     * @returns {typeof SKIP | {only: string[]} | Rejection | void}
     */
    preFilter(pod: Pod): typeof SKIP | {
        only: string[];
    } | Rejection | void;
    /**
     * Returns nothing if the pod may run on the node.
     * @param {Pod} pod
     * @param {Node} node
     * @returns {Rejection | void}
     */
    filter(pod: Pod, node: Node): Rejection | void;
    /**
     * One answer for each of the node's pods, which come least important first. Reading them needs node:pods.
     * @param {Pod} pod
     * @param {Node} node
     * @param {Pod[]} pods
     * @returns {Candidate[]}
     */
    victims(pod: Pod, node: Node, pods: Pod[]): Candidate[];
    /**
     * No node fits, and preemption makes no room. It may ask for writes, and add a sentence to the pod's message.
     * @param {Pod} pod
     * @param {Node[]} rejected the nodes that this plugin ruled out
     * @returns {string | void}
     */
    postFilter(pod: Pod, rejected: Node[]): string | void;
    /**
     * Runs once before a pod's `score` calls.
     * @param {Pod} pod
     * @returns {typeof SKIP | void}
     */
    preScore(pod: Pod): typeof SKIP | void;
    /**
     * From 0 to 100, or any finite number if the plugin has `normalize`.
     * @param {Pod} pod
     * @param {Node} node
     * @returns {number}
     */
    score(pod: Pod, node: Node): number;
    /**
     * Maps the raw scores of all feasible nodes to 0 to 100. See `stretch`.
     * @param {number[]} scores
     */
    normalize(scores: number[]): number[];
    /**
     * Claims something on the chosen node. Read what is in use with `Node.podFields`.
     * @param {Pod} pod
     * @param {Node} node
     * @returns {Reservation | Rejection}
     */
    reserve(pod: Pod, node: Node): Reservation | Rejection;
    /**
     * Hears that a reservation was dropped, and its annotations with it. It may ask for writes.
     * @param {Pod} pod
     * @param {string} nodeName
     */
    unreserve(pod: Pod, nodeName: string): void;
    /**
     * Hears that a pod is bound. It may ask for writes, and is called again if those fail.
     * @param {Pod} pod
     * @param {string} nodeName
     */
    postBind(pod: Pod, nodeName: string): void;
}
/**
 * Why a pod cannot go to a node.
 */
export type Rejection = {
    /**
     * counted over the nodes in the pod's message, as in "3 node(s) were too far away"
     */
    reason: string;
    /**
     * removing pods from the node cannot help, so preemption need not try
     */
    unresolvable?: boolean | undefined;
    /**
     * when to try the pod again, even if nothing has changed
     */
    retryAt?: Date | undefined;
    /**
     * it will end by itself, as when a volume is still being detached
     */
    transient?: boolean | undefined;
};
/**
 * What `victims` says of one pod. An empty answer leaves it to priority.
 */
export type Candidate = {
    /**
     * "allowed" holds whatever the pod's priority
     */
    eviction?: "by-priority" | "allowed" | "forbidden" | undefined;
    /**
     * from 0 up; the costliest pods are spared first, and the cheapest node is chosen
     */
    cost?: number | undefined;
    /**
     * when a ban on eviction ends by itself
     */
    retryAt?: Date | undefined;
};
export type ObjectRef = import("./world.js").ObjectRef;
/**
 * Holds the binding back. Each record goes from a field to its value, or to null for any value.
 */
export type Wait = {
    object: ObjectRef;
    timeoutMs: number;
    until: Record<string, string | null>;
    asLongAs?: Record<string, string | null> | undefined;
};
/**
 * What must happen for the pod to be bound.
 */
export type Reservation = {
    /**
     * seen by other pods' attempts at once
     */
    annotations?: Record<string, string> | undefined;
    /**
     * JSON merge patches, which must be granted
     */
    writes?: {
        object: ObjectRef;
        patch: object;
    }[] | undefined;
    waits?: Wait[] | undefined;
};
import { Node } from "./views.js";
import { Pod } from "./views.js";
export { Node, Pod };
export { isTolerated, matchesLabels, matchesNode, parseQuantity, repels } from "./rules.js";
export { Selection, allNodes, nominatedPods, requested, termsSelectingPod } from "./views.js";
export { createObject, deleteObject, findObjects, getObject, now, patchObject, patchStatus, feature, random, selectObjects } from "./world.js";
