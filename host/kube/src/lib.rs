//! Drives the engine from a Kubernetes API server.

mod api;
mod binding;
mod driver;
mod events;
mod feed;
mod lease;
mod outbox;
mod preemption;
mod reader;
mod resources;
mod signals;
mod status;
mod takeover;
mod watch;
mod writes;

pub use driver::{Remote, Scheduler, Settings};
pub use lease::Election;
pub use reader::Reader;
