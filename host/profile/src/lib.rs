//! Turns the configuration and the plugin directory into a running policy, and follows their changes.

mod assemble;
mod catalog;
mod compiler;
mod data;
mod defaults;
mod downloads;
mod fault;
mod layout;
mod lint;
mod loader;
mod offer;
mod shadows;
mod sources;
mod start;
mod store;
mod supervision;
mod versions;
mod watch;

pub use catalog::read_module;
pub use defaults::default_kinds;
pub use loader::{Listing, Loader};
pub use sources::Sources;
pub use store::write_atomically;
pub use supervision::Rollback;
pub use watch::Watcher;
