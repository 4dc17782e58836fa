mod export;
mod list;
mod push;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the stock plugins and those of the plugin directory, or what a scheduler is running
    List(list::Args),
    /// Write each stock module as DIR/NAME.wasm
    Export(export::Args),
    /// Publish a module to an OCI registry
    Push(push::Args),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.action {
        Action::List(args) => list::run(args),
        Action::Export(args) => export::run(args),
        Action::Push(args) => push::run(args),
    }
}
