//! Turns the configuration and the plugin directory into a running policy, and follows their changes.

mod assemble;
mod catalog;
mod defaults;
mod layout;
mod loader;
mod watch;

pub use catalog::Origin;
pub use loader::{Listing, Loader, Sources};
pub use watch::Watcher;
