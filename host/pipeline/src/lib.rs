//! The scheduling engine: events and the time go in, and commands come out.
//!
//! It does no I/O and has one owner, so a simulation decides as production does. Start reading at
//! `scheduler/schedule_one.rs`, which has one pod's whole cycle. The parts that it uses are:
//!
//! - `framework`: the running plugins of one profile, and `evaluate`, which filters and scores;
//! - [`berth_cluster::Transaction`]: tentative changes, for nominated pods, preemption and Reserve;
//! - `reservations`: each pod from the choice of its node until it is seen bound;
//! - `scheduler`: the queue, waking and nominations;
//! - `gangs`: the members of each PodGroup, which `scheduler/gang` places together.
//!
//! The [`Agent`], the multi-cluster [`Evaluator`] and the [`Simulator`] drive the same parts.

mod cache;
mod changes;
mod core;
mod core_writes;
mod cycle;
mod devices;
mod drivers;
mod engine;
mod framework;
mod gangs;
mod kinds;
mod messages;
mod node_set;
mod nominations;
mod overview;
mod pod_state;
mod policy;
mod preemption;
mod profiles;
mod reservations;
mod scheduler;
mod stats;
mod writes;

pub use self::core::Core;
pub use devices::{Device, Shortage};
pub use drivers::{
    Agent, CommitError, Draw, Evaluation, Evaluator, ReserveError, Sample, Simulator, Strategy,
};
pub use engine::Engine;
pub use framework::{
    Candidate, Evidence, NodeVerdict, PolicySummary, Refusal, ReserveResult, RuledOut, Verdict,
};
pub use messages::{
    Attempt, Binding, Cause, Change, Command, Event, Finding, GroupCommand, GroupRef, Opinion,
    Outcome, Preemption, Reason, Report, ReservationId, Write, WriteFailure,
};
pub use overview::Overview;
pub use policy::{
    Backoff, CandidateSearch, DataSource, Enabled, GangSettings, Options, Origin, PluginId,
    PluginLists, PluginSpec, Policy, Profile, Sampling, Shadow,
};
pub use profiles::Profiles;
pub use scheduler::{Explanation, GATED, Objections, Question, Scheduler, Testimony};
pub use stats::{Arrivals, QueueLengths, Stats};
