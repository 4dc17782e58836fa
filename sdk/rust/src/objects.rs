//! Watched objects. A kind is written like `v1/ConfigMap`; the plugin must declare `objects:KIND`,
//! and the configuration must grant it.
//!
//! Reserve, Unreserve, PostFilter and PostBind may also ask for writes, which need only a grant.
//! Those are sent in order once the call has succeeded, and reads show them from then on.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::imports::objects;
use crate::{ObjectRef, Result};

/// One object. The namespace of a cluster-scoped one is empty.
pub fn get<T: DeserializeOwned>(kind: &str, namespace: &str, name: &str) -> Result<Option<T>> {
    objects::get(kind, namespace, name)
        .map(|json| decode(kind, &json))
        .transpose()
}

/// The objects whose fields equal all the given values. The first field is looked up in an index.
///
/// A field may go through the items of one array, as `spec.ports[*].name` does. Any item may then match.
pub fn find<T: DeserializeOwned>(kind: &str, matching: &[(&str, &str)]) -> Result<Vec<T>> {
    select(kind, matching, "")
}

/// As [`find`], giving only one field of each object that has it.
pub fn select<T: DeserializeOwned>(
    kind: &str,
    matching: &[(&str, &str)],
    field: &str,
) -> Result<Vec<T>> {
    let matching: Vec<_> = matching
        .iter()
        .map(|(path, value)| ((*path).to_owned(), (*value).to_owned()))
        .collect();
    decode(kind, &objects::find(kind, &matching, field))
}

/// Applies a JSON merge patch. Needs the grant `write`.
pub fn patch(object: &ObjectRef, patch: &impl Serialize) {
    write("patch", object, patch);
}

/// Applies the `status` of a JSON merge patch, through `/status`. Needs the grant `writeStatus`.
pub fn patch_status(object: &ObjectRef, patch: &impl Serialize) {
    write("patch-status", object, patch);
}

/// Berth fills in the body's kind, namespace and name. Needs the grant `create`.
pub fn create(object: &ObjectRef, body: &impl Serialize) {
    write("create", object, body);
}

/// Needs the grant `delete`.
pub fn delete(ObjectRef(object): &ObjectRef) {
    objects::write("delete", &object.kind, &object.namespace, &object.name, "");
}

fn write(verb: &str, ObjectRef(object): &ObjectRef, body: &impl Serialize) {
    // Berth refuses an empty body, so one that cannot be written fails the call.
    let body = serde_json::to_string(body).unwrap_or_default();
    objects::write(verb, &object.kind, &object.namespace, &object.name, &body);
}

fn decode<T: DeserializeOwned>(kind: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| format!("a {kind}: {error}").into())
}
