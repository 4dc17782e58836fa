//! The changes that a plugin can ask for in an object, and how each will show once it has landed.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{DecodeError, Object};

/// One write to an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// A JSON merge patch.
    Patch(Value),
    /// A JSON merge patch for the `/status` subresource, which takes only its `status`.
    PatchStatus(Value),
    /// The whole object.
    Create(Value),
    Delete,
}

impl Edit {
    /// As plugins spell it.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Patch(_) => "patch",
            Self::PatchStatus(_) => "patch-status",
            Self::Create(_) => "create",
            Self::Delete => "delete",
        }
    }

    /// The object after this write. None stands for one that does not exist.
    pub(crate) fn apply(
        &self,
        old: Option<&Arc<Object>>,
    ) -> Result<Option<Arc<Object>>, DecodeError> {
        let new = match (self, old) {
            (Self::Create(object), None) => Object::parse(&object.to_string())?,
            (Self::Create(_), Some(_)) => return Err(refusal("it exists already")),
            (_, None) => return Err(refusal("it does not exist")),
            (Self::Patch(patch), Some(old)) => old.patched(patch)?,
            (Self::PatchStatus(patch), Some(old)) => match patch.get("status") {
                Some(status) => old.patched(&json!({"status": status}))?,
                None => return Err(refusal("the patch has no status")),
            },
            (Self::Delete, Some(old)) => {
                let finalizers = old.raw_field("metadata.finalizers");
                let stays = finalizers.is_some_and(|list| list.contains('"'));
                return Ok(stays.then(|| old.clone()));
            }
        };
        Ok(Some(Arc::new(new)))
    }
}

fn refusal(cause: &str) -> DecodeError {
    DecodeError {
        path: String::new(),
        cause: cause.into(),
    }
}
