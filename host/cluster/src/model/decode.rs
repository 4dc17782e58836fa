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

/// Decodes a document member by member, so that one bad member costs only itself.
pub(crate) struct Decoder<'a> {
    document: &'a Document,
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

    /// The member, or the default if it is absent or bad.
    pub fn read<T: Deserialize<'a> + Default>(&mut self, section: &str, key: &str) -> T {
        let Some(json) = self.document.member(section, key) else {
            return T::default();
        };
        serde_json::from_str(json).unwrap_or_else(|error| {
            // Tracking the path is slow, so it is done only after a failure.
            let traced = serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_str(json),
            );
            let inner = traced
                .err()
                .map(|traced| traced.path().to_string())
                .filter(|path| path != ".");
            let inner = inner.unwrap_or_default();
            let dot = if inner.is_empty() || inner.starts_with('[') {
                ""
            } else {
                "."
            };
            self.report(
                format!("{section}.{key}{dot}{inner}"),
                DecodeError::from(error).cause,
            );
            T::default()
        })
    }

    /// A string member, unless it is empty.
    pub fn name(&mut self, section: &str, key: &str) -> Option<Name> {
        let Text(text) = self.read(section, key);
        (!text.is_empty()).then(|| Name::from(&*text))
    }

    /// `metadata.name`, without which nothing can be salvaged.
    pub fn own_name(&mut self) -> Result<Name, DecodeError> {
        self.name("metadata", "name").ok_or_else(|| {
            let missing = DecodeError {
                path: "metadata.name".into(),
                cause: "is missing".into(),
            };
            self.defects.pop().unwrap_or(missing)
        })
    }

    pub fn report(&mut self, path: String, cause: impl ToString) {
        self.defects.push(DecodeError {
            path,
            cause: cause.to_string(),
        });
    }
}

/// For `deserialize_with`: hand-written YAML often leaves a key with no value.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
