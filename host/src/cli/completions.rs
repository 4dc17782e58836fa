//! `berth completions`: prints a shell's completion script.

use clap_complete::Shell;

use super::output;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: Args, mut command: clap::Command) -> anyhow::Result<()> {
    // The generator would panic on a closed pipe, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "berth", &mut script);
    output::with_stdout(|out| out.write_all(&script))
}
