//! The scheduler's log, clock and random numbers, and the features of its version of Kubernetes.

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

/// Whether the version of Kubernetes that Berth decides as has a feature, such as `DRADeviceTaints`.
///
/// It needs no declaration. The answer changes when the cluster is upgraded, so ask for each pod.
pub fn feature(name: &str) -> bool {
    host::feature(name)
}
