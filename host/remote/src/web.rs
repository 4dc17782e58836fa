//! Modules and data on web servers. An ETag spares the download of one that has not changed.

use reqwest::header::{ETAG, IF_NONE_MATCH};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode, Url};

use crate::address::is_loopback;
use crate::transfer::{CONNECT_TIMEOUT, Download, READ_TIMEOUT, USER_AGENT, append, check_size};

pub fn client(url: &Url) -> reqwest::Result<Client> {
    let mut client = Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .user_agent(USER_AGENT);
    // A redirect must not lead to plain HTTP on another machine.
    client = if url.scheme() == "https" {
        client.https_only(true)
    } else {
        client.redirect(Policy::none())
    };
    if is_loopback(url) {
        client = client.no_proxy();
    }
    client.build()
}

pub async fn download(
    url: &Url,
    known: Option<&str>,
    max_bytes: usize,
) -> anyhow::Result<Option<Download>> {
    let mut request = client(url)?.get(url.clone());
    if let Some(version) = known {
        request = request.header(IF_NONE_MATCH, version);
    }
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    match response.status() {
        StatusCode::OK => check_size(response.content_length().unwrap_or(0), max_bytes)?,
        StatusCode::NOT_MODIFIED if known.is_some() => return Ok(None),
        status => anyhow::bail!("the server answered {status}"),
    }
    let version = response
        .headers()
        .get(ETAG)
        .and_then(|tag| tag.to_str().ok())
        .map(String::from);
    let bytes = read(response, max_bytes).await?;
    Ok(Some(Download { bytes, version }))
}

/// A server's answer, which may be a refusal.
pub struct Page {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Page {
    pub fn check_status(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.status.is_success(),
            "the server answered {}",
            self.status
        );
        Ok(())
    }
}

/// Gets an address of the configuration, which may be plain HTTP anywhere.
pub async fn fetch(
    url: &str,
    bearer_token: Option<&str>,
    max_bytes: usize,
) -> anyhow::Result<Page> {
    let url: Url = url.parse()?;
    let mut request = client(&url)?.get(url);
    if let Some(token) = bearer_token {
        request = request.bearer_auth(token);
    }
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    Ok(Page {
        status: response.status(),
        body: read(response, max_bytes).await?,
    })
}

pub async fn read(mut response: Response, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(reqwest::Error::without_url)?
    {
        append(&mut bytes, &chunk, max_bytes)?;
    }
    Ok(bytes)
}
