//! The `berth` command.

mod cli;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = cli::Command::parse();
    log_to_stderr(command.is_long_running());
    match command.run() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all it wants, as in `berth simulate | head`.
        Err(error) if error.is::<cli::output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed too, the exit status is all that is left.
            let _ = writeln!(io::stderr(), "error: {}", cli::output::escape_lines(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// A server's log has times and sources. A command that just ends prints only warnings, plainly.
fn log_to_stderr(long_running: bool) {
    // The client logs every failed request, which Berth reports better. And a plugin's author wants
    // to see its log in a simulation too.
    let default = if long_running { "info,kube_client=off" } else { "warn,guest=info" };
    let filter = EnvFilter::try_from_env("BERTH_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .log_internal_errors(false);
    if long_running { log.init() } else { log.without_time().with_target(false).init() }
}
