//! `berth simulate`: schedules the pending pods of manifests, with no cluster.
//!
//! It prints the placements, or else compares them with those of a second policy (`--against`) or
//! with where the pods are now (`--reschedule`).

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Context;
use berth_cluster::Pod;
use berth_manifests::Manifests;
use berth_pipeline::Policy;
use berth_preview::{Comparison, Outcome, Placement, Side, Stats, Usage};
use berth_profile::Loader;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use super::fail_on::{self, Finding};
use super::offline::{self, Offline};
use super::output::{self, Format};
use super::policy::SourceArgs;

/// A run that is over sooner needs no progress bar.
const LONG_RUN: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
pub struct Args {
    #[command(flatten)]
    input: offline::Args,
    /// Run this configuration on the same input too, and show what it changes
    #[arg(long, value_name = "CONFIG")]
    against: Option<PathBuf>,
    /// The modules of the second run [default: those of --plugin-dir]
    #[arg(long, value_name = "DIR")]
    against_plugin_dir: Option<PathBuf>,
    /// Place the running pods afresh as well, except those of DaemonSets and static pods
    #[arg(long)]
    reschedule: bool,
    /// Also write one self-contained page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Exit with the status 3 if any of these occurs
    #[arg(
        long,
        value_name = "FINDINGS",
        value_delimiter = ',',
        conflicts_with = "watch"
    )]
    fail_on: Vec<Finding>,
    /// Keep running, and simulate again whenever a module or the configuration changes
    #[arg(long)]
    watch: bool,
}

/// The output of `-o json` for a comparison.
#[derive(Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    against: Option<&'a Outcome>,
    comparison: Comparison<'a>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    anyhow::ensure!(
        !args.watch || !args.input.reads_standard_input(),
        "--watch cannot read standard input again"
    );
    let is_comparison = args.reschedule || args.second_policy().is_some();
    anyhow::ensure!(
        is_comparison || !args.fail_on.iter().any(|it| it.needs_comparison()),
        "--fail-on stopped-fitting and moved need --against, --against-plugin-dir or --reschedule"
    );
    let (loader, policy, manifests) = args.input.load()?;
    args.show(policy, manifests)?;
    if !args.watch {
        return Ok(());
    }
    let (sender, policies) = mpsc::channel();
    let _watcher = loader.watch(move |policy, _| _ = sender.send(policy))?;
    for policy in policies {
        let manifests = args.input.read();
        match manifests.and_then(|manifests| args.show(policy, manifests)) {
            Err(error) if error.is::<output::Closed>() => return Err(error),
            Err(error) => tracing::error!(cause = format!("{error:#}"), "cannot simulate"),
            Ok(()) => {}
        }
    }
    Ok(())
}

impl Args {
    /// The policy to compare with. What its flags leave out is the same as in the first.
    fn second_policy(&self) -> Option<SourceArgs> {
        let first = &self.input.policy.sources;
        (self.against.is_some() || self.against_plugin_dir.is_some()).then(|| SourceArgs {
            config: self.against.clone().or_else(|| first.config.clone()),
            plugin_dir: self
                .against_plugin_dir
                .clone()
                .or_else(|| first.plugin_dir.clone()),
        })
    }

    /// Runs the simulations that the flags ask for, and prints the result.
    fn show(&self, policy: Policy, manifests: Manifests) -> anyhow::Result<()> {
        let label = self.input.policy.sources.label();
        if let Some(second) = self.second_policy() {
            let (_, second_policy) = Loader::open(self.input.policy.sources_from(&second))?;
            let before = self.side(label, policy, manifests.clone())?;
            let after = self.side(second.label(), second_policy, manifests)?;
            self.show_comparison(&before, &after)
        } else if self.reschedule {
            let before = as_it_is(&manifests);
            let after = self.side(label, policy, manifests)?;
            self.show_comparison(&before, &after)
        } else if self.report.is_some() {
            let side = self.side(label, policy, manifests)?;
            self.write_report(None, &side)?;
            self.print(&side.outcome)
        } else {
            let mut offline = self.input.start(policy, manifests)?;
            let outcome = simulate(&mut offline);
            if !self.watch {
                // Freeing a large cluster takes a while, and the process is about to end.
                std::mem::forget(offline);
            }
            self.print(&outcome)
        }
    }

    fn show_comparison(&self, before: &Side, after: &Side) -> anyhow::Result<()> {
        self.write_report(Some(before), after)?;
        let comparison = Comparison::new(before, after);
        let verdict = fail_on::check(&self.fail_on, &after.outcome, Some(&comparison));
        let printed = self.print_compared(before, after, comparison);
        // The verdict stands even if the reader has closed the pipe.
        verdict?;
        printed
    }

    fn print_compared(
        &self,
        before: &Side,
        after: &Side,
        comparison: Comparison,
    ) -> anyhow::Result<()> {
        if self.input.output == Format::Table {
            return print_comparison(&comparison, [&before.label, &after.label]);
        }
        // The top level always has the first policy's placements, whichever side that is.
        let compared = match self.second_policy() {
            Some(_) => Compared {
                outcome: &before.outcome,
                against: Some(&after.outcome),
                comparison,
            },
            None => Compared {
                outcome: &after.outcome,
                against: None,
                comparison,
            },
        };
        output::print_json(&compared)
    }

    fn write_report(&self, before: Option<&Side>, after: &Side) -> anyhow::Result<()> {
        let Some(path) = &self.report else {
            return Ok(());
        };
        let page = berth_preview::report(before, after);
        std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Simulates one policy, and measures how full that leaves the nodes.
    fn side(
        &self,
        label: String,
        policy: Policy,
        mut manifests: Manifests,
    ) -> anyhow::Result<Side> {
        let mut moved = HashSet::new();
        for pod in &mut manifests.pods {
            if self.reschedule && is_movable(pod) {
                moved.insert(pod.uid.clone());
                *pod = pod
                    .unbound()
                    .with_context(|| format!("cannot reschedule {pod}"))?;
            }
        }
        let mut offline = self.input.start(policy, manifests)?;
        for pod in offline
            .pending
            .iter()
            .filter(|pod| moved.contains(&pod.uid))
        {
            offline.simulator.release_devices(pod);
        }
        let outcome = simulate(&mut offline);
        let usage = Usage::of(offline.simulator.core().cluster());
        Ok(Side {
            label,
            outcome,
            usage,
        })
    }

    fn print(&self, outcome: &Outcome) -> anyhow::Result<()> {
        let printed = match self.input.output {
            Format::Json => output::print_json(outcome),
            Format::Table => print_placements(outcome),
        };
        fail_on::check(&self.fail_on, outcome, None)?;
        printed
    }
}

/// Whether `--reschedule` takes this pod off its node.
fn is_movable(pod: &Pod) -> bool {
    pod.node_name.is_some() && !pod.finished && !pod.terminating && !pod.belongs_to_node()
}

/// The side that `--reschedule` compares with: the input, with nothing moved.
fn as_it_is(manifests: &Manifests) -> Side {
    let pods = manifests.pods.iter().filter(|pod| !pod.finished);
    let mut cluster = berth_cluster::Cluster::default();
    for node in &manifests.nodes {
        cluster.apply_node(node.clone());
    }
    let mut outcome = Outcome::default();
    for pod in pods {
        if let Some(node) = &pod.node_name {
            cluster.confirm(pod.clone().into(), node.clone());
        }
        // Only the pods that the other side schedules are compared.
        if is_movable(pod) {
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

/// Schedules the pending pods, with a progress bar if that takes long.
fn simulate(offline: &mut Offline) -> Outcome {
    let pending = std::mem::take(&mut offline.pending);
    let started = Instant::now();
    let mut is_shown = false;
    let progress =
        ProgressBar::with_draw_target(Some(pending.len() as u64), ProgressDrawTarget::hidden());
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} pods, {eta} left");
    progress.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let outcome =
        berth_preview::simulate(&mut offline.simulator, pending, offline.now, |decided| {
            if is_shown {
                progress.set_position(decided as u64);
            } else if started.elapsed() > LONG_RUN {
                progress.set_draw_target(ProgressDrawTarget::stderr());
                is_shown = true;
            }
        });
    progress.finish_and_clear();
    outcome
}

fn print_placements(Outcome { placements, stats }: &Outcome) -> anyhow::Result<()> {
    if placements.is_empty() {
        return output::print("The input has no pending pods.");
    }
    let mut table = output::table(["POD", "NODE", "NOTE"]);
    for placement in placements {
        let node = output::or_none(placement.node.as_ref());
        table.add_row([&placement.pod, node, &notes(placement).join("; ")]);
    }
    let Stats {
        placed,
        unschedulable,
        plugin_failures,
        scheduling_seconds,
        ..
    } = stats;
    output::print(format_args!(
        "{table}\n\n{placed} placed, {unschedulable} unschedulable, in {scheduling_seconds:.3} s."
    ))?;
    for sentence in plugin_failures.sentences() {
        output::print(output::escape(&sentence))?;
    }
    Ok(())
}

/// Why a pod is pending or whom it preempts, its devices, and what shadow plugins would have done with it.
fn notes(placement: &Placement) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(message) = &placement.message {
        notes.push(message.clone());
    } else if !placement.victims.is_empty() {
        notes.push(format!("preempts {}", placement.victims.join(", ")));
    }
    if !placement.devices.is_empty() {
        let devices: Vec<_> = placement.devices.iter().map(ToString::to_string).collect();
        notes.push(format!("gets {}", devices.join(", ")));
    }
    let lacking = placement.shortages.iter().filter(|it| it.nodes == 0);
    notes.extend(lacking.map(|shortage| format!("no node has {shortage}")));
    for shadow in &placement.shadows {
        let node = output::or_none(shadow.node.as_ref());
        notes.push(format!(
            "with {}: {node} ({})",
            shadow.plugin, shadow.reason
        ));
    }
    notes
}

fn print_comparison(comparison: &Comparison, [before, after]: [&str; 2]) -> anyhow::Result<()> {
    if comparison.changes().next().is_some() {
        let mut table = output::table(["POD", "FROM", "TO", "NOTE"]);
        for change in comparison.changes() {
            table.add_row([
                change.pod,
                output::or_none(change.from),
                output::or_none(change.to),
                change.message.unwrap_or_default(),
            ]);
        }
        output::print(format_args!("{table}\n"))?;
    }
    let mut table = output::table(["", before, after]).align_right(1..3);
    for (label, [before, after]) in comparison.figures() {
        table.add_row([label, before, after]);
    }
    output::print(format_args!("{table}\n\n{}", comparison.headline()))
}
