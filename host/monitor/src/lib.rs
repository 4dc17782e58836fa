//! What a running scheduler shows of itself: probes, metrics, the state of each plugin, and its decisions.
//!
//! The engine's thread and the reloading thread write here, and the routes never wait for either.

mod health;
mod journal;
mod listener;
mod metrics;
mod plugins;
mod publisher;
mod routes;

pub use health::{Health, Trouble};
pub use journal::{Decision, Journal, Record};
pub use listener::listen_on;
pub use metrics::{Labels, Metrics, labels};
pub use plugins::{Compiling, LoadError, PluginList, PluginState};
pub use publisher::Publisher;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use berth_pipeline::Overview;

/// Everything that the routes show.
#[derive(Default)]
pub struct Monitor {
    pub metrics: Metrics,
    ready: AtomicBool,
    /// Why the API server cannot be reached.
    api_server_fault: Mutex<Option<String>>,
    plugins: Mutex<plugins::PluginTable>,
    leading: AtomicBool,
    /// While this is set, the plugins' calls are neither counted nor held against them.
    explaining: AtomicBool,
    /// None unless a page shows it.
    overview: Mutex<Option<Arc<Overview>>>,
}

impl Monitor {
    pub fn is_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    /// Adds the metric of the link to an API server, which a multi-cluster scheduler does not have.
    pub fn expect_api_server(&self) {
        let help = "1 while the watches of nodes and pods work";
        self.metrics.register(
            "berth_api_server_reachable",
            help,
            self.metrics.api_server_reachable.clone(),
        );
    }

    pub fn set_api_server_fault(&self, fault: Option<String>) {
        self.metrics
            .api_server_reachable
            .set(fault.is_none().into());
        *lock(&self.api_server_fault) = fault;
    }

    pub fn api_server_fault(&self) -> Option<String> {
        lock(&self.api_server_fault).clone()
    }

    pub fn is_leading(&self) -> bool {
        self.leading.load(Relaxed)
    }

    pub fn set_leading(&self, is_leading: bool) {
        self.leading.store(is_leading, Relaxed);
    }

    /// Runs calls of plugins that decide nothing, so that they can lead to no rollback either.
    pub fn unobserved<T>(&self, calls: impl FnOnce() -> T) -> T {
        self.explaining.store(true, Relaxed);
        let result = calls();
        self.explaining.store(false, Relaxed);
        result
    }

    /// The latest that the engine has published. It publishes none before this is first asked.
    pub fn overview(&self) -> Arc<Overview> {
        lock(&self.overview).get_or_insert_default().clone()
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.ready.store(is_ready, Relaxed);
    }
}

/// What these locks guard is only shown, so a panic elsewhere is no reason to stop showing it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
