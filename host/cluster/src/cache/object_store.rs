//! The watched objects of one kind, with pending writes laid over them and indexes to search them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Work;
use super::field_index::{FieldIndex, Indexed};
use super::history::LastChange;
use super::node_index::{Key, NodeIndex};
use super::overlay::Overlaid;
use crate::model::Reach;
use crate::{Name, Object};

// Plugins choose the fields and the questions, so both need a bound.
const MAX_INDEXES: usize = 16;
const MAX_NODE_INDEXES: usize = 256;
const MAX_ANSWER_BYTES: usize = 8 << 20;

/// A follower that falls further behind than this, or than a quarter of the objects, starts afresh.
const MIN_FOLLOWED: usize = 1024;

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
    /// Each is built when its first column is read.
    node_indexes: Vec<NodeIndex>,
    /// Counts changes to the groups of `node_indexes`, so that no stamp is ever used twice.
    last_stamp: u64,
    /// The old and new versions of what has changed since `take_changed`. None if they were not kept.
    changed: Option<Vec<Arc<Object>>>,
    /// Each is built when its field is first searched.
    indexes: Vec<FieldIndex>,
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
            if let Some(changed) = &mut self.changed {
                changed.extend(old.into_iter().chain(new));
            }
            let most = MIN_FOLLOWED.max(self.entries.len() / 4);
            self.changed.take_if(|changed| changed.len() > most);
        }
        outcome
    }

    /// The old and new versions of what has changed since the last call. None means that any may have.
    pub fn take_changed(&mut self) -> Option<Vec<Arc<Object>>> {
        self.changed.replace(Vec::new())
    }

    /// The position of the index with this name, which is built if need be.
    pub fn ensure_node_index(&mut self, name: &str, work: &mut Work) -> usize {
        if let Some(position) = self.node_indexes.iter().position(|it| it.name == name) {
            return position;
        }
        let mut index = NodeIndex::new(name);
        for (key, entry) in &self.entries {
            if let Some(object) = &entry.view {
                index.add(key, object, &mut self.last_stamp);
            }
        }
        work.objects_visited += self.entries.len() as u64;
        self.node_indexes.push(index);
        self.node_indexes.len() - 1
    }

    /// Drops every index by node if there are too many, and returns whether it did.
    pub fn trim_node_indexes(&mut self) -> bool {
        let has_too_many = self.node_indexes.len() > MAX_NODE_INDEXES;
        if has_too_many {
            self.node_indexes.clear();
        }
        has_too_many
    }

    pub fn node_index(&self, position: usize) -> &NodeIndex {
        &self.node_indexes[position]
    }

    fn reindex(&mut self, key: &Key, old: Option<&Object>, new: Option<&Object>) {
        for index in &mut self.node_indexes {
            self.changed_reaches
                .extend(old.and_then(|old| index.remove(key, old, &mut self.last_stamp)));
            self.changed_reaches
                .extend(new.and_then(|new| index.add(key, new, &mut self.last_stamp)));
        }
        for index in &mut self.indexes {
            if let Some(old) = old {
                index.remove(key, old);
            }
            if let Some(new) = new {
                index.add(key, new);
            }
        }
        self.forget_answers();
    }

    fn forget_answers(&mut self) {
        self.answers.clear();
        self.answer_bytes = 0;
    }

    /// The answer as a JSON array, in order of namespace and name.
    pub fn find(&mut self, query: Query, work: &mut Work) -> Name {
        if let Some(answer) = self.answers.get(&query) {
            return answer.clone();
        }
        let answer = Name::from(self.search(&query, work));
        if self.answer_bytes > MAX_ANSWER_BYTES {
            self.forget_answers();
        }
        self.answer_bytes += answer.len() + query.bytes() + size_of::<(Query, Name)>();
        self.answers.insert(query, answer.clone());
        answer
    }

    fn search(&mut self, query: &Query, work: &mut Work) -> String {
        let candidates: Vec<&Object> = match query.matching.first() {
            None => self.views().collect(),
            Some((path, value)) => {
                let (indexed, anchor) = Indexed::for_search(path, value);
                let position = self.ensure_index(indexed, work);
                let keys = self.indexes[position].find(anchor, query.namespace());
                keys.filter_map(|key| self.view(key)).collect()
            }
        };
        work.objects_visited += candidates.len() as u64;
        let selected: Vec<&str> = candidates
            .into_iter()
            .filter(|object| query.matches(object))
            .filter_map(|object| object.raw_field(&query.select))
            .collect();
        format!("[{}]", selected.join(","))
    }

    fn ensure_index(&mut self, indexed: Indexed, work: &mut Work) -> usize {
        if let Some(position) = self.indexes.iter().position(|it| it.indexed == indexed) {
            return position;
        }
        if self.indexes.len() >= MAX_INDEXES {
            self.indexes.clear();
        }
        let mut index = FieldIndex::new(indexed);
        for (key, entry) in &self.entries {
            if let Some(object) = &entry.view {
                index.add(key, object);
            }
        }
        work.objects_visited += self.entries.len() as u64;
        self.indexes.push(index);
        self.indexes.len() - 1
    }
}

impl Query {
    fn namespace(&self) -> Option<&str> {
        let (_, namespace) = self
            .matching
            .iter()
            .find(|(path, _)| path == "metadata.namespace")?;
        Some(namespace)
    }

    fn matches(&self, object: &Object) -> bool {
        self.matching.iter().all(|(field, value)| {
            object
                .each_field(field)
                .iter()
                .any(|actual| actual == value)
        })
    }

    fn bytes(&self) -> usize {
        let pairs = self.matching.iter();
        let matching: usize = pairs.map(|(field, value)| field.len() + value.len()).sum();
        matching + self.select.len()
    }
}
