//! `berth plugin list`: the plugins that a configuration could use, or those that a scheduler runs.

use berth_monitor::PluginList;
use berth_plugin::ExtensionPoint;
use berth_profile::Listing;
use serde::Serialize;

use crate::cli::client::ClientArgs;
use crate::cli::output::{self, Format};
use crate::cli::policy::SourceArgs;

#[derive(clap::Args)]
#[command(mut_arg("server", |server| server
    .help("Ask the scheduler that has this --listen or --dashboard address")
    .conflicts_with_all(["config", "plugin_dir"])))]
pub struct Args {
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    client: ClientArgs,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// A plugin that is available, as `-o json` prints it.
#[derive(Serialize)]
struct Row {
    name: String,
    enabled: bool,
    exports: Vec<&'static str>,
    source: String,
    bytes: usize,
    digest: String,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.client.is_given() {
        list_running(&args.client, args.output)
    } else {
        list_available(&args.sources, args.output)
    }
}

fn list_available(sources: &SourceArgs, format: Format) -> anyhow::Result<()> {
    let (mut loader, policy) = sources.load()?;
    let plugins = || policy.profiles.iter().flat_map(|profile| &profile.plugins);
    let mut rows = Vec::new();
    for Listing {
        name,
        source,
        module,
    } in loader.list()?
    {
        let exports = ExtensionPoint::with_lists()
            .chain([ExtensionPoint::Victims])
            .filter(|point| module.exports(*point));
        rows.push(Row {
            enabled: plugins().any(|spec| **spec.plugin.name() == name),
            name,
            exports: exports.map(ExtensionPoint::name).collect(),
            source,
            bytes: module.size(),
            digest: module.digest().to_owned(),
        });
    }
    if format == Format::Json {
        return output::print_json(&rows);
    }
    let mut table =
        output::table(["NAME", "ENABLED", "EXPORTS", "SIZE", "SOURCE"]).align_right(3..4);
    for row in rows {
        let enabled = if row.enabled { "yes" } else { "no" };
        let size = format!("{} KiB", row.bytes.div_ceil(1024));
        table.add_row([
            &row.name,
            enabled,
            &row.exports.join(", "),
            &size,
            &row.source,
        ]);
    }
    output::print(table)
}

fn list_running(client: &ClientArgs, format: Format) -> anyhow::Result<()> {
    let PluginList {
        plugins,
        config_error,
    } = client.get("plugins", &[])?;
    if let Some(cause) = &config_error {
        tracing::warn!(cause, "the scheduler has refused its configuration");
    }
    if format == Format::Json {
        return output::print_json(&plugins);
    }
    let mut table = output::table([
        "NAME",
        "MODE",
        "DIGEST",
        "SINCE",
        "FAILURES",
        "SOURCE",
        "COMPILING",
        "LAST LOAD ERROR",
    ])
    .align_right(4..5);
    for plugin in plugins {
        let shorten = |digest: String| output::short_digest(&digest);
        let cells = [
            Some(plugin.name),
            plugin.mode,
            plugin.digest.map(shorten),
            plugin.since.map(|it| it.to_string()),
            Some(plugin.failures.to_string()),
            plugin.source,
            plugin.compiling.map(|it| shorten(it.digest)),
            plugin.last_load_error,
        ];
        table.add_row(cells.map(|cell| cell.unwrap_or_else(|| "-".into())));
    }
    output::print(table)
}
