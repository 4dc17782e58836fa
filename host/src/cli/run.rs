use std::hash::{BuildHasher, RandomState};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Context;
use berth_kube::{Scheduler, Settings};
use berth_pipeline::Engine;

use super::policy::PolicyArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Serve /healthz, /readyz and /metrics here, as in 127.0.0.1:10259
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Keep compiled plugins here [default: ~/.cache/berth]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if let Some(dir) = &args.state_dir {
        std::fs::create_dir_all(dir)
            .with_context(|| format!("cannot create the state folder {}", dir.display()))?;
    }
    let (loader, policy) = args.policy.sources.load(args.state_dir.as_deref())?;
    if let Some(refusal) = &loader.config().refusal_to_run {
        return Err(refusal.clone().into());
    }
    for profile in &policy.profiles {
        if !profile.filter.iter().any(|slot| &**profile.members[*slot].plugin.name() == "NodeResourcesFit") {
            let scheduler = &*profile.scheduler_name;
            tracing::warn!(scheduler, "NodeResourcesFit is not a Filter here, so nodes may be overcommitted");
        }
    }
    let kubeconfig = args.kubeconfig.or_else(|| loader.config().kubeconfig.clone());
    let scheduler = Scheduler::connect(Settings { kubeconfig, listen: args.listen })?;
    let _watcher = loader.watch(scheduler.reloader()).context("cannot follow the files")?;
    let seed = RandomState::new().hash_one(());
    scheduler.run(Engine::new(policy, args.policy.options(seed, false)));
    Ok(())
}

/// As in Go, `:10259` means every interface.
fn address(text: &str) -> Result<SocketAddr, String> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    whole.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or_else(|| "expected HOST:PORT".into())
}
