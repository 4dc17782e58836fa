//! Lets a shutdown wait for the commits that are under way. Both roles use it.

use tokio::sync::{RwLock, RwLockReadGuard};

/// Work that a shutdown should not interrupt.
#[derive(Default)]
pub struct InFlight(RwLock<()>);

impl InFlight {
    /// The work lasts until the guard is dropped. After [`Self::close`], this never returns.
    pub async fn enter(&self) -> RwLockReadGuard<'_, ()> {
        self.0.read().await
    }

    /// Waits for the work that has started, and lets no more start.
    pub async fn close(&self) {
        std::mem::forget(self.0.write().await);
    }
}
