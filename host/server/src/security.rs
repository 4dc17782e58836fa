//! The security flags of a server, and which addresses they allow a server to listen on.

use std::net::SocketAddr;
use std::path::PathBuf;

use berth_config::{Error, Named};

/// What a server is, for messages.
#[derive(Clone, Copy)]
pub struct Service {
    pub name: &'static str,
    /// What its clients can do, such as "run pods".
    pub power: &'static str,
}

/// Who may call a server, and whether over TLS.
#[derive(Default)]
pub struct Security {
    /// The bearer tokens, one to a line.
    pub token_file: Option<PathBuf>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Whether it may listen off loopback without tokens.
    pub allows_anyone: bool,
}

impl Security {
    /// Refuses an address that would be open to anyone by mistake, and warns of lesser risks.
    pub(super) fn check(
        &self,
        Service { power, .. }: Service,
        address: &Named,
    ) -> Result<(), Error> {
        resolve(address)?;
        if is_loopback(address) {
            return Ok(());
        }
        let Named { name, place } = address;
        if self.token_file.is_some() {
            if self.tls.is_none() {
                tracing::warn!(address = name, "without TLS, tokens travel in the clear");
            }
        } else if self.allows_anyone {
            tracing::warn!(
                address = name,
                "anyone who reaches this address can {power}"
            );
        } else {
            return Err(place.error(format!(
                "anyone who reaches {name} could {power}; \
                 give --token-file, listen on loopback, or pass --insecure-no-auth"
            )));
        }
        Ok(())
    }
}

/// Whether only this machine can reach a configured address.
pub fn is_loopback(address: &Named) -> bool {
    resolve(address).is_ok_and(|address| address.ip().to_canonical().is_loopback())
}

pub(super) fn resolve(Named { name, place }: &Named) -> Result<SocketAddr, Error> {
    berth_config::socket_address(name)
        .ok_or_else(|| place.error(format!("`{name}` is no address of this machine")))
}
