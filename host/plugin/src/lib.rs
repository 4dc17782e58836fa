//! Runs wasm plugins in a sandbox.
//!
//! A [`Runtime`] compiles a file into a [`Module`]. With a configuration, that becomes a [`Plugin`],
//! which has a method for each [`ExtensionPoint`]. Nothing that a guest does can stop the host: each
//! call ends in a checked reply or a [`Failure`].

mod breaker;
mod call;
mod calls;

mod failure;
mod guest_log;
mod imports;
mod instance;
mod leak;
mod limits;
mod module;
mod observer;
mod outline;
mod panics;
mod plugin;
mod points;
mod replies;
mod runtime;
mod wasi;
mod world;
mod wrap;
mod writes;

pub use breaker::Breakers;
pub use call::Call;
pub use failure::{Failure, Failures, LoadError};
pub use limits::{Limits, cpu_time};
pub use module::Module;
pub use observer::Observer;
pub use plugin::{Plugin, Settings};
pub use points::{ExtensionPoint, OnFailure, Row};
pub use replies::{
    Candidate, Eviction, Expectation, ObjectRef, PreFiltered, Rejection, Reservation, Reserved,
    Verdicts, Wait, Write,
};
pub use runtime::{MAX_MODULE_BYTES, Runtime, digest};
pub use writes::{Access, BadWrite, ObjectWrite, parse_edit};
