//! `berth capacity`: how many more replicas fit, or how many more nodes the pending pods need.

use anyhow::Context;
use berth_manifests::{Purpose, WorkloadName};
use berth_preview::{Growth, PluginFailures, Room, Simulation};

use super::offline;
use super::output::{self, Format, counted};
use super::simulate::print_pods;

#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
#[command(group = clap::ArgGroup::new("question").required(true))]
pub struct Args {
    #[command(flatten)]
    input: offline::Args,
    /// Count how many more replicas of this workload or pod fit, as in deploy/web
    #[arg(long, value_name = "KIND/NAME", group = "question", value_parser = workload)]
    of: Option<WorkloadName>,
    /// Count how many copies of this node the pending pods need
    #[arg(long, value_name = "NODE", group = "question")]
    add: Option<String>,
    /// List every pod that never fits
    #[arg(long, requires = "add")]
    all: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (_, policy, manifests) = args.input.load(Purpose::Simulation)?;
    let (mut simulation, pending) = args.input.start_simulation(policy, manifests)?;
    pending.into_iter().for_each(|pod| simulation.submit(pod));
    simulation.run()?;
    let printed = match &args.of {
        Some(workload) => args.count_replicas(&mut simulation, workload.clone()),
        None => args.count_nodes(&mut simulation, args.add.as_deref().unwrap_or_default()),
    };
    // Freeing a large cluster takes a while, and the process is about to end.
    std::mem::forget(simulation);
    printed
}

impl Args {
    fn count_replicas(
        &self,
        simulation: &mut Simulation,
        mut workload: WorkloadName,
    ) -> anyhow::Result<()> {
        if workload.namespace.is_empty() {
            workload.namespace = self.input.namespace.clone().unwrap_or_default();
        }
        let room = berth_preview::count_replicas(simulation, &workload)?;
        warn_of(&PluginFailures::new(simulation.simulator.take_failures()));
        if self.input.output == Format::Json {
            return output::print_json(&room);
        }
        let Room { fits, limited_by } = room;
        output::print_lines([format!(
            "There is room for {fits} more of {workload}. Then {limited_by}"
        )])
    }

    fn count_nodes(&self, simulation: &mut Simulation, model: &str) -> anyhow::Result<()> {
        let growth = berth_preview::count_nodes(simulation, model)?;
        warn_of(&growth.outcome.stats.plugin_failures);
        if self.input.output == Format::Json {
            return output::print_json(&growth);
        }
        let Growth {
            nodes_needed,
            never_fit,
            limited_by,
            outcome,
        } = growth;
        let mut line = format!(
            "The pending pods need {} like {model}",
            counted(nodes_needed, "more node")
        );
        line += &match never_fit.len() {
            0 => ".".into(),
            count => format!(", and {} would still not fit.", counted(count, "pod")),
        };
        line.extend(limited_by.map(|message| format!(" As it is, {message}")));
        output::print_lines([line])?;
        print_pods(&outcome.placements, self.all)
    }
}

/// A plugin that fails may be skipped, and the count is then not its policy's.
fn warn_of(failures: &PluginFailures) {
    for sentence in failures.sentences() {
        tracing::warn!("{sentence}");
    }
}

fn workload(text: &str) -> anyhow::Result<WorkloadName> {
    WorkloadName::parse(text)
        .context("expected KIND/NAME, such as deploy/web, sts/db, job/train or pod/web-0")
}
