//! The sizes that a container or a pod has during an in-place resize.

use serde::Deserialize;

use super::container::Requirements;
use super::decode::{Decoder, or_default};
use super::document::{Members, Text};
use super::resources::Quantities;

/// What the kubelet says that a container has.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct Status<'a> {
    pub name: Text<'a>,
    pub resources: Option<Requirements<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub allocated_resources: Members<'a>,
}

/// The requests of a container or a pod. Until a resize ends, its node may have to honour any.
#[derive(Default)]
pub(super) struct Sizes {
    pub wanted: Quantities,
    /// What the kubelet has admitted. Empty if it has not said.
    pub allocated: Quantities,
    /// What the runtime enforces.
    pub actual: Option<Quantities>,
}

impl Sizes {
    pub fn decode(wanted: Quantities, status: Option<&Status>, decoder: &mut Decoder) -> Self {
        let Some(status) = status else {
            return Self {
                wanted,
                ..Self::default()
            };
        };
        let path = || match &*status.name.0 {
            "" => "status".into(),
            name => format!("status of container {name}"),
        };
        let actual = status.resources.as_ref();
        Self {
            wanted,
            actual: actual.map(|actual| Quantities::decode(&actual.requests, decoder, path)),
            allocated: Quantities::decode(&status.allocated_resources, decoder, path),
        }
    }

    /// Whether the kubelet reports more of any resource than this.
    pub fn status_exceeds(&self, quantities: &Quantities) -> bool {
        self.actual
            .iter()
            .chain([&self.allocated])
            .any(|held| held.exceeds(quantities))
    }

    /// The largest of the three. A size that the kubelet has refused is never granted, and does not count.
    pub fn largest(&self, is_infeasible: bool) -> Quantities {
        let Some(mut held) = self.actual.clone() else {
            return self.wanted.clone();
        };
        held.raise_to(&self.allocated);
        if !is_infeasible {
            held.raise_to(&self.wanted);
        }
        held
    }

    /// What the kubelet has admitted, or else what it is going to.
    pub fn admitted(&self, is_infeasible: bool) -> Quantities {
        if self.allocated.is_empty() && !is_infeasible {
            return self.wanted.clone();
        }
        self.allocated.clone()
    }

    /// What the runtime enforces, or else what it is going to.
    pub fn enforced(&self, is_infeasible: bool) -> Quantities {
        let actual = self.actual.clone().filter(|actual| !actual.is_empty());
        actual.unwrap_or_else(|| self.admitted(is_infeasible))
    }
}
