//! What downloads from web servers and from registries have in common.

use std::time::Duration;

use anyhow::ensure;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub const READ_TIMEOUT: Duration = Duration::from_secs(20);
pub const USER_AGENT: &str = concat!("berth/", env!("CARGO_PKG_VERSION"));

/// A module as it was downloaded.
pub struct Download {
    pub bytes: Vec<u8>,
    /// Lets the next download be skipped if nothing has changed.
    pub version: Option<String>,
}

/// Adds a chunk, unless the download would outgrow `max_bytes`.
pub fn append(bytes: &mut Vec<u8>, chunk: &[u8], max_bytes: usize) -> anyhow::Result<()> {
    check_size((bytes.len() + chunk.len()) as u64, max_bytes)?;
    bytes.extend_from_slice(chunk);
    Ok(())
}

pub fn check_size(size: u64, max_bytes: usize) -> anyhow::Result<()> {
    ensure!(
        size <= max_bytes as u64,
        "it is larger than {} MiB",
        max_bytes >> 20
    );
    Ok(())
}
