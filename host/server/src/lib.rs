//! The HTTP server of the REST API and of the live page. Each gives it an [`Api`], which wraps an axum router.
//!
//! This file accepts connections. It does not use `axum::serve`, which has neither TLS nor a
//! timeout for headers.

mod api;
mod browsers;
mod credentials;
mod path;
mod response;
mod security;

pub use api::{Api, READ_TIMEOUT, methods};
pub use credentials::{Reloading, Tokens, certificates};
pub use response::{ApiError, NoRoute, json_response, raw_json_response};
pub use security::{Security, Service, is_loopback};

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use berth_config::Named;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use self::api::Access;
use self::credentials::follow_certificate;
use self::security::resolve;

/// Accepting fails when file descriptors run out, and trying again at once would spin.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(250);

/// Where to listen, and with which credentials.
pub struct Server {
    service: Service,
    addresses: Vec<Named>,
    access: Access,
    tls: Option<Reloading<ServerConfig>>,
}

impl Server {
    /// Checks the addresses and reads the credentials, so that mistakes show before any slow
    /// start-up.
    pub fn new(service: Service, addresses: &[Named], security: Security) -> anyhow::Result<Self> {
        for address in addresses {
            security.check(service, address)?;
        }
        let tokens = security.token_file.as_deref().map(Tokens::follow);
        Ok(Self {
            service,
            addresses: addresses.to_vec(),
            access: Access {
                tokens: tokens.transpose()?,
                allows_anyone: security.allows_anyone,
            },
            tls: security.tls.map(follow_certificate).transpose()?,
        })
    }

    /// Binds every address, and serves in the background.
    pub async fn start(self, api: Api) -> anyhow::Result<()> {
        let server = Arc::new(self);
        let api = Arc::new(api);
        for address in &server.addresses {
            let Named { name, place } = address;
            let listener = berth_monitor::listen_on(resolve(address)?)
                .and_then(TcpListener::from_std)
                .map_err(|error| place.error(format!("cannot listen on {name}: {error}")))?;
            tracing::info!(
                address = %listener.local_addr()?,
                tls = server.tls.is_some(),
                "serving {}",
                server.service.name
            );
            tokio::spawn(server.clone().accept(listener, api.clone()));
        }
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, api: Arc<Api>) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    tokio::spawn(self.clone().serve_connection(stream, api.clone()));
                }
                Err(error) => {
                    tracing::warn!(cause = error.to_string(), "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream, api: Arc<Api>) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else {
            return self.serve_http(stream, &api).await;
        };
        let handshake = TlsAcceptor::from(tls.get()).accept(stream);
        if let Ok(Ok(stream)) = timeout(READ_TIMEOUT, handshake).await {
            self.serve_http(stream, &api).await;
        }
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin, api: &Api) {
        let service = hyper::service::service_fn(|request| async {
            Ok::<_, Infallible>(api.answer(request, &self.access).await)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new());
        http.header_read_timeout(READ_TIMEOUT);
        // A client that hangs up or talks nonsense harms only itself.
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }
}
