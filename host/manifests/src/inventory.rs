//! The objects of the input, by kind and name. Each remembers its file and line for messages.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use berth_cluster::Kind;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::error::{Cause, Error};
use crate::json::{drop_nulls, set};

/// What the cluster has added to an object of these kinds outlasts `kubectl apply`, and matters.
const MERGED_KINDS: [&str; 7] = [
    "v1/Pod",
    "v1/Node",
    "v1/PersistentVolume",
    "v1/PersistentVolumeClaim",
    "v1/ResourceQuota",
    "batch/v1/Job",
    Kind::RESOURCE_CLAIM,
];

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
    /// What the cluster has in its place: the last stored version in the input, or else the first.
    pub replaced: Option<Arc<Item>>,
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

    /// Whether it comes from a cluster, and so has been through admission and its controllers.
    pub fn is_stored(&self) -> bool {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            resource_version: Option<IgnoredAny>,
        }
        self.json.contains("\"resourceVersion\"")
            && serde_json::from_str::<Object>(&self.json)
                .is_ok_and(|it| it.metadata.resource_version.is_some())
    }

    /// Keeps what the cluster has added to the stored version.
    fn apply_to(&mut self, stored: &Self) {
        let status = || stored.value().unwrap_or_default()["status"].take();
        if self.kind == "batch/v1/Job"
            && !status()["conditions"].is_null()
            && status()["active"].is_null()
        {
            return self
                .warn("the one in the cluster is not running, so this counts as a new run".into());
        }
        if self.kind == "v1/Pod" {
            self.warn(
                "it exists already, so it stays on its node; a cluster refuses most changes to it"
                    .into(),
            );
        }
        if MERGED_KINDS.contains(&&*self.kind)
            && let Ok(merged) = self.value().and_then(|it| stored.patched(&it))
        {
            self.json = merged.json;
        }
    }

    /// A copy with a JSON merge patch applied.
    pub fn patched(&self, patch: &Value) -> Result<Self, Error> {
        let mut value = self.value()?;
        json_patch::merge(&mut value, patch);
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
            replaced: None,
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
        if let Some(earlier) = self.get(&item.kind, &item.namespace, &item.name) {
            item.order = earlier.order;
            let was_stored = earlier.is_stored();
            if was_stored && !item.is_stored() {
                item.apply_to(earlier);
            } else if !was_stored && earlier.json != item.json {
                let Item { file, line, .. } = earlier;
                item.warn(format!("this replaces the one at {file}:{line}"));
            }
            let first = earlier.replaced.clone().filter(|_| !was_stored);
            item.replaced = first.or_else(|| Some(earlier.clone().into()));
        }
        self.put(item);
    }

    /// Stores what a controller has made or changed.
    pub fn put(&mut self, item: Item) {
        let items = self.kinds.entry(item.kind.clone()).or_default();
        items.insert((item.namespace.clone(), item.name.clone()), item);
    }

    pub fn add_if_absent(&mut self, item: Item) {
        if self.get(&item.kind, &item.namespace, &item.name).is_none() {
            self.put(item);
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
