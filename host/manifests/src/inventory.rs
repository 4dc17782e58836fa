//! The objects of the input, by kind and name. Each remembers its file and line for messages.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Cause, Error};
use crate::json::{drop_nulls, set};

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
    /// An error that names this object and its place.
    pub fn error(&self, cause: impl Into<Cause>) -> Error {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        Error::Object {
            file: self.file.clone(),
            line: self.line,
            object: format!(
                "{} {}{slash}{}",
                self.short_kind(),
                self.namespace,
                self.name
            ),
            cause: cause.into(),
        }
    }

    /// Logs a warning that names this object and its place.
    pub fn warn(&self, text: String) {
        tracing::warn!("{}", self.error(text));
    }

    /// Its kind without the API version, such as `Deployment`.
    pub fn short_kind(&self) -> &str {
        self.kind.rsplit('/').next().unwrap_or_default()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&self.value()?).map_err(|error| self.error(error))
    }

    pub fn value(&self) -> Result<Value, Error> {
        let mut value = serde_json::from_str(&self.json).map_err(|error| self.error(error))?;
        drop_nulls(&mut value);
        Ok(value)
    }

    pub fn without_uid(&self) -> Result<Self, Error> {
        let mut value = self.value()?;
        set(&mut value, &["metadata", "uid"], Value::Null);
        drop_nulls(&mut value);
        Ok(Self {
            json: value.to_string(),
            ..self.clone()
        })
    }

    /// An object that a controller would make for this one. Its errors point at this one's line.
    pub fn dependent(&self, kind: &str, name: &str, mut value: Value) -> Self {
        set(&mut value, &["metadata", "namespace"], &*self.namespace);
        set(&mut value, &["metadata", "name"], name);
        Self {
            kind: kind.into(),
            namespace: self.namespace.clone(),
            name: name.into(),
            json: value.to_string(),
            file: self.file.clone(),
            line: self.line,
            order: self.order,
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
                let Item { file, line, .. } = earlier;
                item.warn(format!("this replaces the one at {file}:{line}"));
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

    /// In alphabetical order.
    pub fn kinds(&self) -> BTreeSet<&str> {
        self.kinds.keys().map(String::as_str).collect()
    }

    /// Removes the items of a kind, and returns them.
    pub fn take(&mut self, kind: &str) -> impl Iterator<Item = Item> + use<> {
        self.kinds
            .remove(kind)
            .into_iter()
            .flat_map(IndexMap::into_values)
    }
}
