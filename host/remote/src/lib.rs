//! Downloads modules from web servers and OCI registries, and publishes them to the latter.
//! It also fetches the pages that outside data comes from.

mod address;
mod artifact;
mod login;
mod oci;
mod transfer;
mod web;

pub use address::{Address, AddressError};
pub use oci::FailedPull;
pub use transfer::Download;
pub use web::{Page, fetch};

use std::time::Duration;

use anyhow::{Context, bail};

const TOTAL_TIMEOUT: Duration = Duration::from_secs(300);

/// Returns None if the address still has the `known` version.
pub fn download(
    address: &Address,
    known: Option<&str>,
    max_bytes: usize,
) -> anyhow::Result<Option<Download>> {
    block_on(async {
        match address {
            Address::Web(url) => web::download(url, known, max_bytes).await,
            Address::Oci(reference) => oci::download(reference, known, max_bytes).await,
        }
    })
}

/// A page from an address that the user typed, which may be plain HTTP anywhere.
pub fn get(url: &str, bearer_token: Option<&str>) -> anyhow::Result<Page> {
    block_on(fetch(url, bearer_token, 256 << 20))
}

/// Publishes a module, with `name` as the title of its layer.
pub fn push(address: &Address, name: &str, wasm: Vec<u8>) -> anyhow::Result<()> {
    let Address::Oci(reference) = address else {
        bail!("only an oci:// address can be pushed to")
    };
    block_on(oci::push(reference, name, wasm))
}

/// Makes ring the process's cryptography, which reqwest leaves to its user.
#[expect(
    deprecated,
    reason = "the Kubernetes client is built on ring, and one library is enough"
)]
pub fn choose_cryptography() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    choose_cryptography();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        tokio::time::timeout(TOTAL_TIMEOUT, work)
            .await
            .context("it took too long")?
    })
}
