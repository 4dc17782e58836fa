use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use berth_plugin::Export;
use berth_profile::Listing;
use serde::Serialize;

use super::output::{self, Format};
use super::policy::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the stock plugins and those of the plugin directory
    List {
        #[command(flatten)]
        sources: SourceArgs,
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
    },
    /// Write each stock module as DIR/NAME.wasm
    Export { dir: PathBuf },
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

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.action {
        Action::List { sources, output } => list(&sources, output),
        Action::Export { dir } => export(&dir),
    }
}

fn list(sources: &SourceArgs, format: Format) -> anyhow::Result<()> {
    let (mut loader, policy) = sources.load(None)?;
    let members = || policy.profiles.iter().flat_map(|profile| &profile.members);
    let row = |Listing { name, origin, module }| Row {
        enabled: members().any(|member| **member.plugin.name() == name),
        name,
        exports: [Export::Filter, Export::Score, Export::Reserve]
            .into_iter()
            .filter(|it| module.exports(*it))
            .map(Export::name)
            .collect(),
        source: origin.to_string(),
        bytes: module.size(),
        digest: module.digest().to_owned(),
    };
    let rows: Vec<_> = loader.list()?.into_iter().map(row).collect();
    if format == Format::Json {
        return output::print_json(&rows);
    }
    let mut table = output::table(["NAME", "ENABLED", "EXPORTS", "SIZE", "SOURCE"]).align_right(3..4);
    for Row { name, enabled, exports, source, bytes, .. } in rows {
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

fn export(dir: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    for (name, wasm) in berth_stock::MODULES {
        // A scheduler may be watching the folder, and must not see half a module.
        let (draft, path) = (dir.join(format!(".{name}.wasm")), dir.join(format!("{name}.wasm")));
        fs::write(&draft, wasm)
            .and_then(|()| fs::rename(&draft, &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    output::print(format_args!(
        "Wrote {} modules to {}.",
        berth_stock::MODULES.len(),
        output::escape(&dir.to_string_lossy())
    ))
}
