//! The watched objects of one kind, with pending writes laid over them and indexes to search them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::history::LastChange;
use crate::{DecodeError, Name, Object};

// Plugins choose the fields and the questions, so both need a bound.
const MAX_INDEXES: usize = 16;
const MAX_ANSWER_BYTES: usize = 8 << 20;

/// Names whoever made a pending write, so that it can be withdrawn.
pub type WriterId = u64;

/// An object's `resourceVersion`, which rises with each change. 0 stands for one that is no number.
pub type ResourceVersion = u64;

/// A namespace and a name.
pub(super) type Key = (Name, Name);

/// The objects that have each value of one field.
type Index = HashMap<String, BTreeSet<Key>>;

/// Asks for the `select` field of each object whose fields equal the `matching` values.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub matching: Vec<(String, String)>,
    pub select: String,
}

/// Why the API server gives no objects of a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unavailable {
    /// It has no such kind, so there are none.
    Absent,
    /// The scheduler may not list or watch them, so there may be any.
    Forbidden,
}

#[derive(Default)]
pub(super) struct Store {
    pub last_change: LastChange,
    pub unavailable: Option<Unavailable>,
    entries: BTreeMap<Key, Entry>,
    /// By field. Each is built when its field is first searched.
    indexes: HashMap<String, Index>,
    /// The answers given since the last change.
    answers: HashMap<Query, Name>,
    answer_bytes: usize,
}

struct Entry {
    /// As the API server last showed it.
    seen: Arc<Object>,
    /// Oldest first.
    pending: Vec<PendingWrite>,
    /// `seen` with `pending` applied.
    view: Arc<Object>,
}

/// A merge patch that the watch has not shown yet.
#[derive(Clone)]
struct PendingWrite {
    writer: WriterId,
    patch: Value,
    /// The version that it gave the object. None until the API server has answered.
    landed_as: Option<ResourceVersion>,
}

impl Entry {
    fn new(seen: Arc<Object>, pending: Vec<PendingWrite>) -> Self {
        let mut view = seen.clone();
        for write in &pending {
            if let Ok(patched) = view.patched(&write.patch) {
                view = Arc::new(patched);
            }
        }
        Self {
            seen,
            pending,
            view,
        }
    }
}

pub(super) fn key_of(object: &Object) -> Key {
    (object.namespace.clone(), object.name.clone())
}

impl Store {
    /// The object with its pending writes.
    pub fn view(&self, key: &Key) -> Option<&Object> {
        Some(&self.entries.get(key)?.view)
    }

    /// The object without its pending writes.
    pub fn seen(&self, key: &Key) -> Option<&Object> {
        Some(&self.entries.get(key)?.seen)
    }

    pub fn views(&self) -> impl Iterator<Item = &Object> {
        self.entries.values().map(|entry| &*entry.view)
    }

    /// Stores a new version of an object, or removes it.
    pub fn set(&mut self, key: Key, object: Option<Object>) {
        let Some(object) = object else {
            return self.replace(key, None);
        };
        let old = self.entries.get_mut(&key);
        let mut pending = old.map_or_else(Vec::new, |old| std::mem::take(&mut old.pending));
        pending.retain(|write| {
            write
                .landed_as
                .is_none_or(|it| it > object.resource_version())
        });
        self.replace(key, Some(Entry::new(Arc::new(object), pending)));
    }

    pub fn add_write(
        &mut self,
        key: Key,
        writer: WriterId,
        patch: Value,
    ) -> Result<(), DecodeError> {
        let old = self.entries.get(&key).ok_or_else(does_not_exist)?;
        let view = Arc::new(old.view.patched(&patch)?);
        let mut pending = old.pending.clone();
        pending.push(PendingWrite {
            writer,
            patch,
            landed_as: None,
        });
        let entry = Entry {
            seen: old.seen.clone(),
            pending,
            view,
        };
        self.replace(key, Some(entry));
        Ok(())
    }

    /// Takes the answer to the writer's oldest open write. Returns whether the view may have changed.
    pub fn land_write(&mut self, key: Key, writer: WriterId, version: ResourceVersion) -> bool {
        let Some(entry) = self.entries.get_mut(&key) else {
            return false;
        };
        let mut own = entry
            .pending
            .iter_mut()
            .filter(|write| write.writer == writer);
        if let Some(write) = own.find(|write| write.landed_as.is_none()) {
            write.landed_as = Some(version);
        }
        // The watch may have been quicker than the answer.
        let shown = 1..=entry.seen.resource_version();
        self.drop_writes(key, |write| {
            write.landed_as.is_some_and(|it| shown.contains(&it))
        })
    }

    /// Returns whether the writer had a write to withdraw. One that has landed stays until it is seen.
    pub fn withdraw_writes(&mut self, key: Key, writer: WriterId) -> bool {
        self.drop_writes(key, |write| {
            write.writer == writer && matches!(write.landed_as, None | Some(0))
        })
    }

    fn drop_writes(&mut self, key: Key, is_dropped: impl Fn(&PendingWrite) -> bool) -> bool {
        let Some(old) = self.entries.get(&key) else {
            return false;
        };
        if !old.pending.iter().any(&is_dropped) {
            return false;
        }
        let mut pending = old.pending.clone();
        pending.retain(|write| !is_dropped(write));
        self.replace(key, Some(Entry::new(old.seen.clone(), pending)));
        true
    }

    /// The one way to change an entry, so that the indexes and the answers always follow.
    fn replace(&mut self, key: Key, entry: Option<Entry>) {
        let new = entry.as_ref().map(|entry| entry.view.clone());
        let old = match entry {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => self.entries.remove(&key),
        };
        for (field, index) in &mut self.indexes {
            if let Some(value) = old.as_ref().and_then(|old| old.view.field(field))
                && let Some(keys) = index.get_mut(&*value)
            {
                keys.remove(&key);
                if keys.is_empty() {
                    index.remove(&*value);
                }
            }
            if let Some(value) = new.as_ref().and_then(|new| new.field(field)) {
                let keys = index.entry(value.into_owned()).or_default();
                keys.insert(key.clone());
            }
        }
        self.forget_answers();
    }

    fn forget_answers(&mut self) {
        self.answers.clear();
        self.answer_bytes = 0;
    }

    /// The answer as a JSON array, in order of namespace and name.
    pub fn find(&mut self, query: Query) -> Name {
        if let Some(answer) = self.answers.get(&query) {
            return answer.clone();
        }
        let answer = Name::from(self.search(&query));
        if self.answer_bytes > MAX_ANSWER_BYTES {
            self.forget_answers();
        }
        self.answer_bytes += answer.len() + query.bytes() + size_of::<(Query, Name)>();
        self.answers.insert(query, answer.clone());
        answer
    }

    fn search(&mut self, query: &Query) -> String {
        let candidates: Vec<&Object> = match query.matching.first() {
            None => self.views().collect(),
            Some((field, value)) => {
                self.ensure_index(field);
                let keys = self.indexes[field].get(value).into_iter().flatten();
                keys.filter_map(|key| self.view(key)).collect()
            }
        };
        let selected: Vec<&str> = candidates
            .into_iter()
            .filter(|object| query.matches(object))
            .filter_map(|object| object.raw_field(&query.select))
            .collect();
        format!("[{}]", selected.join(","))
    }

    fn ensure_index(&mut self, field: &str) {
        if self.indexes.contains_key(field) {
            return;
        }
        if self.indexes.len() >= MAX_INDEXES {
            self.indexes.clear();
        }
        let mut index = Index::default();
        for (key, entry) in &self.entries {
            if let Some(value) = entry.view.field(field) {
                let keys = index.entry(value.into_owned()).or_default();
                keys.insert(key.clone());
            }
        }
        self.indexes.insert(field.to_owned(), index);
    }
}

impl Query {
    fn matches(&self, object: &Object) -> bool {
        self.matching
            .iter()
            .all(|(field, value)| object.field(field).is_some_and(|actual| actual == **value))
    }

    fn bytes(&self) -> usize {
        let pairs = self.matching.iter();
        let matching: usize = pairs.map(|(field, value)| field.len() + value.len()).sum();
        matching + self.select.len()
    }
}

pub(super) fn does_not_exist() -> DecodeError {
    DecodeError {
        path: String::new(),
        cause: "it does not exist".into(),
    }
}
