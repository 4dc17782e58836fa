//! What a policy would do: simulations, comparisons, near misses, the report and the vetting of a module.

mod amounts;
mod comparison;
mod misses;
mod report;
mod sample;
mod scrub;
mod simulation;
mod usage;
mod vetting;

pub use comparison::{Change, Comparison, Side};
pub use misses::{Miss, Survey};
pub use report::report;
pub use sample::sample_cluster;
pub use scrub::scrubbed;
pub use simulation::{Outcome, Placement, Stats, simulate};
pub use usage::Usage;
pub use vetting::Vetting;
