//! The commands, one file each, which parse flags, call the other crates and print.
//!
//! `policy`, `offline`, `server` and `election` hold the flags that several commands share, and
//! `output` does the printing. Doc comments on clap's types and their fields are the text of
//! `--help`.

mod agent;
mod completions;
mod config;
mod election;
mod explain;
pub mod fail_on;
mod offline;
pub mod output;
mod plugin;
mod policy;
mod run;
mod server;
mod simulate;
mod snapshot;

use clap::CommandFactory;

/// A Kubernetes scheduler whose plugins are hot-reloaded wasm modules
#[derive(clap::Parser)]
#[command(
    name = "berth",
    version,
    after_help = "BERTH_LOG filters the log, for example BERTH_LOG=debug."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The form of the log on standard error
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        env = "BERTH_LOG_FORMAT",
        display_order = 100
    )]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Schedule pods on a cluster, or across many
    Run(run::Args),
    /// Serve one cluster to multi-cluster schedulers
    Agent(agent::Args),
    /// Schedule the pending pods of manifest files, with no cluster
    Simulate(simulate::Args),
    /// Show each plugin's verdict on a live pod or on the pending pods of files, placing nothing
    Explain(explain::Args),
    /// Save what the scheduler reads from a cluster, without likely secrets, as input for -f
    Snapshot(snapshot::Args),
    /// Check a configuration
    Config(config::Args),
    /// Write, check, list and publish plugins
    Plugin(plugin::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Agent(args) => agent::run(args),
            Self::Simulate(args) => simulate::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Snapshot(args) => snapshot::run(args),
            Self::Config(args) => config::run(args),
            Self::Plugin(args) => plugin::run(args),
            Self::Completions(args) => completions::run(args, Cli::command()),
        }
    }

    pub fn is_long_running(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Agent(_))
    }
}
