//! Applies what watches report to the [`Cluster`], and keeps a note of what changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{
    Cluster, Facet, Facets, Kind, Name, Node, Object, Placement, Pod, Unavailable,
};
use foldhash::HashSet;

use crate::changes::Changes;
use crate::messages::Change;

/// The cluster as the engine knows it.
#[derive(Default)]
pub(crate) struct Cache {
    pub cluster: Cluster,
    pub changes: Changes,
    pub listed: Listed,
    /// The list of pods that is arriving page by page.
    pub pod_list: PodList,
}

/// All the pods that exist.
#[derive(Default)]
pub(crate) struct PodList {
    pub pods: Vec<Pod>,
    /// The UIDs of those that have been applied already, and so are not in `pods`.
    applied: Vec<Name>,
}

impl From<Vec<Pod>> for PodList {
    fn from(pods: Vec<Pod>) -> Self {
        Self {
            pods,
            applied: Vec::new(),
        }
    }
}

/// What has been listed at least once.
#[derive(Default)]
pub(crate) struct Listed {
    pub nodes: bool,
    pub pods: bool,
    pub kinds: BTreeSet<Kind>,
    /// The kinds that scheduling starts without, since listing them is forbidden.
    pub excused: BTreeSet<Kind>,
}

/// What a new version of a pod means for scheduling.
pub(crate) enum PodUpdate {
    /// It has finished, or can no longer be bound.
    Gone(Name),
    Bound(Arc<Pod>, Name),
    Pending(Arc<Pod>),
}

impl PodUpdate {
    pub fn of(pod: Pod) -> Self {
        match pod.node_name.clone() {
            _ if pod.finished => Self::Gone(pod.uid),
            Some(node) => Self::Bound(Arc::new(pod), node),
            // The API server refuses to bind it, so not even a binding in flight can land.
            None if pod.terminating => Self::Gone(pod.uid),
            None => Self::Pending(Arc::new(pod)),
        }
    }
}

impl Cache {
    pub fn change_nodes(&mut self, change: Change<Node>) {
        match change {
            Change::Applied(node) => self.apply_node(node),
            Change::Deleted(node) => self.remove_node(&node.name),
            Change::Listed(nodes) => {
                let known = self.cluster.nodes().map(|node| &node.name);
                for name in missing(known, nodes.iter().map(|node| &node.name)) {
                    self.remove_node(&name);
                }
                for node in nodes {
                    self.apply_node(node);
                }
                self.listed.nodes = true;
            }
        }
    }

    fn apply_node(&mut self, node: Node) {
        match self.cluster.apply_node(node) {
            Facets::ALL => self.changes.note_freed(Facets::ALL),
            changed => self.changes.note(changed),
        }
    }

    fn remove_node(&mut self, name: &str) {
        if self.cluster.remove_node(name) {
            self.changes.note_freed(Facets::ALL);
        }
    }

    /// Returns whether anything changed.
    pub fn change_objects(&mut self, kind: &Kind, change: Change<Object>) -> bool {
        let has_changed = match change {
            Change::Applied(object) => self.cluster.apply_object(kind, object),
            Change::Deleted(object) => self.cluster.remove_object(kind, &object),
            Change::Listed(objects) => {
                self.listed.kinds.insert(kind.clone());
                self.listed.excused.remove(kind);
                self.cluster.set_unavailable(kind, None)
                    | self.cluster.replace_objects(kind, objects)
            }
        };
        if has_changed {
            self.changes.note_kind(kind);
        }
        has_changed
    }

    /// Returns whether that is news.
    pub fn mark_unavailable(&mut self, kind: &Kind, why: Unavailable) -> bool {
        // Any pod's affinity and any preemption may depend on these, without a plugin reading them.
        let is_indispensable = [Kind::namespace(), Kind::disruption_budget()].contains(kind);
        if why == Unavailable::Absent {
            self.listed.kinds.insert(kind.clone());
            self.cluster.replace_objects(kind, Vec::new());
        } else if !is_indispensable {
            self.listed.excused.insert(kind.clone());
        }
        let is_news = self.cluster.set_unavailable(kind, Some(why));
        if is_news {
            self.changes.note_kind(kind);
        }
        is_news
    }

    /// Drops the objects of every other kind.
    pub fn keep_kinds(&mut self, kinds: &BTreeSet<Kind>) {
        self.listed.excused.retain(|kind| kinds.contains(kind));
        for kind in self
            .listed
            .kinds
            .extract_if(.., |kind| !kinds.contains(kind))
        {
            self.cluster.forget_kind(&kind);
        }
    }

    /// Adds a page to `pod_list`, and returns the pods that are to be applied at once.
    ///
    /// Those are the ones that are bound already, since a second copy of each would double the
    /// scheduler's memory. A new pod waits for the end, as it may have replaced one that still counts.
    pub fn take_pod_page(&mut self, page: Vec<Pod>, is_first: bool) -> Vec<Pod> {
        if is_first {
            self.pod_list = PodList::default();
        }
        let is_known = |pod: &Pod| {
            self.cluster
                .placement(&pod.uid)
                .is_some_and(|it| !it.assumed)
        };
        let (known, new): (Vec<Pod>, Vec<Pod>) = page.into_iter().partition(is_known);
        self.pod_list.pods.extend(new);
        self.pod_list
            .applied
            .extend(known.iter().map(|pod| pod.uid.clone()));
        known
    }

    /// The UIDs of the placed pods and of the `pending` ones that are not in a list.
    pub fn missing_pods<'a>(
        &'a self,
        pending: impl Iterator<Item = &'a Name>,
        list: &'a PodList,
    ) -> Vec<Name> {
        let listed = list.pods.iter().map(|pod| &pod.uid).chain(&list.applied);
        let placed = self
            .cluster
            .placements()
            .map(|placement| &placement.pod.uid);
        missing(placed.chain(pending), listed)
    }

    /// Records a pod as bound. `as_reserved` says that this is the binding which the engine sent.
    ///
    /// Returns whether it takes room that the engine had not counted.
    pub fn confirm_pod(&mut self, pod: Arc<Pod>, node: Name, as_reserved: bool) -> bool {
        let pod = pod.counted_as(self.cluster.version());
        let Some(old) = self.cluster.confirm(pod.clone(), node.clone()) else {
            self.changes.note(Facets::PODS);
            return true;
        };
        let takes_same_room = old.node == node && old.pod.counts_as(&pod);
        if takes_same_room && (as_reserved || !old.pod.differs_from(&pod)) {
            self.changes.note(Facet::Pods.into());
        } else {
            self.changes.note_freed(Facets::PODS);
        }
        !takes_same_room
    }

    /// Removes a bound or assumed pod, and returns where it was.
    pub fn remove_pod(&mut self, uid: &str) -> Option<Placement> {
        let placement = self.cluster.remove_pod(uid)?;
        self.changes.note_freed(Facets::PODS);
        Some(placement)
    }

    /// Records that room which was kept for a nominated pod is free again.
    pub fn note_nomination_ended(&mut self, node: &str) {
        if let Some(node) = self.cluster.node_id(node) {
            self.cluster.note_nomination_ended(node);
            self.changes.note_freed(Facets::PODS | Facet::Nominated);
        }
    }
}

/// The known names that a list lacks. They are sorted, so that hash order decides nothing.
fn missing<'a>(
    known: impl Iterator<Item = &'a Name>,
    listed: impl Iterator<Item = &'a Name>,
) -> Vec<Name> {
    let mut missing: HashSet<_> = known.collect();
    for name in listed {
        missing.remove(name);
    }
    let mut missing: Vec<_> = missing.into_iter().cloned().collect();
    missing.sort_unstable();
    missing
}
