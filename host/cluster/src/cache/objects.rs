//! The objects of the kinds that plugins watch, such as volumes and ConfigMaps.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::history::Permanence::{self, Lasting};
use super::object_store::{
    Key, Query, ResourceVersion, Store, Unavailable, WriterId, does_not_exist, key_of,
};
use super::{Cluster, Facet, Facets, Generation, NodeId};
use crate::{DecodeError, Kind, Labels, Name, Object};

/// Watched objects, with the writes that the API server has not shown yet laid over them.
#[derive(Default)]
pub struct Objects(HashMap<Kind, Store>);

/// Names one watched object. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Copy)]
pub struct ObjectKey<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl ObjectKey<'_> {
    fn within_kind(self) -> Key {
        (self.namespace.into(), self.name.into())
    }
}

impl Objects {
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<&Object> {
        self.0.get(kind)?.view(&(namespace.into(), name.into()))
    }

    /// Every object of a kind, in order of namespace and name.
    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Object> + use<'_> {
        self.0.get(kind).into_iter().flat_map(Store::views)
    }

    /// None for a kind that is watched as usual.
    pub fn unavailable(&self, kind: &str) -> Option<Unavailable> {
        self.0.get(kind)?.unavailable
    }

    pub(crate) fn namespace_labels(&self, name: &Name) -> Option<&Labels> {
        let namespaces = self.0.get(Kind::NAMESPACE)?;
        Some(&namespaces.view(&(Name::default(), name.clone()))?.labels)
    }
}

impl Cluster {
    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// Whether any object of this kind changed after `since`.
    pub fn kind_has_changed(&self, kind: &str, since: Generation) -> bool {
        let store = self.objects.0.get(kind);
        store.is_some_and(|store| self.history.is_after(store.last_change, since))
    }

    /// Adds or updates an object, and returns whether anything changed.
    pub fn apply_object(&mut self, kind: &Kind, object: Object) -> bool {
        self.change_objects(kind, [(key_of(&object), Some(object))])
    }

    /// Returns whether the object was known.
    pub fn remove_object(&mut self, kind: &Kind, object: &Object) -> bool {
        self.change_objects(kind, [(key_of(object), None)])
    }

    /// Makes these the only objects of their kind, and returns whether anything changed.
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

    /// Records whether a kind can be watched, and returns whether that is news.
    pub fn set_unavailable(&mut self, kind: &Kind, unavailable: Option<Unavailable>) -> bool {
        let store = self.objects.0.entry(kind.clone()).or_default();
        let is_news = std::mem::replace(&mut store.unavailable, unavailable) != unavailable;
        if is_news {
            self.history.stamp(&mut store.last_change, Lasting);
        }
        is_news
    }

    fn change_objects(
        &mut self,
        kind: &Kind,
        changes: impl IntoIterator<Item = (Key, Option<Object>)>,
    ) -> bool {
        let store = self.objects.0.entry(kind.clone()).or_default();
        let mut changed = false;
        let mut relabelled = false;
        for (key, new) in changes {
            let old = store.seen(&key);
            if old == new.as_ref() {
                continue;
            }
            changed = true;
            relabelled |= old.map(|old| &old.labels) != new.as_ref().map(|new| &new.labels);
            store.set(key, new);
        }
        if changed {
            self.history.stamp(&mut store.last_change, Lasting);
        }
        if relabelled && kind.as_str() == Kind::NAMESPACE {
            // A namespace's labels decide which selectors match its pods.
            let facets = Facets::from(Facet::Pods) | Facet::Terms;
            for id in 0..self.nodes.len() as NodeId {
                self.history.touch(id, facets, Lasting);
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
        match self.objects.0.get_mut(kind) {
            Some(store) => store.find(Query { matching, select }),
            None => "[]".into(),
        }
    }

    /// Takes back what a committed [`Transaction::write`](super::Transaction::write) laid over an object.
    pub fn withdraw_write(&mut self, writer: WriterId, key: ObjectKey) {
        self.remove_overlay(writer, key, Lasting);
    }

    /// Records the version that a write gave an object. Its overlay ends once that version is seen.
    ///
    /// Returns whether it has ended already.
    pub fn land_write(
        &mut self,
        writer: WriterId,
        key: ObjectKey,
        version: ResourceVersion,
    ) -> bool {
        let Some(store) = self.objects.0.get_mut(key.kind) else {
            return false;
        };
        let has_ended = store.land_write(key.within_kind(), writer, version);
        if has_ended {
            self.history.stamp(&mut store.last_change, Lasting);
        }
        has_ended
    }

    pub(super) fn overlay(
        &mut self,
        writer: WriterId,
        key: ObjectKey,
        patch: Value,
        permanence: Permanence,
    ) -> Result<(), DecodeError> {
        let store = self.objects.0.get_mut(key.kind);
        let store = store.ok_or_else(does_not_exist)?;
        store.add_write(key.within_kind(), writer, patch)?;
        self.history.stamp(&mut store.last_change, permanence);
        Ok(())
    }

    pub(super) fn remove_overlay(
        &mut self,
        writer: WriterId,
        key: ObjectKey,
        permanence: Permanence,
    ) {
        if let Some(store) = self.objects.0.get_mut(key.kind)
            && store.withdraw_writes(key.within_kind(), writer)
        {
            self.history.stamp(&mut store.last_change, permanence);
        }
    }

    /// Records a lasting change to the objects of a kind.
    pub(super) fn touch_kind(&mut self, kind: &str) {
        if let Some(store) = self.objects.0.get_mut(kind) {
            self.history.stamp(&mut store.last_change, Lasting);
        }
    }
}
