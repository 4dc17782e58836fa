//! Runs one policy on the input, with some of its running pods taken off their nodes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_cluster::{Cluster, Name, Pod};
use berth_manifests::Manifests;
use berth_pipeline::Policy;
use berth_preview::{Drain, Outcome, Placement, Prices, Side, Simulation, Usage};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::watch::Page;
use crate::cli::offline;

/// A run that is over sooner needs no progress bar.
const LONG_RUN: Duration = Duration::from_millis(500);

/// Which running pods are placed afresh.
pub struct Moves {
    pub drain: Option<Drain>,
    pub are_all: bool,
}

/// The order in which pods are placed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Running,
    /// A drained pod that comes back only if someone makes it again.
    Unmanaged,
    /// A pod that is pending now could not have had the room of the others.
    Pending,
}

pub struct Runner<'a> {
    pub input: &'a offline::Args,
    pub moves: &'a Moves,
    pub page: Option<&'a Page>,
    /// Whether the process ends after one side.
    pub is_last: bool,
    pub needs_usage: bool,
    /// Those of the latest policy that has NodePrice.
    pub prices: Option<Prices>,
}

impl Moves {
    fn includes(&self, pod: &Pod) -> bool {
        (self.are_all || self.drain.as_ref().is_some_and(|drain| drain.has(pod)))
            && pod.node_name.is_some()
            && !pod.finished
            && !pod.terminating
            && !pod.belongs_to_node()
    }

    /// Makes the pods pending, and returns the turn of each, by UID.
    fn unbind(&self, manifests: &mut Manifests) -> anyhow::Result<HashMap<Name, Turn>> {
        let Manifests {
            pods, controllers, ..
        } = manifests;
        let mut moved = HashMap::new();
        for pod in std::mem::take(pods) {
            if !self.includes(&pod) {
                pods.push(pod);
                continue;
            }
            let is_drained = self.drain.as_ref().is_some_and(|drain| drain.has(&pod));
            let is_replaced = is_drained && controllers.would_replace(&pod);
            let turn = if is_drained && !is_replaced {
                Turn::Unmanaged
            } else {
                Turn::Running
            };
            moved.insert(pod.uid.clone(), turn);
            if is_replaced {
                pods.extend(controllers.recreate(&pod)?);
            } else {
                pods.push(controllers.unbind(&pod)?);
            }
        }
        if let Some(drain) = &self.drain {
            drain.cordon(&mut manifests.nodes)?;
        }
        Ok(moved)
    }

    /// The side to compare with: the input, with nothing moved.
    pub fn as_it_is(&self, manifests: &Manifests) -> Side {
        let mut cluster = Cluster::default();
        for node in &manifests.nodes {
            cluster.apply_node(node.clone());
        }
        let mut outcome = Outcome::default();
        for pod in manifests.pods.iter().filter(|pod| !pod.finished) {
            let pod = Arc::new(pod.clone());
            if let Some(node) = &pod.node_name {
                cluster.confirm(pod.clone(), node.clone());
            }
            // Only the pods that the other side schedules are compared.
            if self.includes(&pod) {
                outcome.stats.placed += 1;
            } else if pod.node_name.is_none() && !pod.terminating {
                outcome.stats.unschedulable += 1;
            } else {
                continue;
            }
            outcome.placements.push(Placement {
                pod: pod.to_string(),
                node: pod.node_name.clone(),
                ..Placement::default()
            });
        }
        Side {
            label: "the input".into(),
            outcome,
            usage: Usage::of(&cluster),
        }
    }
}

impl Runner<'_> {
    /// Simulates one policy, and measures how full that leaves the nodes.
    pub fn side(
        &mut self,
        label: String,
        policy: Policy,
        mut manifests: Manifests,
    ) -> anyhow::Result<Side> {
        let moved = self.moves.unbind(&mut manifests)?;
        let (mut simulation, pending) = self.input.start_simulation(policy, manifests)?;
        let mut progress = Progress::new(pending.len());
        if let Some(page) = self.page {
            page.begin(&mut simulation);
        }
        let mut turns = BTreeMap::from([(Turn::Pending, Vec::new())]);
        for pod in pending {
            let turn = moved.get(&pod.uid).copied().unwrap_or(Turn::Pending);
            if turn != Turn::Pending {
                simulation.simulator.release_devices(&pod);
            }
            turns.entry(turn).or_default().push(pod);
        }
        for pods in turns.into_values() {
            pods.into_iter().for_each(|pod| simulation.submit(pod));
            simulation.run_observed(|simulation, commands| {
                progress.follow(simulation);
                if let Some(page) = self.page {
                    page.note_step(simulation, commands);
                }
            })?;
        }
        progress.bar.finish_and_clear();
        if let Some(page) = self.page {
            page.publish(&mut simulation);
        }

        let outcome = simulation.take_outcome();
        let mut usage = Usage::of(&Cluster::default());
        if self.needs_usage {
            usage = Usage::of(simulation.simulator.core().cluster());
            self.prices = Prices::of(&mut simulation.simulator).or(self.prices.take());
        }
        if self.is_last {
            // Freeing a large cluster takes a while.
            std::mem::forget(simulation);
        }
        Ok(Side {
            label,
            outcome,
            usage,
        })
    }
}

/// A bar that appears only if the run takes long.
struct Progress {
    bar: ProgressBar,
    started: Instant,
    is_shown: bool,
}

impl Progress {
    fn new(pods: usize) -> Self {
        let bar = ProgressBar::with_draw_target(Some(pods as u64), ProgressDrawTarget::hidden());
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} pods, {eta} left");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self {
            bar,
            started: Instant::now(),
            is_shown: false,
        }
    }

    fn follow(&mut self, simulation: &Simulation) {
        if self.is_shown {
            // Controllers make more pods as the first are placed.
            let decided = simulation.decided() as u64;
            self.bar.update(|state| {
                state.set_len(state.len().unwrap_or(0).max(decided));
                state.set_pos(decided);
            });
        } else if self.started.elapsed() > LONG_RUN {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            self.is_shown = true;
        }
    }
}
