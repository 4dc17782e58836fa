//! The commands, one file each.

mod config;
mod explain;
mod offline;
pub mod output;
mod plugin;
mod policy;
mod run;
mod simulate;

/// A Kubernetes scheduler whose plugins are hot-reloaded wasm modules
#[derive(clap::Parser)]
#[command(name = "berth", version, after_help = "BERTH_LOG filters the log, for example BERTH_LOG=debug.")]
pub enum Command {
    /// Schedule pods on a cluster
    Run(run::Args),
    /// Schedule the pending pods of manifest files, with no cluster
    Simulate(simulate::Args),
    /// Show each plugin's verdict on each pending pod, placing nothing
    Explain(explain::Args),
    /// Check a configuration
    Config(config::Args),
    /// List and export plugins
    Plugin(plugin::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Simulate(args) => simulate::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Config(args) => config::run(args),
            Self::Plugin(args) => plugin::run(args),
        }
    }

    pub fn is_long_running(&self) -> bool {
        matches!(self, Self::Run(_))
    }
}
