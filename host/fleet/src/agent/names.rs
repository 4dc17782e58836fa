//! One commit at a time for each pod name.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tokio::sync::OwnedMutexGuard;

use crate::lock;
use crate::submission::Key;

/// The number is of those who hold the lock or wait for it.
type Locks = HashMap<Key, (usize, Arc<tokio::sync::Mutex<()>>)>;

#[derive(Default)]
pub struct NameLocks(Mutex<Locks>);

pub struct NameGuard<'a> {
    locks: &'a NameLocks,
    key: Key,
    held: Option<OwnedMutexGuard<()>>,
}

impl NameLocks {
    pub async fn lock(&self, key: &Key) -> NameGuard<'_> {
        let (mut guard, mutex) = self.join(key);
        guard.held = Some(mutex.lock_owned().await);
        guard
    }

    pub fn try_lock(&self, key: &Key) -> Option<NameGuard<'_>> {
        let (mut guard, mutex) = self.join(key);
        guard.held = Some(mutex.try_lock_owned().ok()?);
        Some(guard)
    }

    pub fn len(&self) -> usize {
        lock(&self.0).len()
    }

    fn join(&self, key: &Key) -> (NameGuard<'_>, Arc<tokio::sync::Mutex<()>>) {
        let mut locks = lock(&self.0);
        let (users, mutex) = locks.entry(key.clone()).or_default();
        *users += 1;
        (
            NameGuard {
                locks: self,
                key: key.clone(),
                held: None,
            },
            mutex.clone(),
        )
    }
}

impl Drop for NameGuard<'_> {
    fn drop(&mut self) {
        let mut locks = lock(&self.locks.0);
        match locks.get_mut(&self.key) {
            Some((users @ 2.., _)) => *users -= 1,
            _ => _ = locks.remove(&self.key),
        }
    }
}
