//! Where a module can be downloaded from.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use oci_client::Reference;
use reqwest::Url;

/// An `https://` or `oci://` address. Plain HTTP is allowed only on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Web(Url),
    Oci(Reference),
}

const OCI_FORM: &str = "expected oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:DIGEST";

/// Why a text is no [`Address`].
#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("{0}; {OCI_FORM}")]
    Reference(oci_client::ParseError),
    #[error("{OCI_FORM}")]
    NoRegistry,
    #[error("it is not an address: {0}")]
    Url(url::ParseError),
    #[error("http:// is only for this machine; use https://")]
    Unencrypted,
    #[error("expected an https:// or oci:// address")]
    Scheme,
}

impl Address {
    /// Whether it names its content by a digest, so that asking again could bring nothing new.
    pub fn is_immutable(&self) -> bool {
        matches!(self, Self::Oci(reference) if reference.digest().is_some())
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        if let Some(rest) = text.strip_prefix("oci://") {
            let reference: Reference = rest.parse().map_err(AddressError::Reference)?;
            // Without a host, the parser picks a public registry that the user never named.
            return match rest.split_once('/') {
                Some((host, _)) if host == reference.registry() => Ok(Self::Oci(reference)),
                _ => Err(AddressError::NoRegistry),
            };
        }
        let url = Url::parse(text).map_err(AddressError::Url)?;
        match url.scheme() {
            "https" => Ok(Self::Web(url)),
            "http" if is_loopback(&url) => Ok(Self::Web(url)),
            "http" => Err(AddressError::Unencrypted),
            _ => Err(AddressError::Scheme),
        }
    }
}

/// Without a password or a query, since either may be a secret.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Web(url) => write!(
                formatter,
                "{}{}",
                url.origin().ascii_serialization(),
                url.path()
            ),
            Self::Oci(reference) => write!(formatter, "oci://{reference}"),
        }
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_its_host_and_is_encrypted_off_this_machine() {
        for text in [
            "https://example.com/a.wasm",
            "http://[::1]:8/a",
            "oci://example.com/a/b:1",
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in [
            "http://example.com/a",
            "oci://team/a:1",
            "oci://a",
            "oci://example.com/A",
            "ftp://a/b",
        ] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn secrets_in_an_address_are_not_shown() {
        let address: Address = "https://me:hunter2@example.com/a.wasm?signature=x"
            .parse()
            .unwrap();
        assert_eq!(address.to_string(), "https://example.com/a.wasm");
    }
}
