//! The `berth` binary: it sets up the log, runs one command of `cli`, and reports how that ended.

mod cli;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use self::cli::{Cli, Found, LogFormat};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Cli {
        command,
        log_format,
    } = Cli::parse();
    log_to_stderr(command.is_long_running(), log_format);
    let error = match command.run() {
        // A reader that closes the pipe has all it wants, as in `berth simulate | head`.
        Err(error) if !error.is::<cli::output::Closed>() => error,
        _ => return ExitCode::SUCCESS,
    };
    if log_format == LogFormat::Json {
        tracing::error!("{error:#}");
    } else {
        // With standard error closed too, the exit status is all that is left.
        let message = format!("{error:#}");
        let _ = writeln!(
            io::stderr(),
            "error: {}",
            cli::output::escape_lines(&message)
        );
    }
    if error.is::<Found>() {
        return Found::EXIT_STATUS.into();
    }
    ExitCode::FAILURE
}

/// A server's log has times and sources. A command that just ends prints only warnings, plainly.
fn log_to_stderr(long_running: bool, format: LogFormat) {
    // `guest` is what plugins log, which their authors want to see in a simulation too.
    let default = if long_running {
        "info"
    } else {
        "warn,guest=info"
    };
    // The clients log every failed request, and Berth reports those better itself.
    let filter = EnvFilter::try_from_env("BERTH_LOG")
        .unwrap_or_else(|_| EnvFilter::new(format!("{default},kube_client=off,oci_client=off")));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .log_internal_errors(false);
    match format {
        LogFormat::Json => log.json().flatten_event(true).init(),
        LogFormat::Text if long_running => log.init(),
        LogFormat::Text => log.without_time().with_target(false).init(),
    }
}
