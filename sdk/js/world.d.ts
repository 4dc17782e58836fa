/** @typedef {{kind: string, namespace: string, name: string}} ObjectRef */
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
/**
 * As `findObjects`, giving only one field of each object that has it.
 * @param {string} kind
 * @param {Record<string, string>} matching
 * @param {string} field
 * @returns {any[]}
 */
export function selectObjects(kind: string, matching: Record<string, string>, field: string): any[];
/**
 * Asks for a JSON merge patch. Needs the grant "write".
 * @param {ObjectRef} object
 * @param {object} patch
 */
export function patchObject(object: ObjectRef, patch: object): void;
/**
 * Applies the status of a JSON merge patch, through /status. Needs the grant "writeStatus".
 * @param {ObjectRef} object
 * @param {object} patch
 */
export function patchStatus(object: ObjectRef, patch: object): void;
/**
 * Berth fills in the body's kind, namespace and name. Needs the grant "create".
 * @param {ObjectRef} object
 * @param {object} body
 */
export function createObject(object: ObjectRef, body: object): void;
/**
 * Needs the grant "delete".
 * @param {ObjectRef} object
 */
export function deleteObject(object: ObjectRef): void;
/** The time of this attempt; `Date.now` is only a stand-in. Reads "time". */
export function now(): Date;
/** 64 bits drawn from the scheduler's seed. Reads "random". */
export function random(): bigint;
/**
 * Whether the version of Kubernetes that Berth decides as has a feature, such as "DRADeviceTaints".
 * It needs no declaration. The answer changes when the cluster is upgraded, so ask for each pod.
 * @param {string} name
 */
export function feature(name: string): boolean;
export type ObjectRef = {
    kind: string;
    namespace: string;
    name: string;
};
