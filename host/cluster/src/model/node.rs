//! A Node object. What the pods on it add up to is kept by the cache, not here.

use std::borrow::Cow;

use serde::Deserialize;

use super::decode::{Decoder, or_default};
use super::document::{Document, Text, unquoted};
use super::resources::Quantities;
use super::{DecodeError, Labels, Path, Resources};
use crate::Name;

/// A node's JSON, with its name and `status.allocatable` decoded.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: Name,
    pub allocatable: Resources,
    document: Document,
}

/// An entry of `status.images`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(crate) struct Image<'a> {
    #[serde(deserialize_with = "or_default")]
    pub names: Vec<Text<'a>>,
    pub size_bytes: i64,
}

/// Decoded only to check its shape. A plugin reads many nodes' taints in one call, and one
/// malformed taint would fail that call for all of them.
#[derive(Deserialize)]
#[expect(dead_code)]
struct Taint {
    key: String,
    value: Option<String>,
    effect: Effect,
}

#[derive(Deserialize)]
enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Node {
    /// Fails if any field that scheduling depends on is malformed.
    pub fn parse(json: &str) -> Result<Self, DecodeError> {
        let (node, defects) = Self::decode(Document::parse(json)?)?;
        match defects.into_iter().next() {
            Some(defect) => Err(defect),
            None => Ok(node),
        }
    }

    /// Keeps a node that `parse` refused, without its malformed fields.
    ///
    /// It has nothing allocatable, since a field that was left out may have kept pods off it.
    pub fn salvage(json: &str) -> Option<Self> {
        let document = Document::parse(json).ok()?;
        let (node, defects) = Self::decode(document).ok()?;
        let is_bad = |section: &str, key: &str| {
            defects
                .iter()
                .any(|defect| Path::new(&defect.path).take(2).eq([section, key]))
        };
        Some(Self {
            name: node.name,
            allocatable: Resources::default(),
            document: Document::parse_without(node.document.text(), is_bad).ok()?,
        })
    }

    fn decode(document: Document) -> Result<(Self, Vec<DecodeError>), DecodeError> {
        let mut decoder = Decoder::new(&document);
        let name = decoder.own_name()?;
        // These are read only to find out whether they are malformed.
        decoder.read::<Labels>("metadata", "labels");
        decoder.read::<bool>("spec", "unschedulable");
        decoder.read::<Vec<Taint>>("spec", "taints");
        decoder.read::<Vec<Image>>("status", "images");
        let allocatable = decoder.read("status", "allocatable");
        let allocatable =
            Quantities::decode(&allocatable, &mut decoder, || "status.allocatable".into()).round();
        let defects = decoder.defects;
        let node = Self {
            name,
            allocatable,
            document,
        };
        Ok((node, defects))
    }

    pub fn json(&self) -> &str {
        self.document.text()
    }

    /// The field at a [`Path`]: a string without its quotes, anything else as JSON.
    pub fn field(&self, path: &str) -> Option<Cow<'_, str>> {
        self.raw_field(path).map(unquoted)
    }

    /// The field at a [`Path`], as JSON.
    pub fn raw_field(&self, path: &str) -> Option<&str> {
        self.document.get(Path::new(path))
    }

    pub fn labels(&self) -> Labels {
        Decoder::new(&self.document).read("metadata", "labels")
    }

    /// A copy with a JSON merge patch applied.
    pub fn patched(&self, patch: &serde_json::Value) -> Result<Self, DecodeError> {
        Self::parse(&self.document.patched(patch)?)
    }

    /// A copy that has this label too.
    pub fn with_label(&self, key: &str, value: &str) -> Result<Self, DecodeError> {
        let patched = self
            .document
            .patched(&serde_json::json!({"metadata": {"labels": {key: value}}}))?;
        Ok(Self {
            document: Document::parse(&patched)?,
            ..self.clone()
        })
    }

    /// `status.images`. It is decoded on demand, as it is most of a node's bytes and rarely changes.
    pub(crate) fn images(&self) -> Vec<Image<'_>> {
        let json = self.document.member("status", "images");
        json.and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::Node;

    #[test]
    fn a_node_with_unreadable_taints_is_an_error_and_salvages_with_no_room() {
        let json = r#"{"metadata": {"name": "a", "labels": {"zone": "z"}},
            "spec": {"taints": [{"key": "k", "effect": "Never"}]}, "status": {"allocatable": {"cpu": 4}}}"#;
        assert_eq!(Node::parse(json).unwrap_err().path, "spec.taints[0].effect");
        let node = Node::salvage(json).unwrap();
        assert_eq!(node.allocatable.get("cpu"), 0);
        assert_eq!(node.raw_field("spec.taints"), None);
        assert_eq!(node.raw_field("metadata.labels.zone"), Some("\"z\""));
    }
}
