use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{Cluster, Facet, Facets, Generation};
use crate::{DecodeError, Kind, Labels, Name, Object};

/// Plugins choose the fields and the questions, so both need a bound.
const MAX_INDEXES: usize = 16;
const MAX_ANSWER_BYTES: usize = 8 << 20;

/// Names whoever made a pending write, so that it can be withdrawn.
pub type WriterId = u64;

type Key = (Name, Name);
type Query = (Vec<(String, String)>, String);

/// Watched objects, with the writes that the API server has not echoed yet laid over them.
#[derive(Default)]
pub struct Objects(HashMap<Kind, Store>);

#[derive(Default)]
struct Store {
    generation: Generation,
    entries: BTreeMap<Key, Entry>,
    /// Field, then value. Built when a field is first searched.
    indexes: HashMap<String, HashMap<String, BTreeSet<Key>>>,
    answers: HashMap<Query, Name>,
    answer_bytes: usize,
}

struct Entry {
    seen: Arc<Object>,
    pending: Vec<(WriterId, Value)>,
    /// `seen` with `pending` applied.
    view: Arc<Object>,
}

fn key_of(object: &Object) -> Key {
    (object.namespace.clone(), object.name.clone())
}

impl Store {
    /// The one way to change an entry, so that the indexes always follow.
    fn replace(&mut self, key: Key, entry: Option<Entry>, now: Generation) {
        let new = entry.as_ref().map(|entry| entry.view.clone());
        let old = match entry {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => self.entries.remove(&key),
        };
        for (field, index) in &mut self.indexes {
            if let Some(value) = old.as_ref().and_then(|old| old.view.field(field))
                && index
                    .get_mut(&*value)
                    .is_some_and(|keys| keys.remove(&key) && keys.is_empty())
            {
                index.remove(&*value);
            }
            if let Some(value) = new.as_ref().and_then(|new| new.field(field)) {
                index
                    .entry(value.into_owned())
                    .or_default()
                    .insert(key.clone());
            }
        }
        self.generation = now;
        self.answers.clear();
        self.answer_bytes = 0;
    }

    fn search(&mut self, (matching, select): &Query) -> String {
        let candidates: Vec<&Entry> = match matching.first() {
            None => self.entries.values().collect(),
            Some((field, value)) => {
                if self.indexes.len() >= MAX_INDEXES && !self.indexes.contains_key(field) {
                    self.indexes.clear();
                }
                let index = self
                    .indexes
                    .entry(field.clone())
                    .or_insert_with(|| index_by(&self.entries, field));
                index
                    .get(value)
                    .into_iter()
                    .flatten()
                    .filter_map(|key| self.entries.get(key))
                    .collect()
            }
        };
        let matches = |view: &&Object| {
            matching
                .iter()
                .all(|(field, value)| view.field(field).is_some_and(|it| it == **value))
        };
        let views = candidates
            .into_iter()
            .map(|entry| &*entry.view)
            .filter(matches);
        format!(
            "[{}]",
            views
                .filter_map(|view| view.raw_field(select))
                .collect::<Vec<_>>()
                .join(",")
        )
    }
}

fn index_by(entries: &BTreeMap<Key, Entry>, field: &str) -> HashMap<String, BTreeSet<Key>> {
    let mut index = HashMap::<_, BTreeSet<_>>::default();
    for (key, entry) in entries {
        if let Some(value) = entry.view.field(field) {
            index
                .entry(value.into_owned())
                .or_default()
                .insert(key.clone());
        }
    }
    index
}

impl Objects {
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<&Object> {
        Some(
            &self
                .0
                .get(kind)?
                .entries
                .get(&(namespace.into(), name.into()))?
                .view,
        )
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Object> + use<'_> {
        self.0
            .get(kind)
            .into_iter()
            .flat_map(|store| store.entries.values().map(|entry| &*entry.view))
    }

    /// When an object of this kind last changed.
    pub fn generation(&self, kind: &str) -> Generation {
        self.0
            .get(kind)
            .map(|store| store.generation)
            .unwrap_or_default()
    }

    pub(crate) fn namespace_labels(&self, name: &Name) -> Option<&Labels> {
        Some(
            &self
                .0
                .get(Kind::NAMESPACE)?
                .entries
                .get(&(Name::default(), name.clone()))?
                .view
                .labels,
        )
    }
}

impl Cluster {
    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// Returns whether anything changed.
    pub fn apply_object(&mut self, kind: &Kind, object: Object) -> bool {
        self.change_objects(kind, [(key_of(&object), Some(object))])
    }

    pub fn remove_object(&mut self, kind: &Kind, object: &Object) -> bool {
        self.change_objects(kind, [(key_of(object), None)])
    }

    pub fn replace_objects(&mut self, kind: &Kind, objects: Vec<Object>) -> bool {
        let listed: HashSet<Key> = objects.iter().map(key_of).collect();
        let known = self.objects.all(kind.as_str()).map(key_of);
        let gone: Vec<_> = known
            .filter(|key| !listed.contains(key))
            .map(|key| (key, None))
            .collect();
        let present = objects
            .into_iter()
            .map(|object| (key_of(&object), Some(object)));
        self.change_objects(kind, gone.into_iter().chain(present))
    }

    fn change_objects(
        &mut self,
        kind: &Kind,
        changes: impl IntoIterator<Item = (Key, Option<Object>)>,
    ) -> bool {
        let store = self.objects.0.entry(kind.clone()).or_default();
        let (mut changed, mut relabelled) = (false, false);
        for (key, new) in changes {
            let old = store.entries.get(&key).map(|entry| &*entry.seen);
            if old == new.as_ref() {
                continue;
            }
            changed = true;
            relabelled |= old.map(|old| &old.labels) != new.as_ref().map(|new| &new.labels);
            // A new version ends pending writes: it either has them, or makes them fail as conflicts.
            let entry = new.map(Arc::new).map(|seen| Entry {
                view: seen.clone(),
                seen,
                pending: Vec::new(),
            });
            store.replace(key, entry, self.history.now.advance());
        }
        if relabelled && kind.as_str() == Kind::NAMESPACE {
            // A namespace's labels decide which selectors match its pods.
            for id in 0..self.nodes.len() as u32 {
                self.history
                    .touch(id, Facets::from(Facet::Pods) | Facet::Terms);
            }
        }
        changed
    }

    /// A JSON array with the `select` field of each object whose fields equal the given values.
    pub fn find_objects(
        &mut self,
        kind: &str,
        matching: Vec<(String, String)>,
        select: String,
    ) -> Name {
        let Some(store) = self.objects.0.get_mut(kind) else {
            return "[]".into();
        };
        let query = (matching, select);
        if let Some(answer) = store.answers.get(&query) {
            return answer.clone();
        }
        let answer = Name::from(store.search(&query));
        if store.answer_bytes > MAX_ANSWER_BYTES {
            store.answers.clear();
            store.answer_bytes = 0;
        }
        let query_bytes: usize = query
            .0
            .iter()
            .map(|(field, value)| field.len() + value.len())
            .sum();
        store.answer_bytes +=
            answer.len() + query_bytes + query.1.len() + size_of::<(Query, Name)>();
        store.answers.insert(query, answer.clone());
        answer
    }

    /// Shows a merge patch to readers until the object changes or the writer withdraws it.
    pub fn assume_write(
        &mut self,
        writer: WriterId,
        kind: &str,
        (namespace, name): (&str, &str),
        patch: Value,
    ) -> Result<(), DecodeError> {
        let key = (namespace.into(), name.into());
        let missing = || DecodeError {
            path: String::new(),
            cause: "it does not exist".into(),
        };
        let store = self.objects.0.get_mut(kind).ok_or_else(missing)?;
        let old = store.entries.get(&key).ok_or_else(missing)?;
        let view = Arc::new(old.view.patched(&patch)?);
        let pending = old
            .pending
            .iter()
            .cloned()
            .chain([(writer, patch)])
            .collect();
        let entry = Entry {
            seen: old.seen.clone(),
            pending,
            view,
        };
        store.replace(key, Some(entry), self.history.now.advance());
        Ok(())
    }

    pub fn withdraw_write(
        &mut self,
        writer: WriterId,
        kind: &str,
        (namespace, name): (&str, &str),
    ) {
        let key = (namespace.into(), name.into());
        let Some(store) = self.objects.0.get_mut(kind) else {
            return;
        };
        let Some(old) = store.entries.get(&key) else {
            return;
        };
        let pending: Vec<_> = old
            .pending
            .iter()
            .filter(|(other, _)| *other != writer)
            .cloned()
            .collect();
        if pending.len() < old.pending.len() {
            let apply = |view: Arc<Object>, (_, patch): &(_, Value)| {
                view.patched(patch).map_or(view, Arc::new)
            };
            let view = pending.iter().fold(old.seen.clone(), apply);
            let entry = Entry {
                seen: old.seen.clone(),
                pending,
                view,
            };
            store.replace(key, Some(entry), self.history.now.advance());
        }
    }
}
