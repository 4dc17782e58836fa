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
    let (count, dir) = (berth_stock::MODULES.len(), dir.to_string_lossy());
    output::print(format_args!(
        "Wrote {count} modules to {}.",
        output::escape(&dir)
    ))
}
