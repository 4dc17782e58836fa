//! Finds the objects of one kind that belong to a node, and the nodes that an object belongs to.
//!
//! Objects with the same [`Reach`] form a group, so a zone's volumes cost one match for each node.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::history::Permanence;
use super::tallies::Anchor;
use super::{Cluster, Facet, NodeId, Scope, ValueColumn};
use crate::model::{Condition, Reach};
use crate::{Name, Node, Object};

/// Beyond this many groups at once, as in a relist, finding their nodes costs more than it saves.
const MAX_GROUPS_TRACED: usize = 64;

/// A namespace and a name.
pub(super) type Key = (Name, Name);

/// The objects of one kind, by the nodes that one of their fields names.
pub(super) struct NodeIndex {
    /// `PATHS`, or `PATHS?FIELDS=VALUE&FIELDS=VALUE` for only the objects with those values.
    ///
    /// Of several paths or fields, separated by `|`, the first that an object has counts. An object
    /// with none of the paths belongs to every node if the last is `*`. An absent field is empty.
    pub name: String,
    groups: HashMap<Arc<Reach>, Group>,
    /// Each node of a group has at least one of that group's anchors.
    postings: HashMap<Anchor, HashSet<Arc<Reach>>>,
    /// The fields of a node that anchors are made of.
    anchored_fields: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Group {
    pub members: BTreeSet<Key>,
    /// Differs from every other group's, and changes whenever a member does.
    pub stamp: u64,
}

impl NodeIndex {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            groups: HashMap::default(),
            postings: HashMap::default(),
            anchored_fields: BTreeSet::new(),
        }
    }

    /// Returns where the object belongs, if anywhere.
    pub fn add(&mut self, key: &Key, object: &Object, last_stamp: &mut u64) -> Option<Arc<Reach>> {
        let reach = self.reach_of(object)?;
        self.insert(key, &reach, last_stamp);
        Some(reach)
    }

    pub fn insert(&mut self, key: &Key, reach: &Arc<Reach>, last_stamp: &mut u64) {
        if !self.groups.contains_key(reach) {
            for anchor in self.anchors(reach) {
                self.postings
                    .entry(anchor)
                    .or_default()
                    .insert(reach.clone());
            }
        }
        self.restamp(reach, last_stamp).members.insert(key.clone());
    }

    /// Returns where the object belonged, if anywhere.
    pub fn remove(
        &mut self,
        key: &Key,
        object: &Object,
        last_stamp: &mut u64,
    ) -> Option<Arc<Reach>> {
        let reach = self.reach_of(object)?;
        self.delete(key, &reach, last_stamp);
        Some(reach)
    }

    pub fn delete(&mut self, key: &Key, reach: &Arc<Reach>, last_stamp: &mut u64) {
        let group = self.restamp(reach, last_stamp);
        group.members.remove(key);
        if group.members.is_empty() {
            self.groups.remove(reach);
            for anchor in self.anchors(reach) {
                let posted = self.postings.entry(anchor).or_default();
                posted.remove(reach);
                if posted.is_empty() {
                    self.postings.remove(&anchor);
                }
            }
        }
    }

    /// The groups that belong to a node, in order of stamp.
    pub fn groups_of(&self, node: &Node) -> Vec<&Group> {
        let fields = self.anchored_fields.iter();
        let anchors = fields.filter_map(|path| Some(Anchor::label(path, &node.field(path)?)));
        let mut groups = Vec::new();
        for anchor in anchors.chain([Anchor::ANY]) {
            let candidates = self.postings.get(&anchor).into_iter().flatten();
            groups.extend(
                candidates
                    .filter(|reach| reach.includes(node))
                    .map(|reach| &self.groups[reach]),
            );
        }
        groups.sort_unstable_by_key(|group| group.stamp);
        groups.dedup_by_key(|group| group.stamp);
        groups
    }

    fn reach_of(&self, object: &Object) -> Option<Arc<Reach>> {
        let (paths, conditions) = self.name.split_once('?').unwrap_or((&self.name, ""));
        let holds = |condition: &str| {
            let (fields, wanted) = condition.split_once('=').unwrap_or((condition, ""));
            let value = fields.split('|').find_map(|path| object.field(path));
            value.unwrap_or_default() == wanted
        };
        if !conditions.split_terminator('&').all(holds) {
            return None;
        }
        let mut fields = paths
            .split('|')
            .filter_map(|path| object.raw_field(path))
            .peekable();
        if fields.peek().is_none() && paths.rsplit('|').next() == Some("*") {
            return Some(Arc::new(Reach::everywhere()));
        }
        fields.find_map(Reach::parse).map(Arc::new)
    }

    fn restamp(&mut self, reach: &Arc<Reach>, last_stamp: &mut u64) -> &mut Group {
        *last_stamp += 1;
        let group = self.groups.entry(reach.clone()).or_default();
        group.stamp = *last_stamp;
        group
    }

    fn anchors(&mut self, reach: &Reach) -> Vec<Anchor> {
        let mut anchors = Vec::new();
        for term in &reach.0 {
            let Some((path, values)) = Condition::first_listing(term) else {
                return vec![Anchor::ANY];
            };
            self.anchored_fields.insert(path.into());
            anchors.extend(values.iter().map(|value| Anchor::label(path, value)));
        }
        anchors
    }
}

impl Cluster {
    /// Records that objects with these reaches have changed.
    pub(super) fn touch_reached_nodes(
        &mut self,
        reaches: &HashSet<Arc<Reach>>,
        permanence: Permanence,
    ) {
        for node in self.nodes_reached(reaches) {
            self.history.touch(node, Facet::Objects.into(), permanence);
        }
    }

    /// The nodes of these reaches, some more than once. If the reaches are many, it is every node.
    pub(super) fn nodes_reached(&mut self, reaches: &HashSet<Arc<Reach>>) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        if reaches.len() > MAX_GROUPS_TRACED {
            nodes.extend(0..self.nodes.len() as NodeId);
        } else {
            for term in reaches.iter().flat_map(|reach| &reach.0) {
                nodes.extend(self.nodes_meeting(term));
            }
        }
        nodes
    }

    fn nodes_meeting(&mut self, term: &[Condition]) -> Vec<NodeId> {
        let mut nodes: Vec<NodeId> = (0..self.nodes.len() as NodeId).collect();
        if let Some((path, values)) = Condition::first_listing(term) {
            // Comparing a column's ids is far cheaper than reading each node's JSON.
            let column = ValueColumn::of_node_field(path);
            let ids = self.values(column, Scope::Cluster);
            let wanted: Vec<u32> = values
                .iter()
                .map(|value| self.id_of(column, value))
                .collect();
            nodes.retain(|node| ids[*node as usize] != 0 && wanted.contains(&ids[*node as usize]));
            if term.len() == 1 {
                return nodes;
            }
        }
        nodes.retain(|node| {
            term.iter()
                .all(|condition| condition.holds_for(self.node(*node)))
        });
        nodes
    }
}
