//! Asks a running scheduler, for the commands that take `--server`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use berth_server::Tokens;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

#[derive(clap::Args)]
pub struct ClientArgs {
    /// Ask the scheduler that has this --dashboard address, as HOST:PORT or a URL
    #[arg(long, value_name = "ADDR")]
    server: Option<String>,
    /// Send the first token of this file
    #[arg(long, value_name = "FILE", requires = "server")]
    token_file: Option<PathBuf>,
}

/// The scheduler does not have what was asked for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(String);

impl ClientArgs {
    pub fn is_given(&self) -> bool {
        self.server.is_some()
    }

    /// Gets a route, and decodes the answer.
    pub fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, &str)],
    ) -> anyhow::Result<T> {
        let server = self.server.as_deref().unwrap_or_default();
        let mut url = base_url(server)
            .and_then(|base| base.join(route))
            .with_context(|| format!("--server {server}: expected HOST:PORT or a URL"))?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let tokens = self.token_file.as_deref().map(Tokens::follow).transpose()?;
        let tokens = tokens.map(|tokens| tokens.get());
        let page = berth_remote::get(url.as_str(), tokens.as_deref().map(Tokens::first))
            .with_context(|| format!("cannot ask {server}"))?;
        if let Err(refusal) = page.check_status() {
            let body: Value = serde_json::from_slice(&page.body).unwrap_or_default();
            match body["error"]["message"].as_str() {
                Some(message) if page.status == 404 => bail!(Missing(message.into())),
                Some(message) if page.status == 401 => {
                    bail!("{server}: {message}; give --token-file")
                }
                Some(message) => bail!("{message}"),
                None => bail!(
                    "cannot ask {server}: {refusal}; is that the scheduler's --dashboard address?"
                ),
            }
        }
        serde_json::from_slice(&page.body)
            .with_context(|| format!("{server} does not answer as Berth does"))
    }
}

/// From a URL, `HOST:PORT` or `:PORT`.
fn base_url(server: &str) -> Result<Url, url::ParseError> {
    let scheme = if server.contains("://") {
        ""
    } else {
        "http://"
    };
    let host = if server.starts_with(':') {
        "127.0.0.1"
    } else {
        ""
    };
    format!("{scheme}{host}{}/", server.trim_end_matches('/')).parse()
}
