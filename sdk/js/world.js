// Watched objects, the time, random numbers and the features of Kubernetes.
//
// Only `reserve`, `unreserve`, `postFilter` and `postBind` may ask for writes. Those are sent in order once the
// call has succeeded.

import { host } from "./host.js";

/** @typedef {{kind: string, namespace: string, name: string}} ObjectRef */

/**
 * A watched object, or undefined. The plugin must declare "objects:KIND", and be granted it.
 * @param {string} kind written like "v1/ConfigMap"
 * @param {string} namespace
 * @param {string} name
 * @returns {Record<string, any> | undefined}
 */
export function getObject(kind, namespace, name) {
  const text = host.getObject(kind, namespace, name);
  return text === undefined ? undefined : JSON.parse(text);
}

/**
 * The watched objects whose fields equal all the given values.
 * @param {string} kind
 * @param {Record<string, string>} [matching]
 * @returns {Record<string, any>[]}
 */
export function findObjects(kind, matching = {}) {
  return selectObjects(kind, matching, "");
}

/**
 * As `findObjects`, giving only one field of each object that has it.
 * @param {string} kind
 * @param {Record<string, string>} matching
 * @param {string} field
 * @returns {any[]}
 */
export function selectObjects(kind, matching, field) {
  return JSON.parse(host.findObjects(kind, matching, field));
}

/**
 * Asks for a JSON merge patch. Needs the grant "write".
 * @param {ObjectRef} object
 * @param {object} patch
 */
export function patchObject(object, patch) {
  write("patch", object, patch);
}

/**
 * Applies the status of a JSON merge patch, through /status. Needs the grant "writeStatus".
 * @param {ObjectRef} object
 * @param {object} patch
 */
export function patchStatus(object, patch) {
  write("patch-status", object, patch);
}

/**
 * Berth fills in the body's kind, namespace and name. Needs the grant "create".
 * @param {ObjectRef} object
 * @param {object} body
 */
export function createObject(object, body) {
  write("create", object, body);
}

/**
 * Needs the grant "delete".
 * @param {ObjectRef} object
 */
export function deleteObject(object) {
  write("delete", object);
}

/**
 * @param {string} verb
 * @param {ObjectRef} object
 * @param {object} [body]
 */
function write(verb, { kind, namespace, name }, body) {
  host.write(verb, kind, namespace, name, JSON.stringify(body) ?? "");
}

/** The time of this attempt; `Date.now` is only a stand-in. Reads "time". */
export function now() {
  return new Date(host.now());
}

/** 64 bits drawn from the scheduler's seed. Reads "random". */
export function random() {
  return host.random();
}

/**
 * Whether the version of Kubernetes that Berth decides as has a feature, such as "DRADeviceTaints".
 * It needs no declaration. The answer changes when the cluster is upgraded, so ask for each pod.
 * @param {string} name
 */
export function feature(name) {
  return host.feature(name);
}
