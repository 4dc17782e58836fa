//! What a server needs if people open it in a browser.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, HOST};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};

/// Makes a browser ask for a name and a password.
pub const CHALLENGE: HeaderValue =
    HeaderValue::from_static("Basic realm=\"Berth: give a token as the password\"");

/// A browser cannot be told to send a bearer token, so a password counts as one.
pub fn take_password_as_token(headers: &mut HeaderMap) -> Option<()> {
    let encoded = headers
        .get(AUTHORIZATION)?
        .as_bytes()
        .strip_prefix(b"Basic ")?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (_, password) = login.split_once(':')?;
    headers.insert(AUTHORIZATION, format!("Bearer {password}").parse().ok()?);
    Some(())
}

/// Whether the request names this machine as `localhost` or by a number.
///
/// Any other name could be that of a web site which has pointed its own DNS at loopback.
pub fn has_own_host(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(HOST) else {
        return true;
    };
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok()
    })
}
