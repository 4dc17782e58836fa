//! What happens to every request before it is routed: its path is normalised, its client is
//! authenticated, and its body is read within limits.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use bytes::Bytes;
use http::header::{AUTHORIZATION, ORIGIN, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::time::timeout;

use crate::browsers;
use crate::credentials::{Reloading, Tokens};
use crate::path::normalize;
use crate::response::{ApiError, NoRoute};

/// For a handshake, for a request's headers and for its body. It also ends idle connections.
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// Who is let in.
pub(super) struct Access {
    pub tokens: Option<Reloading<Tokens>>,
    pub allows_anyone: bool,
}

impl Access {
    /// Whether all that keeps others out is that they cannot reach the address.
    fn rests_on_loopback(&self) -> bool {
        self.tokens.is_none() && !self.allows_anyone
    }
}

/// One server's routes and limits.
pub struct Api {
    router: TowerToHyperService<Router>,
    status_path: &'static str,
    max_body_mib: usize,
    is_for_browsers: bool,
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
            is_for_browsers: false,
        }
    }

    /// Lets a browser log in with a token as its password.
    pub fn for_browsers(self) -> Self {
        Self {
            is_for_browsers: true,
            ..self
        }
    }

    pub(super) async fn answer(&self, request: Request<Incoming>, access: &Access) -> Response {
        let mut response = match self.admit(request, access).await {
            Ok(request) => self.router.call(request).await.into_response(),
            Err(error) => error.into_response(),
        };
        if self.is_for_browsers && response.status() == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .append(WWW_AUTHENTICATE, browsers::CHALLENGE);
        }
        response
    }

    /// This is no layer of the router, since those run only after the path has been matched.
    async fn admit(
        &self,
        request: Request<Incoming>,
        access: &Access,
    ) -> Result<Request<Body>, ApiError> {
        let (mut head, body) = request.into_parts();
        head.uri = normalize(head.uri);
        let is_probe = head.method == Method::GET && head.uri.path() == self.status_path;
        if self.is_for_browsers {
            browsers::take_password_as_token(&mut head.headers);
            if access.rests_on_loopback() && !browsers::has_own_host(&head.headers) {
                let message =
                    "without tokens, this server must be called as localhost or by its number";
                return Err(ApiError::new(StatusCode::FORBIDDEN, message));
            }
        }
        if !is_probe {
            authenticate(&head.headers, access.tokens.as_ref())?;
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
