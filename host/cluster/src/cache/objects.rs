//! The objects of the kinds that plugins watch, such as volumes and ConfigMaps.

use foldhash::{HashMap, HashSet};

use super::history::Permanence::{self, Lasting};
use super::node_index::Key;
use super::object_store::{Query, Store, Unavailable, key_of};
use super::overlay::{Overlaid, ResourceVersion, WriterId};
use super::{Cluster, Facet, Facets, Generation, NodeId};
use crate::{DecodeError, Edit, Kind, Labels, Name, Object};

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

    /// Whether the cache follows the objects of this kind, so that writes can be laid over them.
    pub fn is_watched(&self, kind: &str) -> bool {
        self.0
            .get(kind)
            .is_some_and(|store| !store.is_forgotten && store.unavailable.is_none())
    }

    /// The version that the object's next write must name, unless an earlier write is under way.
    pub fn latest_version(&self, key: ObjectKey) -> Option<ResourceVersion> {
        self.0
            .get(key.kind)?
            .entry(&key.within_kind())?
            .latest_version()
    }

    pub(super) fn existing_store(&mut self, kind: &str) -> Option<&mut Store> {
        self.0.get_mut(kind)
    }

    pub(super) fn store(&mut self, kind: Kind) -> &mut Store {
        self.0.entry(kind).or_default()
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
        let store = self.objects.store(kind.clone());
        store.is_forgotten = false;
        let gone: Vec<_> = store
            .keys()
            .filter(|key| !listed.contains(key))
            .map(|key| (key.clone(), None))
            .collect();
        let mut had_writes = false;
        for (key, _) in &gone {
            had_writes |= store.change(key.clone(), Overlaid::forget_landed);
        }
        if had_writes {
            self.touch_kind(kind.as_str(), Lasting);
        }
        let present = objects
            .into_iter()
            .map(|object| (key_of(&object), Some(object)));
        self.change_objects(kind, gone.into_iter().chain(present)) || had_writes
    }

    /// Drops the objects of a kind that is no longer watched.
    pub fn forget_kind(&mut self, kind: &Kind) {
        self.replace_objects(kind, Vec::new());
        self.objects.store(kind.clone()).is_forgotten = true;
    }

    /// Records whether a kind can be watched, and returns whether that is news.
    pub fn set_unavailable(&mut self, kind: &Kind, unavailable: Option<Unavailable>) -> bool {
        let store = self.objects.0.entry(kind.clone()).or_default();
        let is_news = std::mem::replace(&mut store.unavailable, unavailable) != unavailable;
        if is_news {
            self.touch_kind(kind.as_str(), Lasting);
            self.touch_all_nodes(Facet::Objects.into());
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
            let old = store.entry(&key).and_then(|entry| entry.seen.as_deref());
            if old == new.as_ref() {
                continue;
            }
            changed = true;
            relabelled |= old.map(|old| &old.labels) != new.as_ref().map(|new| &new.labels);
            store.change(key, |entry| entry.see(new));
        }
        if changed {
            self.touch_kind(kind.as_str(), Lasting);
        }
        if relabelled && kind.as_str() == Kind::NAMESPACE {
            // A namespace's labels decide which selectors match its pods.
            self.touch_all_nodes(Facets::from(Facet::Pods) | Facet::Terms);
            self.history.forget_moves();
        }
        changed
    }

    /// Drops a kind's indexes by node if plugins have asked for too many.
    pub(super) fn trim_node_indexes(&mut self) {
        let trimmed = self
            .objects
            .0
            .values_mut()
            .filter_map(|store| store.trim_node_indexes().then_some(()));
        if trimmed.count() > 0 {
            // Without its index, nothing would tell a column which nodes have changed.
            self.touch_all_nodes(Facet::Objects.into());
        }
    }

    fn touch_all_nodes(&mut self, facets: Facets) {
        for id in 0..self.nodes.len() as NodeId {
            self.history.touch(id, facets, Lasting);
        }
    }

    /// A JSON array with the `select` field of each object whose fields equal the given values.
    pub fn find_objects(
        &mut self,
        kind: &str,
        matching: Vec<(String, String)>,
        select: String,
    ) -> Name {
        match self.objects.0.get_mut(kind) {
            Some(store) => store.find(Query { matching, select }, &mut self.work),
            None => "[]".into(),
        }
    }

    /// Takes back what a committed [`Transaction::write`](super::Transaction::write) laid over an object.
    ///
    /// Returns whether there was anything to take back.
    pub fn withdraw_write(&mut self, writer: WriterId, key: ObjectKey) -> bool {
        self.change_overlay(key, Lasting, |entry| entry.withdraw_writes(writer))
    }

    /// Shows a version that was read past the watch, until the watch has caught up with it.
    pub fn see_ahead(&mut self, key: ObjectKey, object: Object) {
        self.change_overlay(key, Lasting, |entry| entry.see_ahead(object));
    }

    /// Treats the writes over an object as seen. It is for a simulation, which has no watch.
    pub fn settle_writes(&mut self, key: ObjectKey) {
        if let Some(store) = self.objects.0.get_mut(key.kind) {
            store.change(key.within_kind(), Overlaid::settle);
        }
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
        self.change_overlay(key, Lasting, |entry| entry.land_write(writer, version))
    }

    pub(super) fn overlay(
        &mut self,
        writer: WriterId,
        key: ObjectKey,
        edit: Edit,
        permanence: Permanence,
    ) -> Result<(), DecodeError> {
        let Some(store) = self.objects.0.get_mut(key.kind) else {
            return edit.apply(None).map(drop);
        };
        store.change(key.within_kind(), |entry| entry.add_write(writer, edit))?;
        self.touch_kind(key.kind, permanence);
        Ok(())
    }

    /// `change` returns whether the object may look different now, and so does this.
    pub(super) fn change_overlay(
        &mut self,
        key: ObjectKey,
        permanence: Permanence,
        change: impl FnOnce(&mut Overlaid) -> bool,
    ) -> bool {
        let store = self.objects.0.get_mut(key.kind);
        let has_changed = store.is_some_and(|store| store.change(key.within_kind(), change));
        if has_changed {
            self.touch_kind(key.kind, permanence);
        }
        has_changed
    }

    /// Records a change to the objects of a kind, and to the nodes that the changed ones belong to.
    pub(super) fn touch_kind(&mut self, kind: &str, permanence: Permanence) {
        if let Some(store) = self.objects.0.get_mut(kind) {
            self.history.stamp(&mut store.last_change, permanence);
            let reaches = std::mem::take(&mut store.changed_reaches);
            self.touch_reached_nodes(&reaches, permanence);
        }
    }
}
