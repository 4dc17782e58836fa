//! Drives the engine from a Kubernetes API server.
//!
//! Watches turn the cluster's changes into events (`feed`), a loop gives them to the engine (`driver`),
//! and its commands become requests (`outbox`). An agent uses the same parts through a `Gateway`.
//! All requests share one `link`, which keeps its connections and its credential fresh.

mod api;
mod backoff;
mod binding;
mod claims;
mod data;
mod driver;
mod error;
mod events;
mod feed;
mod gateway;
mod groups;
mod inbox;
mod lease;
mod link;
mod outbox;
mod preemption;
mod reader;
mod resources;
mod signals;
mod status;
mod subjects;
mod takeover;
mod version;
mod watch;
mod writes;

pub use backoff::Backoff;
pub use binding::Outcome;
pub use driver::{Connection, Handle, Settings};
pub use error::Error;
pub use feed::Feed;
pub use gateway::Gateway;
pub use inbox::Inbox;
pub use lease::{Election, Lease, Predecessor};
pub use reader::Reader;
pub use signals::Signals;
