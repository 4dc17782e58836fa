//! `berth capacity`: how many more replicas fit, and how many more nodes the pending pods need.
//!
//! Both questions start where a simulation of the input ends, and are answered by the policy's own plugins.

mod limit;
mod new_nodes;
mod nodes;
mod replicas;

pub use nodes::{Growth, count_nodes};
pub use replicas::{Room, count_replicas};
