//! The scheduler's log, clock and random numbers.

use crate::bindings::imports::berth::plugin::host::Level;
use crate::imports::host;

pub fn debug(message: &str) {
    host::log(Level::Debug, message);
}

pub fn info(message: &str) {
    host::log(Level::Info, message);
}

pub fn warn(message: &str) {
    host::log(Level::Warn, message);
}

pub fn error(message: &str) {
    host::log(Level::Error, message);
}

/// The time of this attempt, in Unix milliseconds. Reads `time`, and the result is never cached.
pub fn now() -> i64 {
    host::now()
}

/// A number drawn from the scheduler's seed. Reads `random`, and the result is never cached.
pub fn random() -> u64 {
    host::random()
}
