//! Edits to JSON values. A manifest can have any shape, so an edit that does not fit is skipped,
//! and decoding reports the malformed field later.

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
