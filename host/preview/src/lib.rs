//! What the commands that place no real pod compute. The CLI only prints it.
//!
//! | Command | Modules |
//! |---|---|
//! | `berth simulate` | `simulation`, `usage`, `failures`, `comparison` and `report` |
//! | `berth explain` | `misses` and `failures` |
//! | `berth snapshot` | `scrub` |
//! | `berth plugin check` | `vetting` and `sample` |

mod amounts;
mod comparison;
mod failures;
mod misses;
mod report;
mod sample;
mod scrub;
mod simulation;
mod stand_in;
mod usage;
mod vetting;

pub use comparison::{Change, Comparison, Side};
pub use failures::PluginFailures;
pub use misses::{Miss, Survey};
pub use report::report;
pub use sample::sample_cluster;
pub use scrub::scrubbed;
pub use simulation::{Outcome, Placement, Stats, simulate};
pub use stand_in::answer;
pub use usage::Usage;
pub use vetting::Vetting;
