use serde::de::DeserializeOwned;

use crate::Result;
use crate::easy::{Prefetched, pick};
use crate::imports::pod;
use crate::lazy::{ByResource, Lazy};

/// The pod being scheduled. Each part is fetched once, when first asked for.
pub struct Pod {
    pub(crate) requests: Prefetched<i64>,
    /// Behind a pointer, so that the compiler knows that fetching cannot change `requests`.
    fetched: Box<Fetched>,
}

#[derive(Default)]
struct Fetched {
    fields: Lazy<Option<String>>,
    labels: Lazy<Option<String>>,
    annotations: Lazy<Option<String>>,
    requests: ByResource<i64>,
    non_zero_requests: ByResource<i64>,
}

impl Pod {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            requests: None,
            fetched: Box::default(),
        }
    }

    /// A field such as `spec.priorityClassName`: a string as it is, anything else as JSON.
    #[inline]
    pub fn field(&self, path: &str) -> Option<&str> {
        self.fetched
            .fields
            .get(path, || pod::field(path))
            .as_deref()
    }

    /// Decodes a field that is not a string. An absent one gives the type's default.
    pub fn get<T: DeserializeOwned + Default>(&self, path: &str) -> Result<T> {
        let Some(json) = self.field(path) else {
            return Ok(T::default());
        };
        serde_json::from_str(json).map_err(|error| format!("the pod's {path}: {error}").into())
    }

    /// Reads `pod:metadata.name`.
    pub fn name(&self) -> &str {
        self.field("metadata.name").unwrap_or_default()
    }

    /// Reads `pod:metadata.namespace`.
    pub fn namespace(&self) -> &str {
        self.field("metadata.namespace").unwrap_or_default()
    }

    /// Reads `pod:metadata.labels[KEY]`.
    #[inline]
    pub fn label(&self, key: &str) -> Option<&str> {
        self.fetched
            .labels
            .get(key, || pod::field(&format!("metadata.labels[{key}]")))
            .as_deref()
    }

    /// Reads `pod:metadata.annotations[KEY]`.
    #[inline]
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.fetched
            .annotations
            .get(key, || pod::field(&format!("metadata.annotations[{key}]")))
            .as_deref()
    }

    /// The effective request: millicores for `cpu`, whole units otherwise. Reads `pod:requests`.
    #[inline(always)]
    pub fn request(&self, resource: &str) -> i64 {
        pick(self.requests, resource).unwrap_or_else(|| {
            *self
                .fetched
                .requests
                .get(resource, || amount("requests", resource))
        })
    }

    /// For `cpu` or `memory`, counting a default for containers that state none. Reads `pod:nonZeroRequests`.
    #[inline(always)]
    pub fn non_zero_request(&self, resource: &str) -> i64 {
        *self
            .fetched
            .non_zero_requests
            .get(resource, || amount("nonZeroRequests", resource))
    }
}

fn amount(fact: &str, resource: &str) -> i64 {
    pod::field(&[fact, "[", resource, "]"].concat())
        .and_then(|amount| amount.parse().ok())
        .unwrap_or(0)
}
