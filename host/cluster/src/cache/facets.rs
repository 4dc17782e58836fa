//! The parts of a node whose changes are tracked apart.
//!
//! A plugin that reads only labels then keeps its cached results while pods come and go.

use std::ops::{BitOr, BitOrAssign};

use crate::Path;

/// A part of a node's state that has a history of its own.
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
    /// The sums over the node's pods.
    Requested,
    /// Anything in any of the node's pods.
    Pods,
    /// The watched objects that belong to the node, by an index that a plugin declares.
    Objects,
    /// The pods that are nominated to the node.
    Nominated,
    /// A pod has left the node, or room that was kept there for one is free.
    Vacated,
    /// The inter-pod affinity terms of the node's pods.
    Terms,
    /// The count of all pods by sort. It belongs to no node, and is kept with the first.
    Census,
}

impl Facet {
    pub(super) const COUNT: usize = Self::Census as usize + 1;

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
            .find(|(outer, _)| Path::new(outer).covers(Path::new(path)));
        covering.map_or(Self::Object, |(_, facet)| *facet)
    }
}

/// A set of facets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facets(u16);

impl Facets {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Facet::COUNT) - 1);
    /// What a pod's arrival or departure can change.
    pub const PODS: Self =
        Self(1 << Facet::Requested as u16 | 1 << Facet::Pods as u16 | 1 << Facet::Terms as u16);

    /// The changes to a node that could make room on it. Arrivals and heartbeats are not among them.
    pub const ROOM: Self = Self(
        1 << Facet::Identity as u16
            | 1 << Facet::Labels as u16
            | 1 << Facet::Annotations as u16
            | 1 << Facet::Spec as u16
            | 1 << Facet::Allocatable as u16
            | 1 << Facet::Objects as u16
            | 1 << Facet::Vacated as u16,
    );

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn intersects(self, other: impl Into<Self>) -> bool {
        self.0 & other.into().0 != 0
    }

    /// Each facet in the set, as its position in [`Facet`].
    pub(super) fn positions(self) -> impl Iterator<Item = usize> {
        (0..Facet::COUNT).filter(move |position| self.0 >> position & 1 == 1)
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
