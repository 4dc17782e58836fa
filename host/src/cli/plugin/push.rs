//! `berth plugin push`: publishes a module to an OCI registry.

use std::path::PathBuf;

use anyhow::Context;
use berth_remote::Address;

use crate::cli::output;
use crate::cli::policy::runtime;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// As in oci://registry.example.com/team/policy:v2. Credentials are those of `docker login`
    address: Address,
}

pub fn run(Args { file, address }: Args) -> anyhow::Result<()> {
    let context = || file.display().to_string();
    let wasm = berth_profile::read_module(&file).with_context(context)?;
    // What cannot be loaded is better refused here than by every scheduler that follows the tag.
    runtime()?.compile(&wasm.bytes).with_context(context)?;
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    berth_remote::push(&address, &name, wasm.bytes.to_vec())
        .with_context(|| format!("cannot push to {address}"))?;
    output::print(format_args!(
        "source: {address}\nsha256: {}",
        wasm.digest.trim_start_matches("sha256:")
    ))
}
