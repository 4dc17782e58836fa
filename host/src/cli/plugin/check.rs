use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, anyhow};
use berth_manifests::Manifests;
use berth_preview::{Vetting, sample_cluster};
use serde::Serialize;

use crate::cli::output::{self, Format};
use crate::cli::policy::runtime;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// The plugin's `config`, as YAML or JSON, as in '{label: tenant}'
    #[arg(long, value_name = "TEXT", value_parser = json)]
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    digest: &'a str,
    bytes: usize,
    load_seconds: f64,
    uses_wasi: bool,
    #[serde(flatten)]
    vetting: &'a Vetting,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let context = || args.file.display().to_string();
    let wasm = berth_profile::read_module(&args.file).with_context(context)?;
    let (runtime, started) = (runtime()?, Instant::now());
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
    let objects = |kind: &_| {
        Ok(manifests
            .as_ref()
            .map(|it| it.objects(kind))
            .transpose()?
            .unwrap_or_default())
    };
    let name = args.file.file_stem().unwrap_or_default().to_string_lossy();
    let vetting = Vetting::of(&name, &module, args.plugin_config, nodes, pods, objects)
        .with_context(context)?;
    let report = Report {
        digest: module.digest(),
        bytes: module.size(),
        load_seconds,
        uses_wasi: module.uses_wasi(),
        vetting: &vetting,
    };
    match args.output {
        Format::Json => output::print_json(&report)?,
        Format::Table => report.print(&name)?,
    }
    vetting
        .faults
        .first()
        .map_or(Ok(()), |fault| Err(anyhow!("{}: {fault}", context())))
}

impl Report<'_> {
    fn print(&self, name: &str) -> anyhow::Result<()> {
        let Vetting {
            exports,
            reads,
            watches,
            memory_bytes,
            nodes,
            pods,
            passed,
            nanoseconds_a_node,
            faults,
        } = self.vetting;
        let mut table = output::table([
            name,
            &format!("{} KiB, {}", self.bytes.div_ceil(1024), self.digest),
        ]);
        let mut needs = vec![format!("{} MiB of memory", memory_bytes.div_ceil(1 << 20))];
        needs.extend(self.uses_wasi.then(|| "basic WASI".into()));
        needs.extend(
            watches
                .iter()
                .map(|kind| format!("a grant of {kind} under `access`")),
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
        for (label, value) in [
            ("exports", exports.join(", ")),
            ("reads", reads),
            ("needs", needs.join(", ")),
            ("loaded in", format!("{:.2} s", self.load_seconds)),
            (
                "tried on",
                format!(
                    "{nodes} nodes and {pods} pods; {passed} of {} pairs passed",
                    nodes * pods
                ),
            ),
            (
                "cost a node",
                if costs.is_empty() {
                    "-".into()
                } else {
                    costs.join(", ")
                },
            ),
        ] {
            table.add_row([label, &value]);
        }
        faults
            .iter()
            .for_each(|fault| table.add_row(["fault", fault]));
        output::print(table)
    }
}

fn json(text: &str) -> Result<String, String> {
    let value: Result<serde_json::Value, _> = serde_saphyr::from_str(text);
    value
        .map(|it| it.to_string())
        .map_err(|error| berth_config::text::yaml_complaint(&error).1)
}
