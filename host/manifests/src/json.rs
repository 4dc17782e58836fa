//! Edits to JSON values. A manifest can have any shape, so an edit that does not fit is skipped,
//! and decoding reports the malformed field later.

use std::borrow::Cow;

use serde_json::Value;

/// Removes every key whose value is null, since the API server treats such a key as absent.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The value at a path, made null if absent. None if something on the way is not a map.
pub fn slot<'a>(value: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, key| {
        (value.is_object() || value.is_null()).then(|| &mut value[*key])
    })
}

/// Sets the value at a path, and makes any maps on the way.
pub fn set(value: &mut Value, path: &[&str], new: impl Into<Value>) {
    if let Some(slot) = slot(value, path) {
        *slot = new.into();
    }
}

/// Like [`set`], unless the path already has a value.
pub fn set_default(value: &mut Value, path: &[&str], default: impl Into<Value>) {
    if let Some(slot) = slot(value, path).filter(|slot| slot.is_null()) {
        *slot = default.into();
    }
}

/// Adds items to the list at a path.
pub fn append(value: &mut Value, path: &[&str], items: Vec<Value>) {
    if !items.is_empty() {
        set_default(value, path, Value::Array(Vec::new()));
        if let Some(Value::Array(list)) = slot(value, path) {
            list.extend(items);
        }
    }
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The items of the list at a key.
pub fn items_mut<'a>(parent: &'a mut Value, key: &str) -> &'a mut [Value] {
    let list = parent.get_mut(key).and_then(Value::as_array_mut);
    list.map_or(&mut [], Vec::as_mut_slice)
}

/// The members of a map. Anything else has none.
pub fn members(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// A string without its quotes, and anything else as JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| value.to_string().into(), Cow::from)
}

/// A field of a pod, a node or an object. It is null if that is absent.
pub fn parsed(field: Option<&str>) -> Value {
    field
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}

/// A pod's containers, with the init containers first.
pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["initContainers"])
        .iter()
        .chain(items(&spec["containers"]))
}
