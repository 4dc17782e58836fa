//! Bearer tokens and certificates, for the servers and for the scheduler's clients.
//!
//! Tokens and servers' certificates are reread from their files, so that they can be rotated.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use subtle::ConstantTimeEq;

const REREAD_AFTER: Duration = Duration::from_secs(2);

/// A value that is reread from files when it is used. If they turn bad, the last good one stays.
pub struct Reloading<T> {
    read: Box<dyn Fn() -> anyhow::Result<T> + Send + Sync>,
    /// When the files were last read, and the last good value.
    last: Mutex<(Instant, Arc<T>)>,
}

impl<T> Reloading<T> {
    fn new(read: impl Fn() -> anyhow::Result<T> + Send + Sync + 'static) -> anyhow::Result<Self> {
        Ok(Self {
            last: Mutex::new((Instant::now(), Arc::new(read()?))),
            read: Box::new(read),
        })
    }

    pub fn get(&self) -> Arc<T> {
        let (read_at, value) = &mut *self.last.lock();
        if read_at.elapsed() >= REREAD_AFTER {
            *read_at = Instant::now();
            match (self.read)() {
                Ok(fresh) => *value = Arc::new(fresh),
                Err(error) => {
                    tracing::warn!(
                        cause = format!("{error:#}"),
                        "the last good credentials stay in use"
                    )
                }
            }
        }
        value.clone()
    }
}

/// The tokens of one file, which has one to a line, and at least one.
pub struct Tokens(Vec<String>);

impl Tokens {
    pub fn follow(path: &Path) -> anyhow::Result<Reloading<Self>> {
        let path = path.to_owned();
        Reloading::new(move || {
            Self::read(&path)
                .with_context(|| format!("cannot use the tokens in {}", path.display()))
        })
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        let text = berth_config::text::read_file(path, 1 << 20)?;
        let tokens: Vec<_> = text
            .lines()
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(String::from)
            .collect();
        ensure!(!tokens.is_empty(), "the file is empty");
        let is_printable = tokens
            .iter()
            .flat_map(|token| token.bytes())
            .all(|byte| byte.is_ascii_graphic());
        ensure!(
            is_printable,
            "each line must be one token, of printable ASCII without spaces"
        );
        Ok(Self(tokens))
    }

    /// The token that a client sends.
    pub fn first(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    /// Whether an `Authorization` header has one of the tokens.
    pub fn admit(&self, authorization: &[u8]) -> bool {
        let Some((scheme, offered)) = authorization.split_at_checked("Bearer ".len()) else {
            return false;
        };
        let is_known = |token: &String| bool::from(token.as_bytes().ct_eq(offered.trim_ascii()));
        scheme.eq_ignore_ascii_case(b"Bearer ") && self.0.iter().any(is_known)
    }
}

/// A server's TLS configuration, from the PEM files of a certificate chain and its key.
pub fn follow_certificate(
    (chain, key): (PathBuf, PathBuf),
) -> anyhow::Result<Reloading<ServerConfig>> {
    berth_remote::choose_cryptography();
    let provider = CryptoProvider::get_default().context("TLS is not set up")?;
    Reloading::new(move || {
        let secret = PrivateKeyDer::from_pem_file(&key)
            .with_context(|| format!("cannot read a PEM private key from {}", key.display()))?;
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(certificates(&chain)?, secret);
        config.with_context(|| format!("cannot use {} with {}", chain.display(), key.display()))
    })
}

/// The certificates of a PEM file, which must have at least one.
pub fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let context = || format!("cannot read PEM certificates from {}", path.display());
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(context)?;
    ensure!(
        !found.is_empty(),
        "{} holds no PEM certificate",
        path.display()
    );
    Ok(found)
}
