/** @param {Host} next */
export function setHost(next: Host): void;
/**
 * Answers about the nodes of the current call or, with `whole` set, about every node.
 * @typedef {object} Host
 * @property {(path: string) => string | undefined} podField
 * @property {() => number} nodeCount
 * @property {(column: string, whole: boolean) => number[]} integers
 * @property {(column: string, whole: boolean) => (string | undefined)[]} texts
 * @property {(selection: string, whole: boolean) => number[]} countPods
 * @property {(kind: string, namespace: string, name: string) => string | undefined} getObject
 * @property {(kind: string, matching: Record<string, string>) => string} findObjects
 * @property {() => number} now
 * @property {() => bigint} random
 */
/** @type {Host} */
export let host: Host;
/**
 * Answers about the nodes of the current call or, with `whole` set, about every node.
 */
export type Host = {
    podField: (path: string) => string | undefined;
    nodeCount: () => number;
    integers: (column: string, whole: boolean) => number[];
    texts: (column: string, whole: boolean) => (string | undefined)[];
    countPods: (selection: string, whole: boolean) => number[];
    getObject: (kind: string, namespace: string, name: string) => string | undefined;
    findObjects: (kind: string, matching: Record<string, string>) => string;
    now: () => number;
    random: () => bigint;
};
