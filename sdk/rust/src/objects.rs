//! Watched objects. A kind is written like `v1/ConfigMap`; the plugin must declare `objects:KIND`,
//! and the configuration must grant it.

use serde::de::DeserializeOwned;

use crate::Result;
use crate::imports::objects;

/// One object. The namespace of a cluster-scoped one is empty.
pub fn get<T: DeserializeOwned>(kind: &str, namespace: &str, name: &str) -> Result<Option<T>> {
    objects::get(kind, namespace, name)
        .map(|json| decode(kind, &json))
        .transpose()
}

/// The objects whose fields equal all the given values. The first field is looked up in an index.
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

fn decode<T: DeserializeOwned>(kind: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| format!("a {kind}: {error}").into())
}
