use std::ops::{BitOr, BitOrAssign};

use super::NodeId;

/// A moment in the cache's history. All come from one counter, so none repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(u64);

impl Generation {
    pub(crate) fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A part of a node's state that has a generation of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facet {
    /// Which node has this id. When it changes, so does every other facet.
    Identity,
    Labels,
    Annotations,
    Spec,
    Allocatable,
    Images,
    /// Anything in the Node object, heartbeats included.
    Object,
    Requested,
    Pods,
    /// The inter-pod affinity terms of the node's pods.
    Terms,
}

impl Facet {
    const ALL: [Self; 10] = [
        Self::Identity,
        Self::Labels,
        Self::Annotations,
        Self::Spec,
        Self::Allocatable,
        Self::Images,
        Self::Object,
        Self::Requested,
        Self::Pods,
        Self::Terms,
    ];

    /// The parts of the Node object that have a facet narrower than `Object`.
    pub(crate) const PATHS: [(&str, Self); 5] = [
        ("metadata.name", Self::Identity),
        ("metadata.labels", Self::Labels),
        ("metadata.annotations", Self::Annotations),
        ("spec", Self::Spec),
        ("status.images", Self::Images),
    ];

    /// The narrowest facet that changes whenever this part of the Node object does.
    pub fn of_path(path: &str) -> Self {
        let covering = Self::PATHS
            .iter()
            .find(|(outer, _)| crate::Path::new(outer).covers(crate::Path::new(path)));
        covering.map_or(Self::Object, |(_, facet)| *facet)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facets(u16);

impl Facets {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Facet::ALL.len()) - 1);
    /// What a pod's arrival or departure can change.
    pub const PODS: Self =
        Self(1 << Facet::Requested as u16 | 1 << Facet::Pods as u16 | 1 << Facet::Terms as u16);

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn intersects(self, other: impl Into<Self>) -> bool {
        self.0 & other.into().0 != 0
    }

    fn positions(self) -> impl Iterator<Item = usize> {
        (0..Facet::ALL.len()).filter(move |position| self.0 >> position & 1 == 1)
    }
}

impl From<Facet> for Facets {
    fn from(facet: Facet) -> Self {
        Self(1 << facet as u16)
    }
}

impl<T: Into<Facets>> BitOr<T> for Facets {
    type Output = Self;

    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<T: Into<Facets>> BitOrAssign<T> for Facets {
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}

/// Answers "which nodes changed since then" in time proportional to the answer.
#[derive(Default)]
pub(crate) struct History {
    pub now: Generation,
    facets: [Log; Facet::ALL.len()],
}

#[derive(Default)]
struct Log {
    /// The last change to any node, its removal included.
    latest: Generation,
    by_node: Vec<Generation>,
    /// Oldest first. An entry is current if `by_node` agrees with it.
    entries: Vec<(Generation, NodeId)>,
}

impl History {
    pub fn touch(&mut self, node: NodeId, facets: Facets) {
        let now = self.now.advance();
        for position in facets.positions() {
            let Log {
                latest,
                by_node,
                entries,
            } = &mut self.facets[position];
            *latest = now;
            by_node[node as usize] = now;
            entries.push((now, node));
            if entries.len() > 2 * by_node.len() + 64 {
                entries
                    .retain(|(generation, node)| by_node.get(*node as usize) == Some(generation));
            }
        }
    }

    pub fn set_node_count(&mut self, count: usize) {
        let now = self.now.advance();
        for log in &mut self.facets {
            log.latest = now;
            log.by_node.resize(count, Generation::default());
        }
    }

    pub fn latest(&self, facets: Facets) -> Generation {
        facets
            .positions()
            .map(|position| self.facets[position].latest)
            .max()
            .unwrap_or_default()
    }

    /// Visits each node once for each of the facets that changed after `since`.
    pub fn changed(&self, facets: Facets, since: Generation, mut visit: impl FnMut(NodeId)) {
        for position in facets.positions() {
            let Log {
                by_node, entries, ..
            } = &self.facets[position];
            for (generation, node) in entries
                .iter()
                .rev()
                .take_while(|(generation, _)| *generation > since)
            {
                if by_node.get(*node as usize) == Some(generation) {
                    visit(*node);
                }
            }
        }
    }
}
