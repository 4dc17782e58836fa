//! Where the API server is and who Berth is there, from which any number of clients can be built.

use std::fs;
use std::path::Path;

use anyhow::Context;
use http::HeaderValue;
use http::header::USER_AGENT;
use hyper_util::client::legacy::Client;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::Kubeconfig;
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};

use super::proxy;

/// A kubeconfig's current context, or the pod's service account. It is read once, so that a change
/// of context cannot move a running scheduler to another cluster.
pub struct Endpoint {
    pub config: kube::Config,
    pub proxy: Option<Intercept>,
}

impl Endpoint {
    /// Without a file: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub fn find(kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        let (mut config, proxy_url) = match kubeconfig {
            Some(path) => Kubeconfig::read_from(path)
                .and_then(current_context)
                .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?,
            None => match Kubeconfig::read().and_then(current_context) {
                Ok(found) => found,
                Err(error) => {
                    let in_cluster = kube::Config::incluster().map_err(|_| error);
                    (
                        in_cluster.context("found no cluster; name one with --kubeconfig")?,
                        None,
                    )
                }
            },
        };
        let agent = HeaderValue::from_static(concat!("berth/", env!("CARGO_PKG_VERSION")));
        config.headers.push((USER_AGENT, agent));
        let variable = |name: &str| std::env::var(name).ok();
        Ok(Self {
            proxy: proxy::choose(&config.cluster_url, proxy_url.as_deref(), variable)?,
            config,
        })
    }

    /// A client with no connections yet, and with the credential as it is now.
    ///
    /// It blocks, since it reads files and may run an exec plugin. It never retries, since that
    /// would hide that a binding's outcome is unknown.
    pub fn client(&self) -> anyhow::Result<kube::Client> {
        let mut config = self.config.clone();
        config.auth_info.token = self.token()?.map(Into::into);
        config.auth_info.token_file = None;

        let dialer = proxy::dialer(self.proxy.as_ref(), &config)?;
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(config.rustls_https_connector_with_connector(dialer)?);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(pool);
        Ok(kube::Client::new(service, config.default_namespace))
    }

    /// As in client-go, `tokenFile` comes before `token`, and space around it does not count.
    fn token(&self) -> anyhow::Result<Option<String>> {
        let user = &self.config.auth_info;
        let token = match (user.token_file.as_ref(), &user.token) {
            (None, None) => return Ok(None),
            (None, Some(token)) => token.expose_secret().to_owned(),
            (Some(path), Some(token)) => {
                fs::read_to_string(path).unwrap_or_else(|_| token.expose_secret().into())
            }
            (Some(path), None) => fs::read_to_string(path)
                .with_context(|| format!("cannot read the token file {path}"))?,
        };
        let token = token.trim();
        HeaderValue::from_str(token)
            .context("the token has a line break or a control character in it")?;
        Ok((!token.is_empty()).then(|| token.to_owned()))
    }

    /// The contents of the credential's files, to tell when one has been rotated.
    pub fn credential_files(&self) -> Vec<Option<Vec<u8>>> {
        let user = &self.config.auth_info;
        let paths = [&user.token_file, &user.client_certificate, &user.client_key];
        paths
            .into_iter()
            .flatten()
            .map(|path| fs::read(path).ok())
            .collect()
    }
}

/// The current context's settings and its `proxy-url`, which kube would mix up with `HTTPS_PROXY`.
fn current_context(
    mut file: Kubeconfig,
) -> Result<(kube::Config, Option<String>), kube::config::KubeconfigError> {
    let current = file
        .contexts
        .iter()
        .find(|it| Some(&it.name) == file.current_context.as_ref());
    let name = current
        .and_then(|it| it.context.as_ref())
        .map(|context| &context.cluster);
    let named = file.clusters.iter_mut().find(|it| Some(&it.name) == name);
    let proxy_url = named.and_then(|it| it.cluster.as_ref()?.proxy_url.clone());
    Ok((file.try_into()?, proxy_url))
}
