//! `berth plugin new`: starts a plugin from a language's template.

use std::path::PathBuf;

use berth_author::{Language, Project};

use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    /// Its last part is the plugin's name
    dir: PathBuf,
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
}

pub fn run(Args { dir, lang }: Args) -> anyhow::Result<()> {
    let project = Project::create(&dir, lang)?;
    output::print(format_args!(
        "Wrote the plugin {} to {}. In that folder, try:\n\n  {}\n  berth plugin build . --out plugins\n  \
         berth explain -f cluster.yaml --plugin-dir plugins",
        project.name,
        output::escape(&dir.to_string_lossy()),
        lang.test_command()
    ))
}
