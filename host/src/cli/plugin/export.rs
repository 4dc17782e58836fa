//! `berth plugin export`: writes the stock modules, which are embedded in the binary, to a folder.

use std::path::PathBuf;

use anyhow::Context;

use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    dir: PathBuf,
}

pub fn run(Args { dir }: Args) -> anyhow::Result<()> {
    for (name, wasm) in berth_stock::MODULES {
        // A scheduler may be watching the folder, and must not see half a module.
        let path = dir.join(format!("{name}.wasm"));
        berth_profile::write_atomically(&path, wasm)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let count = berth_stock::MODULES.len();
    output::print(format_args!(
        "Wrote {count} modules to {}.",
        output::escape(&dir.to_string_lossy())
    ))
}
