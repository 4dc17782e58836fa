//! Drives the engine from a Kubernetes API server.

mod api;
mod binding;
mod driver;
mod events;
mod outbox;
mod preemption;
mod probes;
mod resources;
mod status;
mod watch;
mod writes;

pub use driver::{Scheduler, Settings};
