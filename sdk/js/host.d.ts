/** @param {Host} next */
export function setHost(next: Host): void;
/**
 * An inter-pod affinity term of placed pods.
 * @typedef {object} PlacedTerm
 * @property {boolean} anti
 * @property {boolean} required
 * @property {number} weight 0 for a required term
 * @property {string} topologyKey
 * @property {number[]} nodes for each pod that carries the term, its node's position in `allNodes()`
 */
/**
 * Answers about the nodes of the current call or, with `whole` set, about every node.
 * @typedef {object} Host
 * @property {(path: string) => string | undefined} podField
 * @property {() => number} nodeCount
 * @property {(column: string, whole: boolean) => number[]} integers
 * @property {(column: string, whole: boolean) => (string | undefined)[]} texts
 * @property {(selection: string, whole: boolean) => number[]} countPods
 * @property {() => PlacedTerm[]} terms
 * @property {(selection: string, resources: string[]) => number[]} requested
 * @property {() => number[]} nominated
 * @property {(id: number, path: string) => string | undefined} otherPodField
 * @property {(kind: string, namespace: string, name: string) => string | undefined} getObject
 * @property {(kind: string, matching: Record<string, string>, select: string) => string} findObjects
 * @property {(verb: string, kind: string, namespace: string, name: string, body: string) => void} write
 * @property {() => number} now
 * @property {() => bigint} random
 * @property {(name: string) => boolean} feature
 */
/** @type {Host} */
export let host: Host;
/**
 * An inter-pod affinity term of placed pods.
 */
export type PlacedTerm = {
    anti: boolean;
    required: boolean;
    /**
     * 0 for a required term
     */
    weight: number;
    topologyKey: string;
    /**
     * for each pod that carries the term, its node's position in `allNodes()`
     */
    nodes: number[];
};
/**
 * Answers about the nodes of the current call or, with `whole` set, about every node.
 */
export type Host = {
    podField: (path: string) => string | undefined;
    nodeCount: () => number;
    integers: (column: string, whole: boolean) => number[];
    texts: (column: string, whole: boolean) => (string | undefined)[];
    countPods: (selection: string, whole: boolean) => number[];
    terms: () => PlacedTerm[];
    requested: (selection: string, resources: string[]) => number[];
    nominated: () => number[];
    otherPodField: (id: number, path: string) => string | undefined;
    getObject: (kind: string, namespace: string, name: string) => string | undefined;
    findObjects: (kind: string, matching: Record<string, string>, select: string) => string;
    write: (verb: string, kind: string, namespace: string, name: string, body: string) => void;
    now: () => number;
    random: () => bigint;
    feature: (name: string) => boolean;
};
