//! What the commands that place no real pod compute. The CLI only prints it.
//!
//! | Command | Modules |
//! |---|---|
//! | `berth simulate` | `simulation`, `outcome`, `drain`, `usage`, `failures`, `comparison` and `report` |
//! | `berth capacity` | `capacity` |
//! | `berth explain` | `subjects`, `explanation`, `misses` and `failures` |
//! | `berth snapshot` | `scrub` |
//! | `berth plugin check` | `vetting` and `sample` |

mod capacity;
mod comparison;
mod drain;
mod explanation;
mod failures;
mod misses;
mod outcome;
mod report;
mod sample;
mod scrub;
mod simulation;
mod stand_in;
mod subjects;
mod usage;
mod vetting;

pub use capacity::{Growth, Room, count_nodes, count_replicas};
pub use comparison::{Change, Comparison, Side};
pub use drain::{Drain, DrainReport};
pub use explanation::Explained;
pub use failures::PluginFailures;
pub use misses::{Miss, Survey};
pub use outcome::{Outcome, Placement, Stats};
pub use report::report;
pub use sample::sample_cluster;
pub use scrub::scrubbed;
pub use simulation::Simulation;
pub use stand_in::answer;
pub use subjects::{Alike, Subject};
pub use usage::{Prices, Usage};
pub use vetting::Vetting;
