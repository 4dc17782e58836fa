//! The commands that need no cluster, run as a user runs them.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod config;
mod decisions;
mod devices;
mod gangs;
mod inputs;
mod plugins;
mod preview;
mod support;
mod versions;
mod what_if;
