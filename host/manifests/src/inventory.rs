use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

/// One object as it was written.
#[derive(Clone, Default)]
pub struct Item {
    /// Such as `apps/v1/Deployment`.
    pub kind: String,
    /// Empty for a cluster-scoped object, and for one of an unknown kind that states none.
    pub namespace: String,
    pub name: String,
    pub json: String,
    pub file: Arc<str>,
    pub line: u64,
    /// Its position in the whole input.
    pub order: usize,
}

impl Item {
    pub fn error(&self, cause: impl Display) -> Error {
        let Self {
            file,
            line,
            namespace,
            name,
            ..
        } = self;
        let kind = self.kind.rsplit('/').next().unwrap_or_default();
        let slash = if namespace.is_empty() { "" } else { "/" };
        Error(format!(
            "{file}:{line}: {kind} {namespace}{slash}{name}: {cause}"
        ))
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&self.value()?).map_err(|error| self.error(error))
    }

    pub fn value(&self) -> Result<Value, Error> {
        let mut value = serde_json::from_str(&self.json).map_err(|error| self.error(error))?;
        drop_nulls(&mut value);
        Ok(value)
    }

    /// An object that a controller would make because of this one.
    pub fn beget(&self, kind: &str, name: &str, mut value: Value) -> Self {
        set(
            &mut value,
            &["metadata", "namespace"],
            self.namespace.as_str(),
        );
        set(&mut value, &["metadata", "name"], name);
        let (namespace, file) = (self.namespace.clone(), self.file.clone());
        Self {
            kind: kind.into(),
            namespace,
            name: name.into(),
            json: value.to_string(),
            file,
            line: self.line,
            order: self.order,
        }
    }
}

/// The API server treats a key with no value as absent.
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

pub fn set(value: &mut Value, path: &[&str], new: impl Into<Value>) {
    if let Some(slot) = slot(value, path) {
        *slot = new.into();
    }
}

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

/// Items by kind, then by namespace and name.
#[derive(Clone, Default)]
pub struct Inventory {
    kinds: HashMap<String, IndexMap<(String, String), Item>>,
    added: usize,
}

impl Inventory {
    /// As with `kubectl apply`, a later version of an object replaces an earlier one.
    pub fn add(&mut self, mut item: Item) {
        self.added += 1;
        item.order = self.added;
        let items = self.kinds.entry(item.kind.clone()).or_default();
        if let Some(earlier) = items.get(&(item.namespace.clone(), item.name.clone())) {
            item.order = earlier.order;
            if earlier.json != item.json {
                tracing::warn!(
                    "{}",
                    item.error(format!(
                        "this replaces the one at {}:{}",
                        earlier.file, earlier.line
                    ))
                );
            }
        }
        items.insert((item.namespace.clone(), item.name.clone()), item);
    }

    pub fn add_if_absent(&mut self, item: Item) {
        if self.get(&item.kind, &item.namespace, &item.name).is_none() {
            self.add(item);
        }
    }

    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<&Item> {
        self.kinds
            .get(kind)?
            .get(&(namespace.to_owned(), name.to_owned()))
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Item> + use<'_> {
        self.kinds.get(kind).into_iter().flat_map(IndexMap::values)
    }

    pub fn take(&mut self, kind: &str) -> impl Iterator<Item = Item> + use<> {
        self.kinds
            .remove(kind)
            .into_iter()
            .flat_map(IndexMap::into_values)
    }
}
