/** @param {number} count */
export function batchOf(count: number, whole?: boolean): Node[];
/** Every node of the cluster. What is read of them is declared as "cluster:…". */
export function allNodes(): Node[];
/**
 * For each resource, what the selected pods request in all. For "pods", their number. Reads cluster:pods.
 * @param {Selection} selection
 * @param {string[]} resources
 */
export function requested(selection: Selection, ...resources: string[]): number[];
/** The other pods for which preemption keeps room, at status.nominatedNodeName. Reads cluster:nominated. */
export function nominatedPods(): Pod[];
/** Reads cluster:pods, pod:metadata.labels and pod:metadata.namespace. */
export function termsSelectingPod(): import("./host.js").PlacedTerm[];
/** The pod being scheduled, a nominated pod or a possible victim. */
export class Pod {
    /** @param {number} [other] the id of a pod that is not the one being scheduled */
    constructor(other?: number);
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
    /**
     * Counts a default for containers that state no "cpu" or "memory". Reads pod:nonZeroRequests.
     * @param {string} resource
     */
    nonZeroRequest(resource: string): number;
    /**
     * The request, or the sum of the containers' limits if that is higher. Reads pod:limits.
     * @param {string} resource
     */
    limit(resource: string): number;
    /**
     * Decodes a field that is not a string. An absent one is undefined.
     * @param {string} path
     * @returns {any}
     */
    get(path: string): any;
    #private;
}
/** Picks placed pods. Make it once for each pod. */
export class Selection {
    /**
     * Picks the pods that match every pod affinity term. Each needs `namespaces` or a `namespaceSelector`.
     * @param {object[]} terms
     * @returns {Selection}
     */
    static ofTerms(terms: object[], { includeTerminating }?: {
        includeTerminating?: boolean | undefined;
    }): Selection;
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
    /**
     * As `requested`, counting a default for containers that state no "cpu" or "memory".
     * @param {string} resource
     */
    nonZeroRequested(resource: string): number;
    /**
     * As `requested`, counting each pod's limit where that is higher.
     * @param {string} resource
     */
    limits(resource: string): number;
    /** When the node last got a pod, in Unix milliseconds, or 0. Reads node:lastPodAdded. */
    lastPodAdded(): number;
    /**
     * The image's size if the node holds it, and otherwise 0. Reads node:imageBytes.
     * @param {string} image
     */
    imageBytes(image: string): number;
    /**
     * Any column of numbers by its whole name.
     * @param {string} name such as "volumes[ebs.csi.aws.com]"
     */
    integer(name: string): number;
    /**
     * Reads node:spec.taints.
     * @returns {{key: string, value?: string, effect: string}[]}
     */
    taints(): {
        key: string;
        value?: string;
        effect: string;
    }[];
    /** @param {string} resource */
    free(resource: string): number;
    /**
     * One field of each of the node's pods that has it. Reads node:pods.
     * @param {string} path
     */
    podFields(path: string): string[];
    /**
     * A row of fields for each of the node's pods that has the first. Reads node:pods.
     * @param {string[]} fields
     * @returns {any[][]}
     */
    podRows(...fields: string[]): any[][];
    /**
     * The same for the objects that belong to the node. Reads node:objects:INDEX.
     * @param {string} index written KIND@PATH
     * @param {string[]} fields
     * @returns {any[][]}
     */
    objectRows(index: string, ...fields: string[]): any[][];
    /**
     * Answered by an index. Reads node:pods.
     * @param {Selection} selection
     */
    countPods(selection: Selection): number;
    #private;
}
/** @param {boolean} whole */
declare function columns(whole: boolean): {
    names: (string | undefined)[] | undefined;
    field: (key: string) => (string | undefined)[];
    label: (key: string) => (string | undefined)[];
    allocatable: (key: string) => number[];
    requested: (key: string) => number[];
    integers: (key: string) => number[];
    count: (key: string) => number[];
};
export {};
