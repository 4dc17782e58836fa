//! The watched objects of one kind, with pending writes laid over them and indexes to search them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::history::LastChange;
use super::node_index::{Key, NodeIndex};
use super::overlay::Overlaid;
use crate::model::Reach;
use crate::{Name, Object};

// Plugins choose the fields and the questions, so both need a bound.
const MAX_INDEXES: usize = 16;
const MAX_ANSWER_BYTES: usize = 8 << 20;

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
    /// No policy reads the kind any more, so it is empty whatever the API server has.
    pub is_forgotten: bool,
    /// Where the objects belong that have changed, until the cluster has told those nodes.
    pub changed_reaches: HashSet<Arc<Reach>>,
    entries: BTreeMap<Key, Overlaid>,
    /// One for each index that a plugin declares, built when its first column is read.
    node_indexes: Vec<NodeIndex>,
    /// By field. Each is built when its field is first searched.
    indexes: HashMap<String, Index>,
    /// The answers given since the last change.
    answers: HashMap<Query, Name>,
    answer_bytes: usize,
}

pub(super) fn key_of(object: &Object) -> Key {
    (object.namespace.clone(), object.name.clone())
}

impl Store {
    /// The object with its pending writes.
    pub fn view(&self, key: &Key) -> Option<&Object> {
        self.entries.get(key)?.view.as_deref()
    }

    pub fn entry(&self, key: &Key) -> Option<&Overlaid> {
        self.entries.get(key)
    }

    /// Those of objects that exist only in a pending write are included.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.keys()
    }

    pub fn views(&self) -> impl Iterator<Item = &Object> {
        self.entries
            .values()
            .filter_map(|entry| entry.view.as_deref())
    }

    /// The one way to change an entry, so that the indexes and the answers always follow.
    pub fn change<R>(&mut self, key: Key, change: impl FnOnce(&mut Overlaid) -> R) -> R {
        let entry = self.entries.entry(key.clone()).or_default();
        let old = entry.view.clone();
        let outcome = change(entry);
        let new = entry.view.clone();
        if entry.is_empty() {
            self.entries.remove(&key);
        }
        if old.as_ref().map(Arc::as_ptr) != new.as_ref().map(Arc::as_ptr) {
            self.reindex(&key, old.as_deref(), new.as_deref());
        }
        outcome
    }

    /// The position of the index by these paths, which is built if need be.
    pub fn ensure_node_index(&mut self, paths: &str) -> usize {
        if let Some(position) = self.node_indexes.iter().position(|it| it.paths == paths) {
            return position;
        }
        let mut index = NodeIndex::new(paths);
        for object in self.views() {
            index.add(&key_of(object), object);
        }
        self.node_indexes.push(index);
        self.node_indexes.len() - 1
    }

    pub fn node_index(&self, position: usize) -> &NodeIndex {
        &self.node_indexes[position]
    }

    fn reindex(&mut self, key: &Key, old: Option<&Object>, new: Option<&Object>) {
        for index in &mut self.node_indexes {
            self.changed_reaches
                .extend(old.and_then(|old| index.remove(key, old)));
            self.changed_reaches
                .extend(new.and_then(|new| index.add(key, new)));
        }
        for (field, index) in &mut self.indexes {
            if let Some(value) = old.and_then(|old| old.field(field))
                && let Some(keys) = index.get_mut(&*value)
            {
                keys.remove(key);
                if keys.is_empty() {
                    index.remove(&*value);
                }
            }
            if let Some(value) = new.and_then(|new| new.field(field)) {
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
            if let Some(value) = entry.view.as_ref().and_then(|view| view.field(field)) {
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
