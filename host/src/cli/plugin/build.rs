//! `berth plugin build`: compiles a plugin's sources, and puts the module in a plugin directory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use berth_author::{Project, Tools};

use crate::cli::output;
use crate::cli::policy::{runtime, user_cache};

const POLL: Duration = Duration::from_millis(150);

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The plugin directory to put NAME.wasm in
    #[arg(long, value_name = "PLUGIN_DIR", default_value = "plugins")]
    out: PathBuf,
    /// Keep running, and build again at each save
    #[arg(long)]
    watch: bool,
}

pub fn run(Args { dir, out, watch }: Args) -> anyhow::Result<()> {
    let project = Project::open(&dir)?;
    if dir.join("plugin.js").exists() && dir.join("plugin.ts").exists() {
        tracing::warn!("building plugin.js; remove it to build plugin.ts");
    }
    let mut tools = Tools::new(tools_folder()?);
    if !watch {
        return build(&project, &mut tools, &out);
    }
    loop {
        let sources = project.stamps();
        match build(&project, &mut tools, &out) {
            Ok(()) => {}
            Err(error) if error.is::<output::Closed>() => return Err(error),
            Err(error) => tracing::error!("{error:#}; the last module stays"),
        }
        while project.stamps() == sources {
            std::thread::sleep(POLL);
        }
        // An editor may save in several steps.
        std::thread::sleep(POLL);
    }
}

/// Where compilers that the user lacks are installed.
fn tools_folder() -> anyhow::Result<PathBuf> {
    match std::env::var_os("BERTH_CACHE") {
        Some(folder) if !folder.is_empty() => Ok(std::path::absolute(folder)?),
        _ => user_cache().context("set BERTH_CACHE to a folder for the build tools"),
    }
}

fn build(project: &Project, tools: &mut Tools, out: &Path) -> anyhow::Result<()> {
    let wasm = project.build(tools)?;
    // This also leaves the compiled code in the cache, where a scheduler of the same user finds it.
    runtime()?
        .compile(&wasm)
        .context("the module was built, and cannot be loaded")?;
    let path = out.join(format!("{}.wasm", project.name));
    berth_profile::write_atomically(&path, &wasm)
        .with_context(|| format!("cannot write {}", path.display()))?;
    output::print(format_args!(
        "Wrote {} ({} KiB).",
        output::escape(&path.to_string_lossy()),
        wasm.len().div_ceil(1024)
    ))
}
