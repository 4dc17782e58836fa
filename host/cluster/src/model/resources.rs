//! Lists of resources: exact [`Quantities`] while a pod's requests are added up, and rounded
//! [`Resources`] from then on.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::decode::Decoder;
use super::document::{Members, unquoted};
use super::quantity::Quantity;

/// Amounts by resource name: millicores for `cpu`, whole units otherwise. Zeros are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Box<[(Cow<'static, str>, i64)]>);

impl Resources {
    /// 0 for a resource that is not listed.
    pub fn get(&self, name: &str) -> i64 {
        self.iter()
            .find(|(known, _)| *known == name)
            .map_or(0, |(_, amount)| amount)
    }

    /// A quantity such as `500m`, in the unit of this resource. None if it is not one.
    pub fn amount(resource: &str, quantity: &str) -> Option<i64> {
        Some(Quantity::parse(quantity).ok()?.amount(resource))
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, amount)| (&**name, *amount))
    }

    pub(crate) fn entries(&self) -> &[(Cow<'static, str>, i64)] {
        &self.0
    }
}

impl<Text: AsRef<str>> FromIterator<(Text, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Text, i64)>>(amounts: I) -> Self {
        let amounts = amounts.into_iter().filter(|(_, amount)| *amount > 0);
        let mut amounts: Box<[_]> = amounts
            .map(|(name, amount)| (shared_name(name.as_ref()), amount))
            .collect();
        amounts.sort_unstable();
        Self(amounts)
    }
}

impl<'de> serde::Deserialize<'de> for Resources {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amounts = BTreeMap::<String, i64>::deserialize(deserializer)?;
        Ok(amounts.into_iter().collect())
    }
}

impl serde::Serialize for Resources {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Exact quantities by resource name. Unlike `Resources`, it tells zero from absent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quantities(Vec<(Cow<'static, str>, Quantity)>);

impl Quantities {
    /// Bad entries are reported under `path` and left out.
    pub fn decode(members: &Members, decoder: &mut Decoder, path: impl Fn() -> String) -> Self {
        let mut quantities = Self::default();
        for (name, json) in members.0.iter().filter(|(_, json)| *json != "null") {
            match Quantity::parse(&unquoted(json)) {
                Ok(quantity) => *quantities.entry(name) = quantity,
                Err(error) => decoder.report(format!("{}.{name}", path()), error),
            }
        }
        quantities
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has more of any resource.
    pub fn exceeds(&self, other: &Self) -> bool {
        let of_other = |wanted| {
            other
                .iter()
                .find(|(name, _)| *name == wanted)
                .unwrap_or_default()
                .1
        };
        self.iter()
            .any(|(name, quantity)| quantity > of_other(name))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| known == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, quantity)| (&**name, *quantity))
    }

    /// The quantity of a resource, which is added as zero if it is absent.
    pub fn entry(&mut self, name: &str) -> &mut Quantity {
        let position = match self.0.binary_search_by(|(known, _)| (**known).cmp(name)) {
            Ok(position) => position,
            Err(position) => {
                self.0
                    .insert(position, (shared_name(name), Quantity::default()));
                position
            }
        };
        &mut self.0[position].1
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, Quantity::plus);
    }

    /// Takes the larger of the two quantities, for each resource.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, quantity) in other.iter() {
            let entry = self.entry(name);
            *entry = operation(*entry, quantity);
        }
    }

    /// Rounds each quantity up to its resource's unit.
    pub fn round(self) -> Resources {
        let amounts = self.0.into_iter().map(|(name, quantity)| {
            let amount = quantity.amount(&name);
            (name, amount)
        });
        Resources(amounts.filter(|(_, amount)| *amount > 0).collect())
    }
}

/// Spares an allocation for the names that nearly every object has.
fn shared_name(name: &str) -> Cow<'static, str> {
    let common = ["cpu", "memory", "pods", "ephemeral-storage"]
        .into_iter()
        .find(|common| *common == name);
    common.map_or_else(|| Cow::Owned(name.to_owned()), Cow::Borrowed)
}
