use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use berth_cluster::{Name, Pod};
use berth_pipeline::{Change, Command, Event, GATED, Preemption};
use indexmap::IndexMap;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use super::offline::{self, Offline};
use super::output::{self, Format};

/// Time passes only as far as a paused plugin needs in order to be tried again.
const STEP: Duration = Duration::from_millis(1);
/// A run that is over sooner needs no progress bar.
const LONG_RUN: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: offline::Args,
    /// Keep running, and simulate again whenever a module or the configuration changes
    #[arg(long)]
    watch: bool,
}

#[derive(Serialize)]
struct Outcome {
    placements: Vec<Placement>,
    stats: Stats,
}

#[derive(Default, Serialize)]
struct Placement {
    pod: String,
    node: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    victims: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stats {
    placed: usize,
    unschedulable: usize,
    cache_hits: u64,
    scheduling_seconds: f64,
}

/// By UID, in the order first decided.
#[derive(Default)]
struct Placements(IndexMap<Name, Placement>);

impl Placements {
    fn of(&mut self, pod: &Pod) -> &mut Placement {
        self.0
            .entry(pod.uid.clone())
            .or_insert_with(|| Placement { pod: pod.to_string(), ..Placement::default() })
    }

    fn settle(&mut self, pod: &Pod, node: Option<Name>, message: Option<String>) {
        let placement = self.of(pod);
        (placement.node, placement.message) = (node, message);
    }
}

pub fn run(Args { input, watch }: Args) -> anyhow::Result<()> {
    anyhow::ensure!(!watch || !input.reads_standard_input(), "--watch cannot read standard input again");
    let print = |offline: &mut Offline| match input.output {
        Format::Json => output::print_json(&simulate(offline)),
        Format::Table => print_table(&simulate(offline)),
    };
    let (loader, mut offline) = input.load()?;
    print(&mut offline)?;
    if !watch {
        // Freeing a large cluster piece by piece takes a while, and the process is about to end.
        std::mem::forget(offline);
        return Ok(());
    }
    let (sender, policies) = mpsc::channel();
    let _watcher = loader.watch(move |policy| _ = sender.send(policy))?;
    for policy in policies {
        match input.reload(policy) {
            Ok(mut offline) => print(&mut offline)?,
            Err(error) => tracing::error!(cause = format!("{error:#}"), "cannot read the input"),
        }
    }
    Ok(())
}

fn simulate(Offline { engine, pending, now }: &mut Offline) -> Outcome {
    let (pending, mut now) = (std::mem::take(pending), *now);
    let started = Instant::now();
    let progress = ProgressBar::with_draw_target(Some(pending.len() as u64), ProgressDrawTarget::hidden());
    progress.set_style(
        ProgressStyle::with_template("{wide_bar} {pos}/{len} pods, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    let (gated, pending): (Vec<_>, Vec<_>) = pending.into_iter().partition(|pod| !pod.gates.is_empty());
    pending.into_iter().for_each(|pod| engine.apply(Event::Pod(Change::Applied(pod)), now));

    let mut placements = Placements::default();
    let mut is_shown = false;
    while engine.step(now) {
        now += STEP;
        for command in engine.commands() {
            match command {
                Command::Bind(binding) => placements.settle(&binding.pod, Some(binding.node), None),
                Command::Report(report) => placements.settle(&report.pod, None, Some(report.message)),
                Command::Preempt(Preemption { pod, victims, .. }) => {
                    placements.of(&pod).victims.extend(victims.iter().map(Arc::to_string));
                    for victim in victims {
                        if placements.0.contains_key(&victim.uid) {
                            placements.settle(&victim, None, Some(format!("preempted by {pod}")));
                        }
                        Pod::salvage(victim.json())
                            .into_iter()
                            .for_each(|gone| engine.apply(Event::Pod(Change::Deleted(gone)), now));
                    }
                }
                Command::Write(..) | Command::ClearNomination(_) => {}
            }
        }
        if is_shown {
            progress.set_position(placements.0.len() as u64);
        } else if started.elapsed() > LONG_RUN {
            progress.set_draw_target(ProgressDrawTarget::stderr());
            is_shown = true;
        }
    }
    progress.finish_and_clear();
    gated.iter().for_each(|pod| placements.settle(pod, None, Some(GATED.into())));

    let placements: Vec<_> = placements.0.into_values().collect();
    let placed = placements.iter().filter(|placement| placement.node.is_some()).count();
    let (cache_hits, scheduling_seconds) = (engine.cache_hits(), started.elapsed().as_secs_f64());
    Outcome {
        stats: Stats { placed, unschedulable: placements.len() - placed, cache_hits, scheduling_seconds },
        placements,
    }
}

fn print_table(Outcome { placements, stats }: &Outcome) -> anyhow::Result<()> {
    if placements.is_empty() {
        return output::print("The input has no pending pods.");
    }
    let mut table = output::table(["POD", "NODE", "NOTE"]);
    for Placement { pod, node, message, victims } in placements {
        let preempts = (!victims.is_empty()).then(|| format!("preempts {}", victims.join(", ")));
        table.add_row([
            &**pod,
            node.as_deref().unwrap_or("<none>"),
            message.as_ref().or(preempts.as_ref()).map_or("", |note| note),
        ]);
    }
    let Stats { placed, unschedulable, scheduling_seconds, .. } = stats;
    output::print(format_args!(
        "{table}\n\n{placed} placed, {unschedulable} unschedulable, in {scheduling_seconds:.3} s."
    ))
}
