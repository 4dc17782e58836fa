use std::time::Duration;

use crate::Rejection;
use crate::bindings::reserve::exports::berth::plugin::reserve as wit;

#[derive(Debug)]
pub enum Reserved {
    Accept(Reservation),
    /// The next best node is tried.
    Reject(Rejection),
}

/// What must happen for the pod to be bound.
#[derive(Debug)]
pub struct Reservation(pub(crate) wit::Reservation);

/// A watched object. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Debug)]
pub struct ObjectRef(pub(crate) wit::ObjectRef);

/// A state that an object must reach before the pod is bound.
#[derive(Debug)]
pub struct Wait(wit::Wait);

impl Default for Reservation {
    fn default() -> Self {
        Self(wit::Reservation {
            annotations: Vec::new(),
            writes: Vec::new(),
            waits: Vec::new(),
        })
    }
}

impl Reservation {
    /// Other pods' attempts see the annotation at once, and it is stored with the binding.
    pub fn annotate(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.annotations.push((key.into(), value.into()));
        self
    }

    /// Applies a JSON merge patch before the binding. The configuration must grant writes to the kind.
    pub fn write(mut self, object: ObjectRef, patch: &impl serde::Serialize) -> Self {
        // Berth refuses an empty patch, so one that cannot be written fails the call.
        let patch = serde_json::to_string(patch).unwrap_or_default();
        self.0.writes.push(wit::Write {
            object: object.0,
            patch,
        });
        self
    }

    pub fn wait(mut self, wait: Wait) -> Self {
        self.0.waits.push(wait.0);
        self
    }

    pub fn annotations(&self) -> &[(String, String)] {
        &self.0.annotations
    }
}

impl ObjectRef {
    /// The kind is written like `v1/ConfigMap`.
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self(wit::ObjectRef {
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

impl Wait {
    pub fn new(object: ObjectRef, timeout: Duration) -> Self {
        let timeout_ms = timeout.as_millis().try_into().unwrap_or(u32::MAX);
        Self(wit::Wait {
            object: object.0,
            until: Vec::new(),
            as_long_as: Vec::new(),
            timeout_ms,
        })
    }

    /// Waits for the field to have this value or, with None, any value.
    pub fn until(mut self, field: &str, value: Option<&str>) -> Self {
        self.0.until.push(wit::Expectation {
            field: field.into(),
            value: value.map(Into::into),
        });
        self
    }

    /// Drops the reservation as soon as the field does not have this value or, with None, any value.
    pub fn as_long_as(mut self, field: &str, value: Option<&str>) -> Self {
        self.0.as_long_as.push(wit::Expectation {
            field: field.into(),
            value: value.map(Into::into),
        });
        self
    }
}
