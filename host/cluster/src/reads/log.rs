//! What a plugin has in fact read, and so which changes outdate its results.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cache::Move;
use crate::model::Identity;
use crate::{Cluster, Facet, Facets, Generation, Kind, Pod, Selection, Unavailable};

const MAX_FIELDS: usize = 1024;
const MAX_FIELD_BYTES: usize = 1024;
/// Beyond this many, it is cheaper to take any change to a pod as a change to one of them.
const MAX_SELECTIONS: usize = 16;

/// What results were in fact computed from, which is often far less than was declared.
#[derive(Clone, Debug, Default)]
pub struct ReadLog {
    /// The facets that were read of the nodes being judged.
    pub local: Facets,
    /// The facets that were read of all nodes.
    pub(super) cluster_wide: Facets,
    /// The selections whose pods were counted or summed over all nodes.
    selections: Vec<Arc<Selection>>,
    /// The pod for which the affinity terms that select it were asked for.
    terms_selecting: Option<Arc<Identity>>,
    pub(super) kinds: Vec<Kind>,
    /// The kinds that were read only as columns. Their changes are tracked node by node.
    pub(super) kinds_by_node: Vec<Kind>,
    /// Whether the time or a random number was read, so that no result can be reused.
    pub(super) volatile: bool,
    /// Each field that was read, spelled like its declaration. It is kept only on request.
    fields: Option<BTreeSet<String>>,
}

impl ReadLog {
    /// A log that also keeps the path of each field that is read, which is too slow for scheduling.
    pub fn with_fields() -> Self {
        Self {
            fields: Some(BTreeSet::new()),
            ..Self::default()
        }
    }

    /// The fields that were read, like `pod:spec.priority` or `node:spec.taints`.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().flatten().map(String::as_str)
    }

    pub(super) fn note_field(&mut self, owner: &str, path: &str) {
        if let Some(fields) = &mut self.fields
            && fields.len() < MAX_FIELDS
            && path.len() <= MAX_FIELD_BYTES
        {
            fields.insert(format!("{owner}:{path}"));
        }
    }

    pub(super) fn note_selection(&mut self, selection: Arc<Selection>) {
        self.cluster_wide |= Facet::Identity;
        if self.selections.contains(&selection) {
            return;
        }
        if self.selections.len() < MAX_SELECTIONS {
            self.selections.push(selection);
        } else {
            self.cluster_wide |= Facet::Pods;
        }
    }

    pub(super) fn note_terms_selecting(&mut self, pod: &Pod) {
        self.cluster_wide |= Facet::Identity;
        self.terms_selecting = Some(pod.identity.clone());
    }

    /// Records that the results may differ next time, whatever changes.
    pub fn note_volatile(&mut self) {
        self.volatile = true;
    }

    /// Adds what was read for the same pod, or for one like it.
    pub fn add_all(&mut self, other: &Self) {
        self.local |= other.local;
        self.cluster_wide |= other.cluster_wide;
        self.volatile |= other.volatile;
        for selection in &other.selections {
            self.note_selection(selection.clone());
        }
        if self.terms_selecting.is_none() {
            self.terms_selecting.clone_from(&other.terms_selecting);
        }
        for kind in &other.kinds {
            if !self.kinds.contains(kind) {
                self.kinds.push(kind.clone());
            }
        }
    }

    /// A kind that was read, though the scheduler may not watch it.
    pub fn forbidden_kind(&self, cluster: &Cluster) -> Option<&Kind> {
        let unavailable = |kind: &Kind| cluster.objects().unavailable(kind.as_str());
        self.kinds
            .iter()
            .chain(&self.kinds_by_node)
            .find(|kind| unavailable(kind) == Some(Unavailable::Forbidden))
    }

    /// Whether the time or a random number was read.
    pub fn is_volatile(&self) -> bool {
        self.volatile
    }

    /// Whether anything was read that [`is_outdated`](Self::is_outdated) looks at.
    pub fn can_be_outdated(&self) -> bool {
        self.volatile || !self.cluster_wide.is_empty() || !self.kinds.is_empty()
    }

    /// Whether something has changed that every node's result may depend on.
    pub fn is_outdated(&self, cluster: &Cluster, since: Generation) -> bool {
        let has_changed = |kind: &Kind| cluster.kind_has_changed(kind.as_str(), since);
        let may_see_moves = !self.selections.is_empty()
            || (self.terms_selecting.is_some() && cluster.has_changed(Facet::Terms.into(), since));
        self.volatile
            || cluster.has_changed(self.cluster_wide, since)
            || self.kinds.iter().any(has_changed)
            || (may_see_moves && cluster.has_moved(since, |moved| self.selects(moved, cluster)))
    }

    /// Whether the results could differ if this pod came to one of the judged nodes, or left it.
    pub fn depends_on(&self, pod: &Pod, cluster: &Cluster) -> bool {
        self.volatile
            || (self.local | self.cluster_wide).intersects(Facets::PODS)
            || self.selects(&Move::of(pod), cluster)
    }

    fn selects(&self, moved: &Move, cluster: &Cluster) -> bool {
        let objects = cluster.objects();
        let is_selected_by_its_terms = |own: &Arc<Identity>| {
            let mut terms = moved.terms.iter();
            terms.any(|term| {
                term.selector
                    .matches(own, |name| objects.namespace_labels(name))
            })
        };
        self.selections
            .iter()
            .any(|selection| selection.matches(&moved.identity, objects))
            || self
                .terms_selecting
                .as_ref()
                .is_some_and(is_selected_by_its_terms)
    }
}
