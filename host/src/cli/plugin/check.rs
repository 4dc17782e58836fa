//! `berth plugin check`: loads one module, tries it on a cluster, and shows what it needs and costs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail};
use berth_manifests::Manifests;
use berth_preview::{Vetting, sample_cluster};
use serde::Serialize;

use crate::cli::output::{self, Format};
use crate::cli::policy::runtime;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// The plugin's `config`, as YAML or JSON, as in '{label: tenant}'
    #[arg(long, value_name = "TEXT", value_parser = yaml_to_json)]
    plugin_config: Option<String>,
    /// Try it on these manifests, and not on the built-in sample
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The size of the built-in sample
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..=100_000), conflicts_with = "files")]
    nodes: u32,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// The output of `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    digest: &'a str,
    bytes: usize,
    load_seconds: f64,
    uses_wasi: bool,
    /// The most that it allows on these nodes, when none of its results can be reused.
    pods_a_second: Option<f64>,
    #[serde(flatten)]
    vetting: &'a Vetting,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let context = || args.file.display().to_string();
    let wasm = berth_profile::read_module(&args.file).with_context(context)?;
    let runtime = runtime()?;
    let started = Instant::now();
    let module = runtime.compile(&wasm.bytes).with_context(context)?;
    let load_seconds = started.elapsed().as_secs_f64();

    let manifests = if args.files.is_empty() {
        None
    } else {
        Some(Manifests::read(&args.files)?)
    };
    let (nodes, pods) = match &manifests {
        Some(manifests) => (manifests.nodes.clone(), manifests.pods.clone()),
        None => sample_cluster(args.nodes)?,
    };
    let objects = |kind: &_| match &manifests {
        Some(manifests) => Ok(manifests.objects(kind)?),
        None => Ok(Vec::new()),
    };
    let name = args.file.file_stem().unwrap_or_default().to_string_lossy();
    let mut vetting = Vetting::of(&name, &module, args.plugin_config, nodes, pods, objects)
        .with_context(context)?;
    let fields: BTreeSet<_> = vetting.reads.iter().chain(&vetting.fields_read).collect();
    vetting.warnings.extend(
        fields
            .into_iter()
            .filter_map(|field| berth_author::check_field(field)),
    );
    let report = Report {
        digest: module.digest(),
        bytes: module.size(),
        load_seconds,
        uses_wasi: module.uses_wasi(),
        pods_a_second: vetting.pods_a_second(),
        vetting: &vetting,
    };
    match args.output {
        Format::Json => output::print_json(&report)?,
        Format::Table => report.print(&name)?,
    }
    if let Some(fault) = vetting.faults.first() {
        bail!("{}: {fault}", context());
    }
    Ok(())
}

impl Report<'_> {
    fn print(&self, name: &str) -> anyhow::Result<()> {
        let Vetting {
            exports,
            reads,
            watches,
            writes,
            memory_bytes,
            nodes,
            pods,
            passed,
            nanoseconds_a_node,
            faults,
            warnings,
            ..
        } = self.vetting;
        let mut table = output::table([
            name,
            &format!("{} KiB, {}", self.bytes.div_ceil(1024), self.digest),
        ]);
        let mut needs = vec![format!("{} MiB of memory", memory_bytes.div_ceil(1 << 20))];
        if self.uses_wasi {
            needs.push("basic WASI".into());
        }
        needs.extend(
            watches
                .iter()
                .map(|kind| format!("a grant of {kind} under `access`")),
        );
        needs.extend(
            writes
                .iter()
                .map(|grant| format!("`{grant}` under `access`")),
        );
        let reads = if reads.is_empty() {
            "everything, so none of its results is cached".into()
        } else {
            reads.join(", ")
        };
        let costs: Vec<_> = nanoseconds_a_node
            .iter()
            .map(|(point, cost)| format!("{point} {cost:.0} ns"))
            .collect();
        let pairs = nodes * pods;
        let tried_on = format!("{nodes} nodes and {pods} pods; {passed} of {pairs} pairs passed");
        table.add_row(["exports", &exports.join(", ")]);
        table.add_row(["reads", &reads]);
        table.add_row(["needs", &needs.join(", ")]);
        table.add_row(["loaded in", &format!("{:.2} s", self.load_seconds)]);
        table.add_row(["tried on", &tried_on]);
        table.add_row(["cost a node", &output::list(&costs)]);
        if let Some(rate) = self.pods_a_second {
            let allows =
                format!("{rate:.0} pods a second on {nodes} nodes, when no result can be reused");
            table.add_row(["allows", &allows]);
        }
        for warning in warnings {
            table.add_row(["warning", warning]);
        }
        for fault in faults {
            table.add_row(["fault", fault]);
        }
        output::print(table)
    }
}

fn yaml_to_json(text: &str) -> anyhow::Result<String> {
    match serde_saphyr::from_str::<serde_json::Value>(text) {
        Ok(value) => Ok(value.to_string()),
        Err(error) => {
            let (_, complaint) = berth_config::text::yaml_complaint(&error);
            Err(anyhow::Error::new(error).context(complaint))
        }
    }
}
