//! What `berth run` and `berth agent` share: their flags, and loading and reloading a policy.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use berth_fleet::{Reload, unique_number};
use berth_monitor::Monitor;
use berth_pipeline::{Options, Policy};
use berth_profile::{Loader, Sources};
use berth_server::Security;

use super::election::ElectionArgs;
use super::policy::PolicyArgs;

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The cluster to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Serve /healthz, /readyz, /metrics and /plugins here, as in 127.0.0.1:10259
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Keep the last good modules, downloads, compiled code, decisions and, in multiCluster mode, the pods here
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(clap::Args)]
pub struct SecurityArgs {
    /// Require one of the bearer tokens in this file, which has one to a line
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen off loopback without tokens, so that anyone who reaches the address can use it
    #[arg(long, conflicts_with = "token_file")]
    insecure_no_auth: bool,
}

impl SecurityArgs {
    /// Whether a token file or a certificate is given.
    pub fn is_given(&self) -> bool {
        self.token_file.is_some() || self.tls_cert.is_some()
    }
}

impl From<SecurityArgs> for Security {
    fn from(args: SecurityArgs) -> Self {
        Self {
            token_file: args.token_file,
            tls: args.tls_cert.zip(args.tls_key),
            allows_anyone: args.insecure_no_auth,
        }
    }
}

impl ServerArgs {
    /// The flag's kubeconfig, or else the configuration's.
    pub fn kubeconfig(&self, loader: &Loader) -> Option<PathBuf> {
        self.kubeconfig
            .clone()
            .or_else(|| loader.config().kubeconfig.clone())
    }

    /// Starts to serve the probes, and loads the first policy. The state folder, if there is one, serves as the cache too.
    pub fn load(
        &self,
        monitor: &Arc<Monitor>,
        is_for_agent: bool,
        election: &ElectionArgs,
    ) -> anyhow::Result<(Loader, Policy)> {
        if let Some(address) = self.listen {
            monitor.clone().listen(address)?;
        }
        if let Some(dir) = &self.state_dir {
            std::fs::create_dir_all(dir)
                .with_context(|| format!("cannot create the state folder {}", dir.display()))?;
        }
        let sources = self.policy.sources_from(&self.policy.sources);
        Loader::open(Sources {
            cache_dir: self.state_dir.clone().or(sources.cache_dir),
            state_dir: self.state_dir.clone(),
            monitor: Some(monitor.clone()),
            is_for_agent,
            has_election_flags: election.is_given(),
            ..sources
        })
    }

    pub fn options(&self) -> Options {
        self.policy.options(unique_number())
    }
}

/// Calls `reload` with each new policy, until the returned value is dropped.
///
/// A plugin's rollback is logged and counted, but gets no Event, since its pod is in no cluster.
pub fn follow(loader: Loader, reload: Reload) -> anyhow::Result<impl Sized> {
    loader
        .watch(move |policy, _| reload(policy))
        .context("cannot follow the files")
}

fn address(text: &str) -> anyhow::Result<SocketAddr> {
    berth_config::socket_address(text).context("expected HOST:PORT")
}
