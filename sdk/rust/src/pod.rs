use serde::de::DeserializeOwned;

use crate::Result;
use crate::easy::{Prefetched, pick};
use crate::imports::{pod, pods};
use crate::lazy::{ByResource, Lazy};

/// The pod being scheduled, a nominated pod or a possible victim. Each part is fetched once, when first asked for.
pub struct Pod {
    pub(crate) requests: Prefetched<i64>,
    /// Behind a pointer, so that the compiler knows that fetching cannot change `requests`.
    fetched: Box<Fetched>,
}

#[derive(Default)]
struct Fetched {
    /// None for the pod being scheduled.
    id: Option<u32>,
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

    pub(crate) fn other(id: u32) -> Self {
        let mut pod = Self::new();
        pod.fetched.id = Some(id);
        pod
    }

    /// A field such as `spec.priorityClassName`: a string as it is, anything else as JSON.
    #[inline]
    pub fn field(&self, path: &str) -> Option<&str> {
        self.fetched
            .fields
            .get(path, || self.fetch(path))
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
            .get(key, || self.fetch(&format!("metadata.labels[{key}]")))
            .as_deref()
    }

    /// Reads `pod:metadata.annotations[KEY]`.
    #[inline]
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.fetched
            .annotations
            .get(key, || self.fetch(&format!("metadata.annotations[{key}]")))
            .as_deref()
    }

    /// The effective request: millicores for `cpu`, whole units otherwise. Reads `pod:requests`.
    #[inline(always)]
    pub fn request(&self, resource: &str) -> i64 {
        pick(self.requests, resource).unwrap_or_else(|| {
            *self
                .fetched
                .requests
                .get(resource, || self.amount("requests", resource))
        })
    }

    /// For `cpu` or `memory`, counting a default for containers that state none. Reads `pod:nonZeroRequests`.
    #[inline(always)]
    pub fn non_zero_request(&self, resource: &str) -> i64 {
        *self
            .fetched
            .non_zero_requests
            .get(resource, || self.amount("nonZeroRequests", resource))
    }

    /// The request, or the sum of the containers' limits if that is higher. Reads `pod:limits`.
    pub fn limit(&self, resource: &str) -> i64 {
        self.amount("limits", resource)
    }

    fn amount(&self, fact: &str, resource: &str) -> i64 {
        self.fetch(&[fact, "[", resource, "]"].concat())
            .and_then(|amount| amount.parse().ok())
            .unwrap_or(0)
    }

    fn fetch(&self, path: &str) -> Option<String> {
        match self.fetched.id {
            None => pod::field(path),
            Some(id) => pods::field(id, path),
        }
    }
}
