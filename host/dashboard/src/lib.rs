//! What `--dashboard` serves: the live page, and the routes that `berth why`, `berth explain` and
//! `berth plugin list` ask. Every route only reads.
//!
//! The page reads what the engine has published to the monitor, and so never waits for it. Only the
//! routes of `explain` put `questions` to the engine itself.

mod page;
mod questions;
mod routes;

use std::sync::Arc;

use berth_config::Named;
use berth_monitor::{Journal, Monitor};
use berth_pipeline::Question;
use berth_server::{Api, Security, Server, Service};
use tokio::sync::mpsc;

use self::questions::Asker;

const SERVICE: Service = Service {
    name: "the dashboard",
    power: "read the names of pods and nodes, and why they were placed",
};

/// What the routes read.
pub struct Sources {
    pub monitor: Arc<Monitor>,
    /// None if decisions are not recorded.
    pub journal: Option<Arc<Journal>>,
    /// None for a simulation, which answers no questions.
    pub questions: Option<mpsc::Sender<Question>>,
}

/// A dashboard's questions. It asks one at a time.
pub fn questions() -> (mpsc::Sender<Question>, mpsc::Receiver<Question>) {
    mpsc::channel(1)
}

/// Serves on a thread of its own, until the process ends.
pub fn serve(address: Named, security: Security, sources: Sources) -> anyhow::Result<()> {
    let server = Server::new(SERVICE, &[address], security)?;
    let Sources {
        monitor,
        journal,
        questions,
    } = sources;
    let router = page::routes(monitor.clone(), journal.clone())
        .merge(routes::of_record(monitor.clone(), journal))
        .merge(routes::of_engine(Asker::new(monitor, questions)));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(1)
        .enable_all()
        .build()?;
    runtime.block_on(server.start(Api::new(router, routes::HEALTH, 0).for_browsers()))?;
    let thread = std::thread::Builder::new().name("dashboard".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(())
}
