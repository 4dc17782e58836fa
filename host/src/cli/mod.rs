//! The commands, one file each, which parse flags, call the other crates and print.
//!
//! `policy`, `offline`, `cluster`, `client`, `server`, `dashboard` and `election` hold the flags that
//! several commands share, and `output` does the printing. Doc comments on clap's types and their fields are the text of
//! `--help`.

mod agent;
mod capacity;
mod client;
mod cluster;
mod completions;
mod config;
mod dashboard;
mod election;
mod explain;
mod offline;
pub mod output;
mod plugin;
mod policy;
mod run;
mod server;
mod simulate;
mod snapshot;
mod why;

pub use simulate::Found;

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
    /// Count how many more replicas fit, or how many more nodes the pending pods need
    Capacity(capacity::Args),
    /// Show each plugin's verdict on a pod, a workload or all pending pods, placing nothing
    Explain(explain::Args),
    /// Show the decisions that a scheduler has recorded on a pod
    Why(why::Args),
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
            Self::Capacity(args) => capacity::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Why(args) => why::run(args),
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
