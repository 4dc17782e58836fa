//! What `simulate`, `capacity` and `explain` share: their input flags, and a simulator filled with
//! that input.

use std::path::PathBuf;
use std::thread;
use std::time::SystemTime;

use berth_cluster::{Kind, Node, Object, Pod, Time};
use berth_manifests::{Manifests, Purpose};
use berth_pipeline::{Change, Event, Policy, Simulator};
use berth_preview::Simulation;
use berth_profile::Loader;

use super::output::Format;
use super::policy::PolicyArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Manifests: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// The namespace of what is named on the command line, and of manifests that state none
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Breaks ties between nodes
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

/// A cluster as it was at one moment, with its pending pods not yet given to the simulator.
pub struct Offline {
    /// It has the nodes, the bound pods and the watched objects.
    pub simulator: Simulator,
    pub pending: Vec<Pod>,
    pub now: Time,
}

impl Args {
    /// Compiles the plugins and reads the manifests side by side, since both are slow.
    pub fn load(&self, purpose: Purpose) -> anyhow::Result<(Loader, Policy, Manifests)> {
        thread::scope(|scope| {
            let loading = scope.spawn(|| self.policy.load());
            let manifests = self.read(purpose);
            let (loader, policy) = loading
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((loader, policy, manifests?))
        })
    }

    pub fn read(&self, purpose: Purpose) -> anyhow::Result<Manifests> {
        let namespace = self.namespace.as_deref().unwrap_or("default");
        let manifests = Manifests::read_for(purpose, &self.files, namespace)?;
        if manifests.nodes.is_empty() {
            tracing::warn!("the input has no nodes; add some, such as those from `berth snapshot`");
        }
        Ok(manifests)
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn reads_standard_input(&self) -> bool {
        self.files.iter().any(|file| file == "-")
    }

    /// Starts a simulator and the controllers. The pending pods have yet to be submitted.
    pub fn start_simulation(
        &self,
        policy: Policy,
        mut manifests: Manifests,
    ) -> anyhow::Result<(Simulation, Vec<Pod>)> {
        let Offline {
            simulator,
            pending,
            now,
        } = self.start(policy, &mut manifests)?;
        Ok((
            Simulation::new(simulator, manifests.controllers, &manifests.deleted, now),
            pending,
        ))
    }

    /// Starts a simulator on the cluster that the manifests describe, and takes their nodes and pods.
    pub fn start(&self, mut policy: Policy, manifests: &mut Manifests) -> anyhow::Result<Offline> {
        policy.kubernetes = policy.kubernetes.or(manifests.version);
        manifests.warn_of_newer_than(policy.kubernetes.unwrap_or_default());
        let nodes = std::mem::take(&mut manifests.nodes);
        let pods = std::mem::take(&mut manifests.pods);
        self.start_with(policy, nodes, pods, |kind| Ok(manifests.objects(kind)?))
    }

    /// Starts a simulator on these nodes and pods. `objects` lists a kind that the policy watches.
    pub fn start_with(
        &self,
        policy: Policy,
        nodes: Vec<Node>,
        mut pods: Vec<Pod>,
        objects: impl Fn(&Kind) -> anyhow::Result<Vec<Object>>,
    ) -> anyhow::Result<Offline> {
        let mut simulator = Simulator::new(policy, self.policy.options(self.seed));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        for kind in simulator.core().watched_kinds() {
            let objects = objects(&kind)?;
            if kind.is_data() && objects.is_empty() {
                tracing::warn!(
                    "a plugin reads {kind}, and the input has no values of it; `berth snapshot` saves them"
                );
            }
            simulator.apply(Event::Object(kind, Change::Listed(objects)), now);
        }
        let pending = pods
            .extract_if(.., |pod| {
                pod.node_name.is_none() && !pod.finished && !pod.terminating
            })
            .collect();
        simulator.apply(Event::Node(Change::Listed(nodes)), now);
        simulator.apply(Event::Pod(Change::Listed(pods)), now);
        Ok(Offline {
            simulator,
            pending,
            now,
        })
    }
}
