//! Reads the outer object of a request to an agent. Vela is written in Go, whose JSON decoder
//! matches keys in any letter case, and its clients rely on that.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::submission::InvalidPod;

/// Why the body of a request to an agent cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum InvalidRequest {
    #[error("the body is not a JSON object: {0}")]
    NotAnObject(serde_json::Error),
    #[error("{0}: it is required")]
    MissingKey(&'static str),
    #[error("{key}: {cause}")]
    InvalidValue {
        key: &'static str,
        cause: serde_json::Error,
    },
    #[error(transparent)]
    Pod(#[from] InvalidPod),
}

/// An object whose keys match in any letter case. Its values are decoded on demand.
#[derive(Deserialize)]
pub struct Envelope<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Envelope<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, InvalidRequest> {
        serde_json::from_slice(json).map_err(InvalidRequest::NotAnObject)
    }

    /// A null counts as absent.
    pub fn optional<T: Deserialize<'a>>(
        &self,
        key: &'static str,
    ) -> Result<Option<T>, InvalidRequest> {
        let mut entries = self.0.iter();
        let Some((_, json)) = entries.find(|(given, _)| given.eq_ignore_ascii_case(key)) else {
            return Ok(None);
        };
        serde_json::from_str(json.get())
            .map_err(|cause| InvalidRequest::InvalidValue { key, cause })
    }

    pub fn required<T: Deserialize<'a>>(&self, key: &'static str) -> Result<T, InvalidRequest> {
        self.optional(key)?.ok_or(InvalidRequest::MissingKey(key))
    }
}
