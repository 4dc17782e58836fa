//! Who Berth is to the API server, as fetched at one time.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::Timestamp;
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

use super::exec;

/// A token or a certificate, from which clients can be built without a file or a plugin.
pub struct Credential {
    /// The endpoint's settings, with the token and the certificate written in.
    pub config: kube::Config,
    pub authorization: Option<Arc<AuthLayer>>,
    pub expires: Option<Timestamp>,
}

impl Credential {
    /// It blocks, since it reads files and may run an exec plugin.
    pub fn fetch(config: &kube::Config, earlier: Option<&Self>) -> anyhow::Result<Self> {
        let mut config = config.clone();
        let user = &mut config.auth_info;
        let mut token = stated_token(user)?;
        let mut certificate = read_unless_inline(
            user.client_certificate.take(),
            user.client_certificate_data.is_some(),
        )?;
        let mut key = read_unless_inline(user.client_key.take(), user.client_key_data.is_some())?;
        let mut expires = None;
        // As in client-go, a plugin is not run for a user who has a credential without it.
        let has_own =
            token.is_some() || certificate.is_some() || user.client_certificate_data.is_some();
        if let Some(plugin) = user.exec.take().filter(|_| !has_own) {
            let issued = exec::run(&plugin)?;
            token = issued.token;
            certificate = issued.client_certificate_data.map(String::into_bytes);
            key = issued.client_key_data.map(String::into_bytes);
            expires = issued.expiration_timestamp;
        }

        let token = token
            .as_deref()
            .map(str::trim)
            .filter(|token| !token.is_empty());
        HeaderValue::from_str(token.unwrap_or_default())
            .context("the token has a line break or a control character in it")?;
        user.token = token.map(Into::into);
        user.token_file = None;
        if let Some(certificate) = certificate {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        }
        if let Some(key) = key {
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        let authorization = match (user.auth_provider.is_some(), earlier) {
            // It renews itself, and has the only copy of the latest refresh token.
            (true, Some(earlier)) => earlier.authorization.clone(),
            _ => config.auth_layer()?.map(Arc::new),
        };
        config.auth_info.auth_provider = None;
        Ok(Self {
            config,
            authorization,
            expires,
        })
    }
}

/// The contents of a user's files, to tell when one has been rotated.
pub fn file_contents(user: &AuthInfo) -> Vec<Option<Vec<u8>>> {
    let paths = [&user.token_file, &user.client_certificate, &user.client_key];
    paths
        .into_iter()
        .flatten()
        .map(|path| fs::read(path).ok())
        .collect()
}

/// As in client-go, `tokenFile` comes before `token`.
fn stated_token(user: &AuthInfo) -> anyhow::Result<Option<String>> {
    let inline = user
        .token
        .as_ref()
        .map(|token| token.expose_secret().to_owned());
    let inline = inline.filter(|token| !token.is_empty());
    let Some(path) = &user.token_file else {
        return Ok(inline);
    };
    let read = || {
        let token = fs::read_to_string(path)
            .with_context(|| format!("cannot read the token file {path}"))?;
        ensure!(!token.trim().is_empty(), "the token file {path} is empty");
        Ok(token)
    };
    read().or_else(|error| inline.ok_or(error)).map(Some)
}

fn read_unless_inline(path: Option<String>, is_inline: bool) -> anyhow::Result<Option<Vec<u8>>> {
    let read = |path| fs::read(&path).with_context(|| format!("cannot read {path}"));
    path.filter(|_| !is_inline).map(read).transpose()
}
