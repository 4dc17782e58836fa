//! Where the API server is, and how a client of it is built.

use std::env;
use std::path::Path;

use anyhow::Context;
use http::HeaderValue;
use http::header::USER_AGENT;
use hyper_util::client::legacy::Client;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{Kubeconfig, KubeconfigError};

use tower::{BoxError, ServiceBuilder};

use super::credential::Credential;
use super::proxy;

/// A kubeconfig's context, or the pod's service account. It is read once, so that a change
/// of context cannot move a running scheduler to another cluster.
pub struct Endpoint {
    pub config: kube::Config,
    pub proxy: Option<Intercept>,
}

impl Endpoint {
    /// Without a file: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let chosen = |mut file: Kubeconfig| {
            file.current_context = context.map(String::from).or(file.current_context);
            current_context(file)
        };
        let (mut config, proxy_url) = match kubeconfig {
            Some(path) => Kubeconfig::read_from(path)
                .and_then(chosen)
                .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?,
            None => match default_kubeconfig().and_then(chosen) {
                Ok(found) => found,
                // The pod's own cluster is not the one that was asked for.
                Err(error) if context.is_some() => {
                    return Err(error).context("cannot use --context");
                }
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
        let variable = |name: &str| env::var(name).ok();
        Ok(Self {
            proxy: proxy::choose(&config.cluster_url, proxy_url.as_deref(), variable)?,
            config,
        })
    }

    /// A client with no connections yet. It never retries, since that would hide that a binding's
    /// outcome is unknown.
    pub fn client(&self, credential: &Credential) -> anyhow::Result<kube::Client> {
        let config = &credential.config;
        let dialer = proxy::dialer(self.proxy.as_ref(), config)?;
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(config.rustls_https_connector_with_connector(dialer)?);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(credential.authorization.as_deref())
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(pool);
        Ok(kube::Client::new(service, &config.default_namespace))
    }
}

/// The files of `$KUBECONFIG` merged, or else `~/.kube/config`. As in kubectl, some may be missing.
fn default_kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let paths = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut merged: Option<Kubeconfig> = None;
    for path in env::split_paths(&paths).filter(|path| path.exists()) {
        let mut file = Kubeconfig::read_from(path)?;
        file.current_context.take_if(|name| name.is_empty());
        merged = Some(match merged {
            Some(earlier) => earlier.merge(file)?,
            None => file,
        });
    }
    merged.map_or_else(Kubeconfig::read, Ok)
}

/// The current context's settings and its `proxy-url`, which kube would mix up with `HTTPS_PROXY`.
fn current_context(
    mut file: Kubeconfig,
) -> Result<(kube::Config, Option<String>), KubeconfigError> {
    let current = file
        .contexts
        .iter()
        .find(|it| Some(&it.name) == file.current_context.as_ref());
    let name = current
        .and_then(|it| it.context.as_ref())
        .map(|context| &context.cluster);
    let named = file.clusters.iter_mut().find(|it| Some(&it.name) == name);
    let mut proxy_url = None;
    if let Some(cluster) = named.and_then(|it| it.cluster.as_mut()) {
        // kube has to be given some address, or it parses the environment's, and more strictly than Go.
        proxy_url = cluster.proxy_url.replace("unused".into());
        if let Some(server) = cluster.server.as_mut().filter(|it| !it.contains("://")) {
            server.insert_str(0, "https://");
        }
    }
    let mut config = kube::Config::try_from(file)?;
    let user = &mut config.auth_info;
    for path in [
        &mut user.token_file,
        &mut user.client_certificate,
        &mut user.client_key,
    ] {
        // kube has resolved an empty path to the kubeconfig's folder.
        path.take_if(|path| path.is_empty() || Path::new(path).is_dir());
    }
    Ok((config, proxy_url))
}
