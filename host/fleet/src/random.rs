//! Randomness for names and seeds that must differ between processes.

use std::hash::{BuildHasher, RandomState};

/// A random number. Unlike `fastrand`'s, it is seeded by the operating system and not by the clock.
pub fn unique_number() -> u64 {
    RandomState::new().hash_one(())
}
