use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Context;
use berth_cluster::Pod;
use berth_manifests::Manifests;
use berth_pipeline::Policy;
use berth_preview::{Change, Comparison, Outcome, Placement, Side, Stats, Usage};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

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
    /// Keep running, and simulate again whenever a module or the configuration changes
    #[arg(long)]
    watch: bool,
}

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
    let (loader, policy, manifests) = args.input.load()?;
    args.show(policy, manifests)?;
    if !args.watch {
        return Ok(());
    }
    let (sender, policies) = mpsc::channel();
    let _watcher = loader.watch(move |policy, _| _ = sender.send(policy))?;
    for policy in policies {
        match args
            .input
            .read()
            .and_then(|manifests| args.show(policy, manifests))
        {
            Err(error) if error.is::<output::Closed>() => return Err(error),
            Err(error) => tracing::error!(cause = format!("{error:#}"), "cannot simulate"),
            Ok(()) => {}
        }
    }
    Ok(())
}

impl Args {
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

    fn show(&self, policy: Policy, manifests: Manifests) -> anyhow::Result<()> {
        let label = self.input.policy.sources.label();
        let (before, after) = match self.second_policy() {
            Some(second) => {
                let (_, second_policy) = second.load()?;
                (
                    Some(self.side(label, policy, manifests.clone())?),
                    self.side(second.label(), second_policy, manifests)?,
                )
            }
            None if self.reschedule => (
                Some(as_it_is(&manifests)),
                self.side(label, policy, manifests)?,
            ),
            None if self.report.is_some() => (None, self.side(label, policy, manifests)?),
            None => {
                let mut offline = self.input.start(policy, manifests)?;
                let outcome = simulate(&mut offline);
                if !self.watch {
                    // Freeing a large cluster piece by piece takes a while, and the process is about to end.
                    std::mem::forget(offline);
                }
                return self.print(&outcome);
            }
        };
        if let Some(path) = &self.report {
            let page = berth_preview::report(before.as_ref(), &after);
            std::fs::write(path, page)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let Some(before) = before else {
            return self.print(&after.outcome);
        };
        let comparison = Comparison::new(&before, &after);
        match (self.input.output, self.second_policy()) {
            (Format::Table, _) => print_comparison(&comparison, [&before.label, &after.label]),
            (Format::Json, None) => output::print_json(&Compared {
                outcome: &after.outcome,
                against: None,
                comparison,
            }),
            (Format::Json, Some(_)) => output::print_json(&Compared {
                outcome: &before.outcome,
                against: Some(&after.outcome),
                comparison,
            }),
        }
    }

    fn side(
        &self,
        label: String,
        policy: Policy,
        mut manifests: Manifests,
    ) -> anyhow::Result<Side> {
        for pod in manifests
            .pods
            .iter_mut()
            .filter(|pod| self.reschedule && is_movable(pod))
        {
            *pod = pod
                .unbound()
                .with_context(|| format!("cannot reschedule {pod}"))?;
        }
        let mut offline = self.input.start(policy, manifests)?;
        Ok(Side {
            label,
            outcome: simulate(&mut offline),
            usage: Usage::of(offline.simulator.core().cluster()),
        })
    }

    fn print(&self, outcome: &Outcome) -> anyhow::Result<()> {
        match self.input.output {
            Format::Json => output::print_json(outcome),
            Format::Table => print_placements(outcome),
        }
    }
}

fn is_movable(pod: &Pod) -> bool {
    pod.node_name.is_some() && !pod.finished && !pod.terminating && !pod.belongs_to_node()
}

/// The input with nothing moved.
fn as_it_is(manifests: &Manifests) -> Side {
    let pods = manifests.pods.iter().filter(|pod| !pod.finished);
    let mut cluster = berth_cluster::Cluster::default();
    manifests
        .nodes
        .iter()
        .for_each(|node| _ = cluster.apply_node(node.clone()));
    let mut outcome = Outcome::default();
    for pod in pods {
        pod.node_name
            .iter()
            .for_each(|node| _ = cluster.confirm(pod.clone().into(), node.clone()));
        if is_movable(pod) || pod.node_name.is_none() && !pod.terminating {
            *if pod.node_name.is_some() {
                &mut outcome.stats.placed
            } else {
                &mut outcome.stats.unschedulable
            } += 1;
            outcome.placements.push(Placement {
                pod: pod.to_string(),
                node: pod.node_name.clone(),
                ..Placement::default()
            });
        }
    }
    Side {
        label: "the input".into(),
        outcome,
        usage: Usage::of(&cluster),
    }
}

fn simulate(
    Offline {
        simulator,
        pending,
        now,
    }: &mut Offline,
) -> Outcome {
    let (started, mut is_shown) = (Instant::now(), false);
    let progress =
        ProgressBar::with_draw_target(Some(pending.len() as u64), ProgressDrawTarget::hidden());
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} pods, {eta} left");
    progress.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let outcome = berth_preview::simulate(simulator, std::mem::take(pending), *now, |decided| {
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
    for Placement {
        pod,
        node,
        message,
        victims,
        shadows,
    } in placements
    {
        let preempts = (!victims.is_empty()).then(|| format!("preempts {}", victims.join(", ")));
        let shadows = shadows.iter().map(|it| {
            format!(
                "with {}: {} ({})",
                it.plugin,
                output::or_none(it.node.as_ref()),
                it.reason
            )
        });
        let notes: Vec<_> = message
            .clone()
            .or(preempts)
            .into_iter()
            .chain(shadows)
            .collect();
        table.add_row([pod, output::or_none(node.as_ref()), &notes.join("; ")]);
    }
    let Stats {
        placed,
        unschedulable,
        scheduling_seconds,
        ..
    } = stats;
    output::print(format_args!(
        "{table}\n\n{placed} placed, {unschedulable} unschedulable, in {scheduling_seconds:.3} s."
    ))
}

fn print_comparison(comparison: &Comparison, [before, after]: [&str; 2]) -> anyhow::Result<()> {
    if comparison.changes().next().is_some() {
        let mut table = output::table(["POD", "FROM", "TO", "NOTE"]);
        for Change {
            pod,
            from,
            to,
            message,
        } in comparison.changes()
        {
            table.add_row([
                pod,
                output::or_none(*from),
                output::or_none(*to),
                message.unwrap_or_default(),
            ]);
        }
        output::print(format_args!("{table}\n"))?;
    }
    let mut table = output::table(["", before, after]).align_right(1..3);
    comparison
        .figures()
        .into_iter()
        .for_each(|(label, [before, after])| table.add_row([label, before, after]));
    output::print(format_args!("{table}\n\n{}", comparison.headline()))
}
