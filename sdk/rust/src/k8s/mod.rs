//! Kubernetes types and rules that several plugins share.

mod labels;
mod node_selector;
mod quantity;
mod shape;
mod taints;
mod volumes;

pub use labels::{LabelSelector, Labels, Operator, PodAffinityTerm, Requirement, service_selector};
pub use node_selector::{NodeSelector, NodeSelectorTerm, RequiredNodeAffinity};
pub use quantity::Quantity;
pub use shape::Shape;
pub use taints::{Effect, Taint, Toleration};
pub use volumes::{Claim, ClaimRef, Metadata, StorageClass};
