//! Finds the objects of one kind whose field has a given value.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::node_index::Key;
use super::tallies::Anchor;
use crate::Object;
use crate::model::{Members, unquoted};

/// What an index is built on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Indexed {
    Field(String),
    /// Every key of a map such as `spec.selector`, since pods choose which of them are asked for.
    Map(String),
}

/// The objects that may have each value. The caller checks them.
pub(super) struct FieldIndex {
    pub indexed: Indexed,
    postings: HashMap<Anchor, BTreeSet<Key>>,
}

impl Indexed {
    /// The index that serves a search, and what to look up in it.
    pub fn for_search(path: &str, value: &str) -> (Self, Anchor) {
        let in_map = path
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['));
        match in_map.filter(|(map, key)| !map.contains('[') && !key.contains(']')) {
            Some((map, key)) => (Self::Map(map.into()), Anchor::label(key, value)),
            None => (Self::Field(path.into()), Anchor::key(value)),
        }
    }

    fn anchors(&self, object: &Object) -> Vec<Anchor> {
        match self {
            Self::Field(path) => {
                let values = object.each_field(path);
                values.iter().map(|value| Anchor::key(value)).collect()
            }
            Self::Map(path) => {
                let members = object
                    .raw_field(path)
                    .and_then(|json| serde_json::from_str(json).ok());
                let Members(members) = members.unwrap_or_default();
                members
                    .iter()
                    .map(|(key, json)| Anchor::label(key, &unquoted(json)))
                    .collect()
            }
        }
    }
}

impl FieldIndex {
    pub fn new(indexed: Indexed) -> Self {
        Self {
            indexed,
            postings: HashMap::default(),
        }
    }

    pub fn add(&mut self, key: &Key, object: &Object) {
        for anchor in self.indexed.anchors(object) {
            self.postings.entry(anchor).or_default().insert(key.clone());
        }
    }

    pub fn remove(&mut self, key: &Key, object: &Object) {
        for anchor in self.indexed.anchors(object) {
            if let Some(keys) = self.postings.get_mut(&anchor) {
                keys.remove(key);
                if keys.is_empty() {
                    self.postings.remove(&anchor);
                }
            }
        }
    }

    /// In order of namespace and name. With a namespace, the others are not even visited.
    pub fn find(&self, anchor: Anchor, namespace: Option<&str>) -> impl Iterator<Item = &Key> {
        let first: Key = (namespace.unwrap_or_default().into(), "".into());
        let keys = self.postings.get(&anchor).map(|keys| keys.range(first..));
        keys.into_iter()
            .flatten()
            .take_while(move |(own, _)| namespace.is_none_or(|wanted| **own == *wanted))
    }
}
