//! The scheduling engine: events and the time go in, and commands come out.
//!
//! It does no I/O, reads no clock and has one owner, so a simulation decides as production does.

mod cycle;
mod engine;
mod memo;
mod messages;
mod nominations;
mod pipeline;
mod profile;
mod queue;

pub use engine::{
    Draw, Engine, Explanation, GATED, Judgement, NodeVerdict, Objections, Promise, Sample, Stats,
    Strategy, Verdict,
};
pub use messages::{
    Attempt, Binding, Change, Command, Event, Finding, Opinion, Outcome, Preemption, Report,
    ReservationId, Write,
};
pub use profile::{
    Backoff, CandidateSearch, OnFailure, Options, PluginSpec, Policy, Profile, Sampling, Shadow,
};
pub use queue::QueueLengths;

/// Nodes by id.
type NodeSet = fixedbitset::FixedBitSet;
