//! `berth plugin`: the commands for writing, checking and publishing plugins, one file each.

mod build;
mod check;
mod export;
mod list;
mod new;
mod push;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a working Filter and Score plugin, with a test and a sample cluster
    New(new::Args),
    /// Build a plugin, and put its module in place atomically
    Build(build::Args),
    /// Show what a module exports, reads and needs, and try it on a sample cluster
    Check(check::Args),
    /// Write the SDK into a plugin's folder, as `new` and `build` do
    Sdk { dir: std::path::PathBuf },
    /// List the stock plugins and those of the plugin directory, or what a scheduler is running
    List(list::Args),
    /// Write each stock module as DIR/NAME.wasm
    Export(export::Args),
    /// Publish a module to an OCI registry
    Push(push::Args),
    /// Answer one read of a plugin under test, for the SDKs' stand-ins
    #[command(hide = true)]
    Answer,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.action {
        Action::New(args) => new::run(args),
        Action::Build(args) => build::run(args),
        Action::Check(args) => check::run(args),
        Action::Sdk { dir } => berth_author::Project::open(&dir)?.install_sdk(),
        Action::List(args) => list::run(args),
        Action::Export(args) => export::run(args),
        Action::Push(args) => push::run(args),
        Action::Answer => {
            let request = std::io::read_to_string(std::io::stdin())?;
            super::output::print(berth_preview::answer(&request)?)
        }
    }
}
