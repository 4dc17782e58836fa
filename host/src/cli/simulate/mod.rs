//! `berth simulate`: schedules the pending pods of manifests, with no cluster.
//!
//! It prints the placements, or else compares them with those of a second policy (`--against`) or
//! with where the pods are now (`--reschedule` and `--drain`).

mod fail_on;
mod findings;
mod sides;
mod tables;
mod watch;

pub use fail_on::Found;
pub use tables::print_pods;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use berth_manifests::{Manifests, Purpose};
use berth_pipeline::Policy;
use berth_preview::{Comparison, Drain};
use berth_profile::Loader;

use self::fail_on::Finding;
use self::findings::Findings;
use self::sides::{Moves, Runner};
use super::dashboard::DashboardArgs;
use super::offline;
use super::output::{self, Format};
use super::policy::SourceArgs;

#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
#[command(mut_arg("dashboard", |dashboard| dashboard
    .help("As --watch, and show each result on the live page at this loopback address")
    .conflicts_with_all(["against", "against_plugin_dir", "fail_on"])))]
pub struct Args {
    #[command(flatten)]
    input: offline::Args,
    /// Cordon these nodes and place their pods again, except those of DaemonSets and static pods
    #[arg(long, value_name = "NODE|SELECTOR")]
    drain: Vec<String>,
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
    /// Give every pod a row of its own, however long the table gets
    #[arg(long)]
    all: bool,
    /// Keep running, and simulate again whenever a module or the configuration changes
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    dashboard: DashboardArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        args.is_comparison() || !args.fail_on.iter().any(|it| it.needs_comparison()),
        "--fail-on stopped-fitting and moved need --against, --against-plugin-dir, --reschedule or --drain"
    );
    ensure!(
        !args.drain.is_empty() || !args.fail_on.iter().any(|it| it.needs_drain()),
        "--fail-on blocking-budget and unmanaged-pod need --drain"
    );
    if args.watch || args.dashboard.is_given() {
        let show = |policy, manifests, page: Option<&_>| args.show(policy, manifests, page);
        return watch::run(&args.input, &args.dashboard, show);
    }
    let (_, policy, manifests) = args.input.load(Purpose::Simulation)?;
    args.show(policy, manifests, None)
}

impl Args {
    fn is_comparison(&self) -> bool {
        self.reschedule || !self.drain.is_empty() || self.second_policy().is_some()
    }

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
    fn show(
        &self,
        policy: Policy,
        manifests: Manifests,
        page: Option<&watch::Page>,
    ) -> anyhow::Result<()> {
        let drain = (!self.drain.is_empty()).then(|| Drain::select(&self.drain, &manifests.nodes));
        let moves = Moves {
            drain: drain.transpose()?,
            are_all: self.reschedule,
        };
        let mut runner = Runner {
            input: &self.input,
            moves: &moves,
            page,
            is_last: !self.watch && page.is_none() && !self.is_comparison(),
            needs_usage: self.is_comparison()
                || self.report.is_some()
                || self.input.output == Format::Table,
            prices: None,
        };
        let input = moves.drain.is_some().then(|| manifests.clone());
        let label = self.input.policy.sources.label();
        let (mut before, mut after) = if let Some(second) = self.second_policy() {
            let (_, second_policy) = Loader::open(self.input.policy.sources_from(&second))?;
            let before = runner.side(label, policy, manifests.clone())?;
            (
                Some(before),
                runner.side(second.label(), second_policy, manifests)?,
            )
        } else {
            let before = self.is_comparison().then(|| moves.as_it_is(&manifests));
            (before, runner.side(label, policy, manifests)?)
        };
        // One policy's prices serve for both sides.
        if let Some(prices) = &runner.prices {
            before
                .iter_mut()
                .chain([&mut after])
                .for_each(|side| side.usage.set_cost(prices));
        }

        if let Some(path) = &self.report {
            let page = berth_preview::report(before.as_ref(), &after);
            std::fs::write(path, page)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let drain = moves.drain.as_ref().zip(input.as_ref());
        let findings = Findings {
            comparison: before
                .as_ref()
                .map(|before| Comparison::new(before, &after)),
            drain: drain
                .map(|(drain, input)| drain.report(input, &after.outcome))
                .transpose()?,
            before: before.as_ref(),
            after: &after,
        };
        let printed = match self.input.output {
            Format::Json => output::print_json(&findings.json(self.second_policy().is_some())),
            Format::Table => tables::print(&findings, self.all),
        };
        // The verdict stands even if the reader has closed the pipe.
        fail_on::check(&self.fail_on, &findings)?;
        printed
    }
}
