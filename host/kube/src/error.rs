//! Why a request to the API server failed, and what follows from that.

use http::StatusCode;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message} ({})", code.as_u16())]
    Status { code: StatusCode, message: String },
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
    #[error("the API server's answer cannot be read: {0}")]
    Garbled(String),
}

impl Error {
    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Whether the request was refused on its merits, so that it had no effect and repeating it is useless.
    pub fn is_definite(&self) -> bool {
        let is_passing = self.is(StatusCode::TOO_MANY_REQUESTS)
            || self.is(StatusCode::REQUEST_TIMEOUT)
            || self.is(StatusCode::UNAUTHORIZED);
        matches!(self, Self::Status { code, .. } if code.is_client_error() && !is_passing)
    }

    /// Whether the fault lies on the way to the server or in the credential, so that any request would fail.
    pub(crate) fn is_of_link(&self) -> bool {
        matches!(self, Self::NoAnswer(_))
            || self.is(StatusCode::UNAUTHORIZED)
            || self.is(StatusCode::BAD_GATEWAY)
            || self.is(StatusCode::SERVICE_UNAVAILABLE)
    }

    pub fn no_answer(cause: impl Into<anyhow::Error>) -> Self {
        Self::NoAnswer(cause.into().root_cause().to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Garbled(error.to_string())
    }
}
