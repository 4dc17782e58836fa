/** What a plugin is tried on. */
export class Cluster {
    /**
     * @param {TestNode[]} nodes
     * @param {{objects?: Record<string, any>[], now?: Date}} [rest] the objects are written as in manifests
     */
    constructor(nodes: TestNode[], { objects, now }?: {
        objects?: Record<string, any>[];
        now?: Date;
    });
    nodes: TestNode[];
    objects: Record<string, any>[];
    now: Date;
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
     * Places nothing.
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
    #private;
}
/**
 * `fields` has anything else, by path.
 */
export type Common = Partial<Record<"labels" | "annotations" | "fields", Record<string, string>>>;
/**
 * `fields` has anything else, by path.
 */
export type TestPod = Common & {
    name?: string;
    namespace?: string;
    requests?: Record<string, number>;
};
/**
 * `fields` has anything else, by path.
 */
export type TestNode = Common & {
    name: string;
    allocatable?: Record<string, number>;
    pods?: TestPod[];
};
import type { Plugin } from "./index.js";
