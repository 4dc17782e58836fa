/** What a plugin is tried on. No call places a pod or changes an object. */
export class Cluster {
    /**
     * @param {TestNode[]} nodes
     * @param {{objects?: Record<string, any>[], now?: Date, kubernetes?: string}} [rest]
     *   the objects are written as in manifests, and `kubernetes` is the version to decide as
     */
    constructor(nodes: TestNode[], { objects, now, kubernetes }?: {
        objects?: Record<string, any>[];
        now?: Date;
        kubernetes?: string;
    });
    /**
     * What the last call asked for, each as "VERB KIND NAMESPACE/NAME BODY".
     * @type {string[]}
     */
    writes: string[];
    nodes: TestNode[];
    objects: Record<string, any>[];
    now: Date;
    kubernetes: string;
    /**
     * The pod's key.
     * @param {Plugin} plugin
     * @param {TestPod} pod
     */
    queueSort(plugin: Plugin, pod: TestPod): number[];
    /**
     * Either "pass", or why the pod is held back.
     * @param {Plugin} plugin
     * @param {TestPod} pod
     */
    preEnqueue(plugin: Plugin, pod: TestPod): string;
    /**
     * For each node, "pass" or the reason.
     * @param {Plugin} plugin
     * @param {TestPod} pod
     */
    filter(plugin: Plugin, pod: TestPod): string[];
    /**
     * Each node's normalised score, or undefined if the plugin skips the pod.
     * @param {Plugin} plugin
     * @param {TestPod} pod
     */
    score(plugin: Plugin, pod: TestPod): number[] | undefined;
    /**
     * An answer for each of the node's `pods`, in the order of that list.
     * @param {Plugin} plugin
     * @param {TestPod} pod
     * @param {string} nodeName
     */
    victims(plugin: Plugin, pod: TestPod, nodeName: string): import("./index.js").Candidate[];
    /**
     * @param {Plugin} plugin
     * @param {TestPod} pod
     * @param {string[]} rejected the nodes that the plugin's own `filter` has ruled out
     */
    postFilter(plugin: Plugin, pod: TestPod, ...rejected: string[]): string | void;
    /**
     * @param {Plugin} plugin
     * @param {TestPod} pod
     * @param {string} nodeName
     */
    reserve(plugin: Plugin, pod: TestPod, nodeName: string): import("./index.js").Rejection | import("./index.js").Reservation;
    /**
     * @param {Plugin} plugin
     * @param {TestPod} pod
     * @param {string} nodeName
     */
    unreserve(plugin: Plugin, pod: TestPod, nodeName: string): void;
    /**
     * @param {Plugin} plugin
     * @param {TestPod} pod
     * @param {string} nodeName
     */
    postBind(plugin: Plugin, pod: TestPod, nodeName: string): void;
    #private;
}
/**
 * `fields` has anything else by path, and a whole manifest under the empty path.
 */
export type Common = Partial<Record<"labels" | "annotations" | "fields", Record<string, string>>>;
/**
 * `fields` has anything else by path, and a whole manifest under the empty path.
 */
export type TestPod = Common & {
    name?: string;
    namespace?: string;
    requests?: Record<string, number>;
};
/**
 * `fields` has anything else by path, and a whole manifest under the empty path.
 */
export type TestNode = Common & {
    name: string;
    allocatable?: Record<string, number>;
    pods?: TestPod[];
    nominated?: TestPod[];
};
import type { Plugin } from "./index.js";
