//! What the commands that keep running have in common.

use std::hash::{BuildHasher, RandomState};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use berth_monitor::Monitor;
use berth_pipeline::{Engine, Policy};
use berth_profile::{Loader, Sources};

use super::policy::PolicyArgs;

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The cluster to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Serve /healthz, /readyz, /metrics and /plugins here, as in 127.0.0.1:10259
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: Option<SocketAddr>,
    /// Keep the last good modules, downloads and compiled code here
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl ServerArgs {
    pub fn load(&self, monitor: &Arc<Monitor>) -> anyhow::Result<(Loader, Policy)> {
        if let Some(dir) = &self.state_dir {
            std::fs::create_dir_all(dir)
                .with_context(|| format!("cannot create the state folder {}", dir.display()))?;
        }
        let sources = self.policy.sources.sources();
        Loader::open(Sources {
            cache_dir: self.state_dir.clone().or(sources.cache_dir),
            state_dir: self.state_dir.clone(),
            monitor: Some(monitor.clone()),
            ..sources
        })
    }

    pub fn engine(&self, policy: Policy) -> Engine {
        Engine::new(policy, self.policy.options(random(), false))
    }
}

pub fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// As in Go, `:10259` means every interface.
fn address(text: &str) -> Result<SocketAddr, String> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    whole.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or_else(|| "expected HOST:PORT".into())
}
