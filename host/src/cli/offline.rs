//! An engine that holds the cluster of some files.

use std::path::PathBuf;
use std::thread;
use std::time::SystemTime;

use berth_cluster::{Pod, Time};
use berth_manifests::Manifests;
use berth_pipeline::{Change, Engine, Event, Policy};
use berth_profile::Loader;

use super::output::Format;
use super::policy::PolicyArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Manifests: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Breaks ties between nodes
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub struct Offline {
    /// It has the nodes, the bound pods and the watched objects.
    pub engine: Engine,
    pub pending: Vec<Pod>,
    pub now: Time,
}

impl Args {
    pub fn load(&self) -> anyhow::Result<(Loader, Offline)> {
        let (loaded, manifests) = thread::scope(|scope| {
            let loading = scope.spawn(|| self.policy.sources.load(None));
            let manifests = Manifests::read(&self.files);
            (loading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), manifests)
        });
        let (loader, policy) = loaded?;
        Ok((loader, self.start(policy, manifests?)?))
    }

    /// Reads the files again, for a new policy.
    pub fn reload(&self, policy: Policy) -> anyhow::Result<Offline> {
        self.start(policy, Manifests::read(&self.files)?)
    }

    pub fn reads_standard_input(&self) -> bool {
        self.files.iter().any(|file| file == "-")
    }

    fn start(&self, policy: Policy, manifests: Manifests) -> anyhow::Result<Offline> {
        let mut engine = Engine::new(policy, self.policy.options(self.seed, true));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        for kind in engine.watched_kinds() {
            let objects = manifests.objects(&kind)?;
            engine.apply(Event::Object(kind, Change::Listed(objects)), now);
        }
        if manifests.nodes.is_empty() {
            tracing::warn!(
                "the input has no nodes; add some, such as those from `kubectl get nodes -o yaml`"
            );
        }
        let (mut bound, mut pending) = (manifests.pods, Vec::new());
        pending
            .extend(bound.extract_if(.., |pod| pod.node_name.is_none() && !pod.finished && !pod.terminating));
        engine.apply(Event::Node(Change::Listed(manifests.nodes)), now);
        engine.apply(Event::Pod(Change::Listed(bound)), now);
        Ok(Offline { engine, pending, now })
    }
}
