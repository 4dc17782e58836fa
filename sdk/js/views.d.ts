/** @param {number} count */
export function batchOf(count: number, whole?: boolean): Node[];
/** Every node of the cluster. What is read of them is declared as "cluster:…". */
export function allNodes(): Node[];
/**
 * A watched object, or undefined. The plugin must declare "objects:KIND", and be granted it.
 * @param {string} kind written like "v1/ConfigMap"
 * @param {string} namespace
 * @param {string} name
 * @returns {Record<string, any> | undefined}
 */
export function getObject(kind: string, namespace: string, name: string): Record<string, any> | undefined;
/**
 * The watched objects whose fields equal all the given values.
 * @param {string} kind
 * @param {Record<string, string>} [matching]
 * @returns {Record<string, any>[]}
 */
export function findObjects(kind: string, matching?: Record<string, string>): Record<string, any>[];
/** The time of this attempt; `Date.now` is only a stand-in. Reads "time". */
export function now(): Date;
/** 64 bits drawn from the scheduler's seed. Reads "random". */
export function random(): bigint;
/** The pod being scheduled. */
export class Pod {
    /** Reads pod:metadata.name. */
    get name(): string;
    /** Reads pod:metadata.namespace. */
    get namespace(): string;
    /**
     * A string as it is, anything else as JSON.
     * @param {string} path such as "spec.priorityClassName"
     */
    field(path: string): string | undefined;
    /** @param {string} key */
    label(key: string): string | undefined;
    /** @param {string} key */
    annotation(key: string): string | undefined;
    /**
     * In millicores for "cpu", and otherwise in whole units. Reads pod:requests.
     * @param {string} resource
     */
    request(resource: string): number;
    #private;
}
/** Picks pods for `Node.countPods`. Make it once for each pod. */
export class Selection {
    /**
     * @param {Record<string, string>} labels all of which a pod must have
     * @param {string} [namespace] any, if left out
     */
    constructor(labels: Record<string, string>, namespace?: string);
    /** @readonly */
    readonly json: string;
}
/** A node, for the length of one call. */
export class Node {
    /**
     * @param {ReturnType<typeof columns>} shared
     * @param {number} position
     */
    constructor(shared: ReturnType<typeof columns>, position: number);
    /** Reads node:metadata.name. */
    get name(): string;
    /**
     * A string as it is, anything else as JSON.
     * @param {string} path such as "spec.taints"
     */
    field(path: string): string | undefined;
    /** @param {string} key */
    label(key: string): string | undefined;
    /** @param {string} key */
    annotation(key: string): string | undefined;
    /**
     * Reads node:allocatable.
     * @param {string} resource
     */
    allocatable(resource: string): number;
    /**
     * The sum over the node's pods. Reads node:requested.
     * @param {string} resource
     */
    requested(resource: string): number;
    /** @param {string} resource */
    free(resource: string): number;
    /**
     * One field of each of the node's pods that has it. Reads node:pods.
     * @param {string} path
     */
    podFields(path: string): string[];
    /**
     * Answered by an index. Reads node:pods.
     * @param {Selection} selection
     */
    countPods(selection: Selection): number;
    #private;
}
/** @param {boolean} whole */
declare function columns(whole: boolean): {
    field: (key: string) => (string | undefined)[];
    label: (key: string) => (string | undefined)[];
    allocatable: (key: string) => number[];
    requested: (key: string) => number[];
    count: (key: string) => number[];
};
export {};
