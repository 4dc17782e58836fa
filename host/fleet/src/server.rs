//! What both REST servers share: listening, TLS, authentication, limits and the form of errors.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use berth_config::Named;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use rustls::ServerConfig;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::security::{Followed, Security, Tokens, follow_certificate, is_loopback, resolve};

/// For a handshake, for a request's headers and for its body. It also ends idle connections.
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);

pub trait Routes: Send + Sync + 'static {
    const MAX_BODY_MIB: usize;
    /// The probe's path, which needs no token.
    const STATUS: &[&str];

    fn answer(
        self: &Arc<Self>,
        request: Request<'_>,
    ) -> impl Future<Output = Result<Reply, Reply>> + Send;
}

pub struct Request<'a> {
    pub method: &'a Method,
    /// Decoded, without empty segments and without a leading `v1`.
    pub path: &'a [&'a str],
    pub query: &'a str,
    pub body: Bytes,
}

pub struct Reply(Response<Full<Bytes>>);

impl Reply {
    pub fn json(status: StatusCode, body: &impl serde::Serialize) -> Self {
        match serde_json::to_vec(body) {
            Ok(json) => Self::raw_json(status, json.into()),
            Err(error) => Self::error(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }

    pub fn raw_json(status: StatusCode, body: Bytes) -> Self {
        Self::new(status, "application/json; charset=utf-8", body)
    }

    pub fn error(status: StatusCode, message: impl Display) -> Self {
        let mut reply = Self::json(status, &json!({"error": {"message": message.to_string()}}));
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
            _ => return reply,
        };
        reply
            .0
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        reply
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::error(StatusCode::BAD_REQUEST, message)
    }

    pub fn no_route() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "text/plain",
            "404 page not found".into(),
        )
    }

    fn new(status: StatusCode, content_type: &'static str, body: Bytes) -> Self {
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        Self(response)
    }
}

pub struct Server {
    addresses: Vec<Named>,
    tokens: Option<Followed<Tokens>>,
    tls: Option<Followed<ServerConfig>>,
}

impl Server {
    pub fn new(
        addresses: &[Named],
        Security {
            token_file,
            tls,
            allows_anyone,
        }: Security,
    ) -> anyhow::Result<Self> {
        for address @ Named { name, place } in addresses {
            resolve(address)?;
            match (is_loopback(address), &token_file) {
                (false, None) if !allows_anyone => anyhow::bail!(place.error(format!(
                    "anyone who reaches {name} could run pods; give --token-file, listen on loopback, or pass --insecure-no-auth"
                ))),
                (false, None) => tracing::warn!(address = name, "anyone who reaches this address can run pods"),
                (false, Some(_)) if tls.is_none() => tracing::warn!(address = name, "without TLS, tokens travel in the clear"),
                _ => {}
            }
        }
        Ok(Self {
            addresses: addresses.to_vec(),
            tokens: token_file.as_deref().map(Tokens::follow).transpose()?,
            tls: tls.map(follow_certificate).transpose()?,
        })
    }

    pub async fn start(self, routes: Arc<impl Routes>) -> anyhow::Result<()> {
        let server = Arc::new(self);
        for address in &server.addresses {
            let refused = |error| {
                address
                    .place
                    .error(format!("cannot listen on {}: {error}", address.name))
            };
            let listener = TcpListener::bind(resolve(address)?)
                .await
                .map_err(refused)?;
            tracing::info!(address = %listener.local_addr()?, tls = server.tls.is_some(), "serving the REST API");
            tokio::spawn(server.clone().accept(listener, routes.clone()));
        }
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, routes: Arc<impl Routes>) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => _ = tokio::spawn(self.clone().greet(stream, routes.clone())),
                Err(error) => {
                    tracing::warn!(cause = error.to_string(), "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
    }

    async fn greet(self: Arc<Self>, stream: TcpStream, routes: Arc<impl Routes>) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else {
            return self.converse(stream, &routes).await;
        };
        if let Ok(Ok(stream)) =
            timeout(READ_TIMEOUT, TlsAcceptor::from(tls.get()).accept(stream)).await
        {
            self.converse(stream, &routes).await;
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        routes: &Arc<impl Routes>,
    ) {
        let service = hyper::service::service_fn(|request| async {
            let (Ok(reply) | Err(reply)) = self.answer(request, routes).await;
            Ok::<_, Infallible>(reply.0)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(READ_TIMEOUT);
        // A client that hangs up or talks nonsense harms only itself.
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer<R: Routes>(
        &self,
        request: http::Request<Incoming>,
        routes: &Arc<R>,
    ) -> Result<Reply, Reply> {
        let (head, body) = request.into_parts();
        let segments = head
            .uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty());
        let segments: Vec<_> = segments
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
            .collect();
        let segments: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
        let path = segments.strip_prefix(&["v1"]).unwrap_or(&segments);
        if head.method != Method::GET || path != R::STATUS {
            self.authenticate(&head.headers)
                .map_err(|(status, message)| Reply::error(status, message))?;
        }
        let body = read(body, R::MAX_BODY_MIB).await?;
        routes
            .answer(Request {
                method: &head.method,
                path,
                query: head.uri.query().unwrap_or_default(),
                body,
            })
            .await
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let offered = headers
            .get(AUTHORIZATION)
            .map_or(&[][..], HeaderValue::as_bytes);
        match &self.tokens {
            Some(tokens) if !tokens.get().admit(offered) => {
                Err((StatusCode::UNAUTHORIZED, "a valid bearer token is required"))
            }
            // Any web page can make a browser post to loopback.
            None if headers.contains_key(ORIGIN) => Err((
                StatusCode::FORBIDDEN,
                "without tokens, web pages may not call this API",
            )),
            _ => Ok(()),
        }
    }
}

async fn read(mut body: Incoming, max_mib: usize) -> Result<Bytes, Reply> {
    let reading = async {
        match Limited::new(&mut body, max_mib << 20).collect().await {
            Ok(whole) => Ok(whole.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => {
                // A client that is still sending would see a reset, and not the reason.
                while let Some(Ok(_)) = body.frame().await {}
                Err(Reply::error(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("the body is larger than {max_mib} MiB"),
                ))
            }
            Err(error) => Err(Reply::bad_request(format!(
                "the body cannot be read: {error}"
            ))),
        }
    };
    let late = |_| {
        Reply::error(
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive in time",
        )
    };
    timeout(READ_TIMEOUT, reading).await.map_err(late)?
}
