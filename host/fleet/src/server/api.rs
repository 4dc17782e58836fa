//! What happens to every request before it is routed: its path is normalised, its client is
//! authenticated, and its body is read within limits.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use bytes::Bytes;
use http::header::{AUTHORIZATION, ORIGIN};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::time::timeout;

use super::path::normalize;
use super::response::{ApiError, NoRoute};
use crate::credentials::{Reloading, Tokens};

/// For a handshake, for a request's headers and for its body. It also ends idle connections.
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// One role's routes and limits.
pub struct Api {
    router: TowerToHyperService<Router>,
    status_path: &'static str,
    max_body_mib: usize,
}

/// The start of each route, as in `methods().get(list).post(submit)`.
///
/// Any other method gets [`NoRoute`], where axum would answer 405, or treat HEAD as GET.
pub fn methods<S: Clone + Send + Sync + 'static>() -> MethodRouter<S> {
    any(async || NoRoute).head(async || NoRoute)
}

impl Api {
    /// A GET of `status_path` needs no token, so that it can serve as a probe.
    pub fn new(router: Router, status_path: &'static str, max_body_mib: usize) -> Self {
        let router = router
            .fallback(async || NoRoute)
            // `read_body` has applied the limit already.
            .layer(DefaultBodyLimit::disable());
        Self {
            router: TowerToHyperService::new(router),
            status_path,
            max_body_mib,
        }
    }

    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        tokens: Option<&Reloading<Tokens>>,
    ) -> Response {
        match self.admit(request, tokens).await {
            Ok(request) => self.router.call(request).await.into_response(),
            Err(error) => error.into_response(),
        }
    }

    /// This is no layer of the router, since those run only after the path has been matched.
    async fn admit(
        &self,
        request: Request<Incoming>,
        tokens: Option<&Reloading<Tokens>>,
    ) -> Result<Request<Body>, ApiError> {
        let (mut head, body) = request.into_parts();
        head.uri = normalize(head.uri);
        let is_probe = head.method == Method::GET && head.uri.path() == self.status_path;
        if !is_probe {
            authenticate(&head.headers, tokens)?;
        }
        let Ok(body) = timeout(READ_TIMEOUT, read_body(body, self.max_body_mib)).await else {
            let message = "the body did not arrive in time";
            return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, message));
        };
        Ok(Request::from_parts(head, Body::from(body?)))
    }
}

fn authenticate(headers: &HeaderMap, tokens: Option<&Reloading<Tokens>>) -> Result<(), ApiError> {
    let authorization = headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
    match tokens {
        Some(tokens) if !tokens.get().admit(authorization.unwrap_or_default()) => {
            let message = "a valid bearer token is required";
            Err(ApiError::new(StatusCode::UNAUTHORIZED, message))
        }
        // Any web page can make a browser post to loopback.
        None if headers.contains_key(ORIGIN) => {
            let message = "without tokens, web pages may not call this API";
            Err(ApiError::new(StatusCode::FORBIDDEN, message))
        }
        _ => Ok(()),
    }
}

async fn read_body(mut body: Incoming, max_mib: usize) -> Result<Bytes, ApiError> {
    match Limited::new(&mut body, max_mib << 20).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            // Read to the end, or a client that is still sending sees a reset and not the reason.
            while let Some(Ok(_)) = body.frame().await {}
            let message = format!("the body is larger than {max_mib} MiB");
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message))
        }
        Err(error) => {
            let message = format!("the body cannot be read: {error}");
            Err(ApiError::bad_request(message))
        }
    }
}
