use anyhow::Context;
use berth_monitor::PluginState;
use berth_plugin::ExtensionPoint;
use berth_profile::Listing;
use serde::{Deserialize, Serialize};

use crate::cli::output::{self, Format};
use crate::cli::policy::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: SourceArgs,
    /// Ask the scheduler that has this --listen address
    #[arg(long, value_name = "ADDR", conflicts_with_all = ["config", "plugin_dir"])]
    server: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Row {
    name: String,
    enabled: bool,
    exports: Vec<&'static str>,
    source: String,
    bytes: usize,
    digest: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    plugins: Vec<PluginState>,
    config_error: Option<String>,
}

pub fn run(
    Args {
        sources,
        server,
        output,
    }: Args,
) -> anyhow::Result<()> {
    match server {
        Some(server) => list_running(&server, output),
        None => list_available(&sources, output),
    }
}

fn list_available(sources: &SourceArgs, format: Format) -> anyhow::Result<()> {
    let (mut loader, policy) = sources.load()?;
    let plugins = || policy.profiles.iter().flat_map(|profile| &profile.plugins);
    let row = |Listing {
                   name,
                   source,
                   module,
               }| Row {
        enabled: plugins().any(|spec| **spec.plugin.name() == name),
        name,
        exports: ExtensionPoint::with_lists()
            .filter(|it| module.exports(*it))
            .map(ExtensionPoint::name)
            .collect(),
        source,
        bytes: module.size(),
        digest: module.digest().to_owned(),
    };
    let rows: Vec<_> = loader.list()?.into_iter().map(row).collect();
    if format == Format::Json {
        return output::print_json(&rows);
    }
    let mut table =
        output::table(["NAME", "ENABLED", "EXPORTS", "SIZE", "SOURCE"]).align_right(3..4);
    for Row {
        name,
        enabled,
        exports,
        source,
        bytes,
        ..
    } in rows
    {
        let enabled = if enabled { "yes" } else { "no" };
        table.add_row([
            name,
            enabled.into(),
            exports.join(", "),
            format!("{} KiB", bytes.div_ceil(1024)),
            source,
        ]);
    }
    output::print(table)
}

fn list_running(server: &str, format: Format) -> anyhow::Result<()> {
    let host = if server.starts_with(':') {
        format!("127.0.0.1{server}")
    } else {
        server.into()
    };
    let url = format!(
        "{}{}/plugins",
        if host.contains("://") { "" } else { "http://" },
        host.trim_end_matches('/')
    );
    let reply = berth_remote::get(&url).with_context(|| format!("cannot ask {server}"))?;
    let Running {
        plugins,
        config_error,
    } = serde_json::from_slice(&reply)
        .with_context(|| format!("{server} does not answer as Berth does"))?;
    config_error
        .iter()
        .for_each(|cause| tracing::warn!(cause, "the scheduler has refused its configuration"));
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
        "LAST LOAD ERROR",
    ])
    .align_right(4..5);
    for PluginState {
        name,
        digest,
        source,
        mode,
        since,
        failures,
        last_load_error,
        ..
    } in plugins
    {
        let digest = digest.map(|digest| digest.chars().take("sha256:".len() + 12).collect());
        let cells = [
            Some(name),
            mode,
            digest,
            since.map(|it| it.to_string()),
            Some(failures.to_string()),
            source,
            last_load_error,
        ];
        table.add_row(cells.map(|cell| cell.unwrap_or_else(|| "-".into())));
    }
    output::print(table)
}
