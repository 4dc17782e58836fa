//! What a policy would do: simulations, comparisons, near misses and the report.

mod amounts;
mod comparison;
mod misses;
mod report;
mod scrub;
mod simulation;
mod usage;

pub use comparison::{Change, Comparison, Side};
pub use misses::{Miss, Survey};
pub use report::report;
pub use scrub::scrubbed;
pub use simulation::{Outcome, Placement, Stats, simulate};
pub use usage::Usage;
