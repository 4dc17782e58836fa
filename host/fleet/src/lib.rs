//! Scheduling across clusters: a scheduler that takes pods over REST, and an agent in each cluster.

pub mod agent;
mod engine_thread;
pub mod scheduler;
mod security;
mod server;
mod submission;
mod wire;

pub use security::{Security, is_loopback};

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Hands a running server a new policy, from any thread.
pub type Reload = Box<dyn Fn(berth_pipeline::Policy) + Send>;

/// Seeded by the operating system, so that two processes never agree.
fn unique_number() -> u64 {
    RandomState::new().hash_one(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
