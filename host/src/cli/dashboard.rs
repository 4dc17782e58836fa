//! The flag `--dashboard`, and the record of decisions that goes with it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use berth_config::{Named, Place};
use berth_dashboard::Sources;
use berth_monitor::{Journal, Monitor};
use berth_server::Security;

#[derive(clap::Args)]
pub struct DashboardArgs {
    /// Serve the live page and the recorded decisions here, as in 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    dashboard: Option<String>,
    /// The size of the record of decisions; 0 turns it off
    #[arg(long, value_name = "MIB", default_value_t = 64)]
    decisions_size: u16,
}

impl DashboardArgs {
    pub fn is_given(&self) -> bool {
        self.dashboard.is_some()
    }

    /// None if it is turned off, or if nobody could ever read it.
    pub fn journal(
        &self,
        state_dir: Option<&Path>,
        monitor: &Monitor,
    ) -> anyhow::Result<Option<Arc<Journal>>> {
        if self.decisions_size == 0 || (state_dir.is_none() && !self.is_given()) {
            return Ok(None);
        }
        let folder = state_dir.map(|dir| dir.join("decisions"));
        let journal = Journal::open(
            folder,
            usize::from(self.decisions_size) << 20,
            &monitor.metrics,
        );
        Ok(Some(
            journal.context("cannot start the record of decisions")?,
        ))
    }

    /// Does nothing without the flag.
    pub fn serve(&self, security: Security, sources: Sources) -> anyhow::Result<()> {
        match self.address() {
            Some(address) => berth_dashboard::serve(address, security, sources),
            None => Ok(()),
        }
    }

    pub fn is_on_loopback(&self) -> bool {
        self.address()
            .is_some_and(|it| berth_server::is_loopback(&it))
    }

    fn address(&self) -> Option<Named> {
        Some(Named {
            name: self.dashboard.clone()?,
            place: Place::default().key("--dashboard"),
        })
    }
}
