//! Kubernetes objects, as the cache holds them: [`Pod`], [`Node`], and [`Object`] for other kinds.
//!
//! Plugins may read any field, so each object keeps its JSON (`document`), in which a [`Path`] finds
//! a field. Only what the host itself needs is decoded (`decode`), such as a pod's requests.

mod affinity;
mod container;
mod decode;
mod document;
mod edit;
mod group;
mod node;
mod object;
mod owner;
mod path;
mod pod;
mod qos;
mod quantity;
mod reach;
mod requests;
mod resize;
mod resources;
mod selector;
mod storage;

pub(crate) use affinity::PodSelector;
pub use affinity::{AffinityTerm, TermKind};
pub use decode::DecodeError;
pub(crate) use document::{Members, canonical, descend, unquoted};
pub use edit::Edit;
pub use group::{GroupApi, GroupKey, PodGroup};
pub use node::Node;
pub use object::{Kind, Object};
pub use owner::Owner;
pub use path::Path;
pub(crate) use pod::Identity;
pub use pod::Pod;
pub(crate) use reach::Condition;
pub use reach::Reach;
pub use resources::Resources;
pub(crate) use selector::Operator;
pub use selector::{Labels, Selector};
