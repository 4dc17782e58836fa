//! Runs wasm plugins in a sandbox.
//!
//! Nothing that a guest does can stop the host: each call ends in a checked reply or a [`Failure`].

mod breaker;
mod guest_log;
mod imports;
mod instance;
mod leak;
mod limits;
mod module;
mod observer;
mod outline;
mod plugin;
mod replies;
mod runtime;
mod wasi;
mod wrap;

pub use limits::{Limits, cpu_time};
pub use module::{ExtensionPoint, Module};
pub use observer::Observer;
pub use plugin::{Access, Call, Failure, LoadError, Plugin, Settings};
pub use replies::{
    Expectation, ObjectRef, PreFiltered, Rejection, Reservation, Reserved, Verdicts, Wait, Write,
};
pub use runtime::{MAX_MODULE_BYTES, Runtime, digest};
