//! Where the configuration and the modules are read from.

use std::path::PathBuf;
use std::sync::Arc;

use berth_cluster::KubernetesVersion;
use berth_config::Config;
use berth_monitor::Monitor;

use crate::catalog::{self, Files};
use crate::offer::Offer;

/// The files and folders that the command line names.
#[derive(Clone, Default)]
pub struct Sources {
    pub config: Option<PathBuf>,
    pub is_for_agent: bool,
    /// The flag, which overrides the file.
    pub kubernetes: Option<KubernetesVersion>,
    /// Flags decide on leader election, whatever the file says.
    pub has_election_flags: bool,
    pub plugin_dir: Option<PathBuf>,
    /// For compiled code and downloads.
    pub cache_dir: Option<PathBuf>,
    /// For the last good versions.
    pub state_dir: Option<PathBuf>,
    /// A scheduler has one. Its plugins are then observed, and rolled back if need be.
    pub monitor: Option<Arc<Monitor>>,
}

impl Sources {
    pub(crate) fn read_config(&self) -> anyhow::Result<Config> {
        let mut config = match (&self.config, self.is_for_agent) {
            (Some(path), true) => berth_config::read_for_agent(path)?,
            (Some(path), false) => berth_config::read(path)?,
            (None, true) => berth_config::default_agent()?,
            (None, false) => Config::default(),
        };
        self.offer(&config)?;
        config.kubernetes = self.kubernetes.or(config.kubernetes);
        if !self.has_election_flags {
            config.warnings.extend(config.election_warning.take());
        }
        Ok(config)
    }

    pub(crate) fn offer(&self, config: &Config) -> Result<Offer, berth_config::Error> {
        Offer::of(config, self.config.as_deref())
    }

    pub(crate) fn read_files(&self) -> anyhow::Result<Files> {
        match &self.plugin_dir {
            Some(dir) => catalog::read_dir(dir),
            None => Ok(Files::new()),
        }
    }
}
