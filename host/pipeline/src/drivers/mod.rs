//! The other users of the engine's parts. What is special to each is here, and not in the parts.

mod agent;
mod capacity;
mod evaluator;
mod sampling;
mod simulator;
mod volumes;

pub use agent::{Agent, CommitError};
pub use evaluator::{Evaluation, Evaluator, ReserveError};
pub use sampling::{Draw, Sample, Strategy};
pub use simulator::Simulator;
