//! Objects of the other kinds that plugins and preemption read, and the names of kinds.

use std::borrow::{Borrow, Cow};
use std::fmt;

use serde_json::Value;
use serde_json::value::RawValue;

use super::decode::Decoder;
use super::document::{Document, descend, unquoted};
use super::{DecodeError, GroupApi, Labels, Path};
use crate::Name;

/// An API version and a kind, written `v1/ConfigMap` or `storage.k8s.io/v1/StorageClass`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(Name);

impl Kind {
    pub(crate) const NAMESPACE: &str = "v1/Namespace";

    pub const DEVICE_CLASS: &str = "resource.k8s.io/v1/DeviceClass";
    pub const DEVICE_TAINT_RULE: &str = "resource.k8s.io/v1/DeviceTaintRule";
    pub const RESOURCE_CLAIM: &str = "resource.k8s.io/v1/ResourceClaim";
    pub const RESOURCE_CLAIM_TEMPLATE: &str = "resource.k8s.io/v1/ResourceClaimTemplate";
    pub const RESOURCE_SLICE: &str = "resource.k8s.io/v1/ResourceSlice";

    /// The API version of the objects that hold outside data. No API server has it.
    pub const DATA_API_VERSION: &str = "data.berth.dev/v1";

    pub fn node() -> Self {
        Self("v1/Node".into())
    }

    pub fn pod() -> Self {
        Self("v1/Pod".into())
    }

    pub fn namespace() -> Self {
        Self(Self::NAMESPACE.into())
    }

    pub fn disruption_budget() -> Self {
        Self("policy/v1/PodDisruptionBudget".into())
    }

    pub fn resource_claim() -> Self {
        Self(Self::RESOURCE_CLAIM.into())
    }

    /// Whether it is one of the kinds of dynamic resource allocation.
    pub fn is_about_devices(&self) -> bool {
        self.api_version() == "resource.k8s.io/v1"
    }

    /// Whether it is the PodGroup of one of the APIs for gangs.
    pub fn is_pod_group(&self) -> bool {
        GroupApi::of_kind(&self.0).is_some()
    }

    /// None unless the text has the form `VERSION/Kind` or `GROUP/VERSION/Kind`.
    pub fn parse(text: &str) -> Option<Self> {
        let (api_version, name) = text.rsplit_once('/')?;
        // The API version goes into URLs, so it must not be able to name another path.
        let is_label = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '.' || c == '-')
        };
        let valid = api_version.split('/').count() <= 2
            && api_version.split('/').all(is_label)
            && name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric());
        valid.then(|| Self(text.into()))
    }

    pub fn api_version(&self) -> &str {
        self.0
            .rsplit_once('/')
            .map_or("", |(api_version, _)| api_version)
    }

    /// The kind without its API version, such as `ConfigMap`.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(_, name)| name)
    }

    /// Whether its objects come from one of the configuration's `dataSources`.
    pub fn is_data(&self) -> bool {
        self.api_version() == Self::DATA_API_VERSION
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Kind {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A watched object of any kind: its JSON, with its name, namespace and labels decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Empty if the kind is cluster-scoped.
    pub namespace: Name,
    pub name: Name,
    pub(crate) labels: Labels,
    document: Document,
}

impl Object {
    /// 0 if it has none that is a number.
    pub fn resource_version(&self) -> u64 {
        let version = self.field("metadata.resourceVersion");
        version.and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    pub fn parse(json: &str) -> Result<Self, DecodeError> {
        let document = Document::parse(json)?;
        let mut decoder = Decoder::new(&document);
        // A custom resource's `spec` can be anything.
        decoder.defects.retain(|defect| defect.path != "spec");
        let name = decoder.own_name()?;
        let namespace = decoder.name("metadata", "namespace").unwrap_or_default();
        let labels = decoder.read("metadata", "labels");
        match decoder.defects.pop() {
            Some(defect) => Err(defect),
            None => Ok(Self {
                namespace,
                name,
                labels,
                document,
            }),
        }
    }

    pub fn json(&self) -> &str {
        self.document.text()
    }

    /// The field at a [`Path`]: a string without its quotes, anything else as JSON.
    pub fn field(&self, path: &str) -> Option<Cow<'_, str>> {
        self.raw_field(path).map(unquoted)
    }

    /// As `field`, for a path that may go through each item of one array, as in `spec.items[*].name`.
    pub(crate) fn each_field(&self, path: &str) -> Vec<Cow<'_, str>> {
        let Some((array, rest)) = path.split_once("[*].") else {
            return Vec::from_iter(self.field(path));
        };
        let items = self
            .raw_field(array)
            .and_then(|json| serde_json::from_str(json).ok());
        let items: Vec<&RawValue> = items.unwrap_or_default();
        let fields = items
            .into_iter()
            .filter_map(|item| descend(item.get(), Path::new(rest)));
        fields.map(unquoted).collect()
    }

    pub(crate) fn raw_field(&self, path: &str) -> Option<&str> {
        self.document.get(Path::new(path))
    }

    /// A copy with a JSON merge patch applied.
    pub fn patched(&self, patch: &Value) -> Result<Self, DecodeError> {
        let patched = Self::parse(&self.document.patched(patch)?)?;
        if (&patched.namespace, &patched.name) == (&self.namespace, &self.name) {
            Ok(patched)
        } else {
            Err(DecodeError {
                path: "metadata".into(),
                cause: "a patch cannot rename an object".into(),
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Kind;

    #[test]
    fn a_kind_is_an_api_version_and_a_capitalised_name() {
        let kind = Kind::parse("storage.k8s.io/v1/CSINode").unwrap();
        assert_eq!(
            (kind.api_version(), kind.name()),
            ("storage.k8s.io/v1", "CSINode")
        );
        for text in [
            "ConfigMap",
            "v1/configmaps",
            "/Pod",
            "a/b/c/Pod",
            "../v1/Pod",
            "v1?x/Pod",
            "v1/",
        ] {
            assert_eq!(Kind::parse(text), None, "{text}");
        }
    }
}
