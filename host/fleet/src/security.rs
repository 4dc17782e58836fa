//! Bearer tokens and certificates. Both follow their files, so that they can be rotated.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use berth_config::Named;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use subtle::ConstantTimeEq;

use crate::lock;

const REREAD_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Security {
    pub token_file: Option<PathBuf>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub allows_anyone: bool,
}

/// A value from files. If they turn bad, the last good one stays.
pub(crate) struct Followed<T> {
    read: Box<dyn Fn() -> anyhow::Result<T> + Send + Sync>,
    last: Mutex<(Instant, Arc<T>)>,
}

impl<T> Followed<T> {
    fn new(read: impl Fn() -> anyhow::Result<T> + Send + Sync + 'static) -> anyhow::Result<Self> {
        Ok(Self {
            last: Mutex::new((Instant::now(), Arc::new(read()?))),
            read: Box::new(read),
        })
    }

    pub fn get(&self) -> Arc<T> {
        let (read_at, value) = &mut *lock(&self.last);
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

/// One to a line, and at least one.
pub(crate) struct Tokens(Vec<String>);

impl Tokens {
    pub fn follow(path: &Path) -> anyhow::Result<Followed<Self>> {
        let path = path.to_owned();
        Followed::new(move || {
            Self::read(&path)
                .with_context(|| format!("cannot use the tokens in {}", path.display()))
        })
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        let text = berth_config::text::read_file(path, 1 << 20)
            .map_err(|cause| anyhow::anyhow!("{cause}"))?;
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

    pub fn first(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub fn admit(&self, authorization: &[u8]) -> bool {
        let Some((scheme, offered)) = authorization.split_at_checked("Bearer ".len()) else {
            return false;
        };
        let is_known = |token: &String| bool::from(token.as_bytes().ct_eq(offered.trim_ascii()));
        scheme.eq_ignore_ascii_case(b"Bearer ") && self.0.iter().any(is_known)
    }
}

pub(crate) fn follow_certificate(
    (chain, key): (PathBuf, PathBuf),
) -> anyhow::Result<Followed<ServerConfig>> {
    berth_remote::choose_cryptography();
    let provider = CryptoProvider::get_default().context("TLS is not set up")?;
    Followed::new(move || {
        let secret = PrivateKeyDer::from_pem_file(&key)
            .with_context(|| format!("cannot read a PEM private key from {}", key.display()))?;
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(certificates(&chain)?, secret);
        config.with_context(|| format!("cannot use {} with {}", chain.display(), key.display()))
    })
}

pub(crate) fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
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

pub(crate) fn resolve(Named { name, place }: &Named) -> Result<SocketAddr, berth_config::Error> {
    berth_config::socket_address(name)
        .ok_or_else(|| place.error(format!("`{name}` is no address of this machine")))
}

pub fn is_loopback(address: &Named) -> bool {
    resolve(address).is_ok_and(|address| address.ip().to_canonical().is_loopback())
}
