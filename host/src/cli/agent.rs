//! `berth agent`: serves one cluster, real or simulated, to multi-cluster schedulers.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use berth_config::Role;
use berth_fleet::agent::{ClusterSource, Settings};
use berth_manifests::Manifests;
use berth_monitor::Monitor;

use super::election::ElectionArgs;
use super::server::{SecurityArgs, ServerArgs, follow};

#[derive(clap::Args)]
pub struct Args {
    /// Serve a simulated cluster, which starts as these manifests describe it
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1.., conflicts_with_all = ["kubeconfig", "leader_elect", "lease"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    election: ElectionArgs,
    #[command(flatten, next_help_heading = "The REST API")]
    security: SecurityArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args {
        files,
        server,
        election,
        security,
    } = args;
    let monitor = Arc::new(Monitor::default());
    let (loader, policy) = server.load(&monitor, true, &election)?;
    let config = match &loader.config().role {
        Role::Agent(config) => config.clone(),
        other => bail!(
            "this is the configuration of {}; start it with `berth run`",
            other.describe()
        ),
    };
    let cluster = if files.is_empty() {
        ClusterSource::Real {
            kubeconfig: server.kubeconfig(&loader),
            election: election.election(loader.config()),
        }
    } else {
        ClusterSource::Simulated(Manifests::read(&files)?.into())
    };
    let settings = Settings {
        config,
        cluster,
        security: security.into(),
        monitor,
    };
    let agent = berth_pipeline::Agent::new(policy, server.options());
    berth_fleet::agent::run(settings, agent, |reload| follow(loader, reload))
}
