//! Decodes an object's fields one at a time, and collects those that are malformed.
//!
//! A bound pod takes up room on its node even if one of its fields cannot be read, so a bad field
//! must not cost the whole object.

use serde::Deserialize;

use super::document::{Document, Text};
use crate::Name;

/// A field that is not what Kubernetes allows there.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{path}{}{cause}", if path.is_empty() { "" } else { ": " })]
pub struct DecodeError {
    pub path: String,
    pub cause: String,
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        // The position counts from the start of a fragment, so it would mislead.
        let position = format!(" at line {} column {}", error.line(), error.column());
        Self {
            path: String::new(),
            cause: error.to_string().trim_end_matches(&position).to_owned(),
        }
    }
}

/// Reads the members of a document's `metadata`, `spec` and `status` into types.
pub(crate) struct Decoder<'a> {
    document: &'a Document,
    /// The members that were malformed, in the order in which they were read.
    pub defects: Vec<DecodeError>,
}

impl<'a> Decoder<'a> {
    pub fn new(document: &'a Document) -> Self {
        let mut decoder = Self {
            document,
            defects: Vec::new(),
        };
        for section in ["metadata", "spec"] {
            if document.has_malformed(section) {
                decoder.report(section.to_owned(), "expected a map");
            }
        }
        decoder
    }

    /// A member's value. If it is absent this is the default, and if it is malformed it is
    /// reported too.
    pub fn read<T: Deserialize<'a> + Default>(&mut self, section: &str, key: &str) -> T {
        let Some(json) = self.document.member(section, key) else {
            return T::default();
        };
        match serde_json::from_str(json) {
            Ok(value) => value,
            Err(error) => {
                let path = format!("{section}.{key}{}", path_to_error::<T>(json));
                self.report(path, DecodeError::from(error).cause);
                T::default()
            }
        }
    }

    /// A string member, unless it is empty.
    pub fn name(&mut self, section: &str, key: &str) -> Option<Name> {
        let Text(text) = self.read(section, key);
        (!text.is_empty()).then(|| Name::from(&*text))
    }

    /// `metadata.name`, without which the object is of no use at all.
    pub fn own_name(&mut self) -> Result<Name, DecodeError> {
        if let Some(name) = self.name("metadata", "name") {
            return Ok(name);
        }
        // If the name or `metadata` is malformed, that says more than that the name is missing.
        let defect = self.defects.pop();
        Err(defect.unwrap_or_else(|| DecodeError {
            path: "metadata.name".into(),
            cause: "is missing".into(),
        }))
    }

    /// Records a malformed field.
    pub fn report(&mut self, path: String, cause: impl ToString) {
        self.defects.push(DecodeError {
            path,
            cause: cause.to_string(),
        });
    }
}

/// Where decoding `json` fails, as the end of a path: `.key`, `[0].key`, or nothing.
///
/// Tracking the path is slow, so it is done in a second pass, after a failure.
fn path_to_error<'a, T: Deserialize<'a>>(json: &'a str) -> String {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let Err(error) = serde_path_to_error::deserialize::<_, T>(&mut deserializer) else {
        return String::new();
    };
    let path = error.path().to_string();
    if path.is_empty() || path == "." {
        String::new()
    } else if path.starts_with('[') {
        path
    } else {
        format!(".{path}")
    }
}

/// For `deserialize_with`: reads null as the default, since hand-written YAML often leaves a key
/// with no value.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
