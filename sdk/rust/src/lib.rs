//! Write Berth scheduler plugins in Rust.
//!
//! A plugin is a type that deserialises from its configuration. It implements [`Plugin`] and one trait
//! for each extension point, and names those in [`export!`].
//!
//! [`Filter`] and [`Score`] judge one node at a time. [`BatchFilter`] and [`BatchScore`] prepare once for
//! each pod, can skip it or fail, and work on whole columns of [`Nodes`].

mod bindings;
mod column;
mod easy;
mod export;
mod lazy;
mod nodes;
mod plugin;
mod pod;
mod reservation;
mod verdict;
mod victims;

pub mod gpus;
pub mod host;
pub mod k8s;
pub mod normalize;
pub mod objects;
pub mod pods;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use column::Column;
pub use nodes::{Node, Nodes};
pub use plugin::{
    BatchFilter, BatchScore, Filter, Normalize, Plugin, PostBind, PostFilter, PreEnqueue,
    PreFilter, QueueSort, Reserve, Score, Unreserve, Victims,
};
pub use pod::Pod;
pub use reservation::{ObjectRef, Reservation, Reserved, Wait};
pub use verdict::{Rejection, Verdict, Verdicts};
pub use victims::{Candidate, Eviction};

#[cfg(target_arch = "wasm32")]
use bindings::imports::berth::plugin as imports;
#[cfg(not(target_arch = "wasm32"))]
use testing::imports;

/// An error is a failure of the plugin, and `onFailure` decides what becomes of the pod.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What [`export!`] needs. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::bindings::*;
    pub use crate::export::Exported;
    #[cfg(not(target_arch = "wasm32"))]
    pub use crate::testing::exports::{Exports, run_pre_filter};
}
