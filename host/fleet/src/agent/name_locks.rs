//! A lock for each pod name, so that two commits of one pod never overlap.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::submission::PodKey;

/// The locks that someone holds or waits for. No other takes any memory.
#[derive(Default)]
pub struct NameLocks(Mutex<HashMap<PodKey, Entry>>);

#[derive(Default)]
struct Entry {
    /// How many hold the lock or wait for it.
    users: usize,
    mutex: Arc<tokio::sync::Mutex<()>>,
}

/// Holds one name's lock until it is dropped.
pub struct NameGuard<'a> {
    locks: &'a NameLocks,
    key: PodKey,
    /// The guard exists while it still waits, so that a wait which is dropped is counted out too.
    held: Option<OwnedMutexGuard<()>>,
}

impl NameLocks {
    pub async fn lock(&self, key: &PodKey) -> NameGuard<'_> {
        let (mut guard, mutex) = self.add_user(key);
        guard.held = Some(mutex.lock_owned().await);
        guard
    }

    pub fn try_lock(&self, key: &PodKey) -> Option<NameGuard<'_>> {
        let (mut guard, mutex) = self.add_user(key);
        guard.held = Some(mutex.try_lock_owned().ok()?);
        Some(guard)
    }

    /// How many names are in use.
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    fn add_user(&self, key: &PodKey) -> (NameGuard<'_>, Arc<tokio::sync::Mutex<()>>) {
        let mut entries = self.0.lock();
        let entry = entries.entry(key.clone()).or_default();
        entry.users += 1;
        let guard = NameGuard {
            locks: self,
            key: key.clone(),
            held: None,
        };
        (guard, entry.mutex.clone())
    }
}

impl Drop for NameGuard<'_> {
    fn drop(&mut self) {
        let mut entries = self.locks.0.lock();
        match entries.get_mut(&self.key) {
            Some(entry) if entry.users > 1 => entry.users -= 1,
            _ => {
                entries.remove(&self.key);
            }
        }
    }
}
