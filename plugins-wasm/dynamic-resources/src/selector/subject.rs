//! A device as selectors see it: the variable `device`.

use std::collections::BTreeMap;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::traits::{self, Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelBool, CelInt, CelString, MAP_TYPE, Type};
use cel::common::value::{CowVal, Val};
use serde::Deserialize;

use super::version::Version;
use crate::amount::Amount;

#[derive(Default)]
pub struct Subject(Table);

/// An attribute as a slice writes it. It has one of these.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attribute {
    int: Option<i64>,
    bool: Option<bool>,
    string: Option<String>,
    version: Option<String>,
}

/// Two of these are equal if they have the same type and are written alike, as constraints require.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Int(CelInt),
    Bool(CelBool),
    Text(CelString<'static>),
    Version(Box<Version>),
    Quantity(Box<Amount>),
    Table(Table),
}

/// A small map, which is cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    entries: Arc<[(CelString<'static>, Field)]>,
    /// For the tables of domains, in which an unknown one stands for an empty map.
    has_every_key: bool,
}

impl Subject {
    pub fn new(
        driver: &str,
        attributes: BTreeMap<String, Attribute>,
        capacities: impl Iterator<Item = (String, Amount)>,
        is_shareable: bool,
    ) -> Self {
        let attributes = attributes
            .into_iter()
            .filter_map(|(name, attribute)| Some((name, attribute.into_field()?)));
        let capacities = capacities.map(|(name, amount)| (name, Field::Quantity(Box::new(amount))));
        let entries = [
            ("attributes", by_domain(driver, attributes)),
            ("capacity", by_domain(driver, capacities)),
            ("driver", Field::Text(driver.to_owned().into())),
            ("allowMultipleAllocations", Field::Bool(is_shareable.into())),
        ];
        Self(Table {
            entries: entries.map(|(key, field)| (key.into(), field)).into(),
            has_every_key: false,
        })
    }

    /// The attribute with a name like `DOMAIN/NAME`.
    pub fn attribute(&self, name: &str) -> Option<&Field> {
        let (domain, name) = name.split_once('/')?;
        self.0.table("attributes")?.table(domain)?.field(name)
    }

    pub fn variable(&self) -> Box<dyn Val> {
        Box::new(self.0.clone())
    }
}

/// A name without `DOMAIN/` is in the driver's domain.
fn by_domain(driver: &str, fields: impl Iterator<Item = (String, Field)>) -> Field {
    let mut domains: Vec<(String, Vec<(CelString, Field)>)> = Vec::new();
    for (name, field) in fields {
        let (domain, name) = name.split_once('/').unwrap_or((driver, &name));
        let entry = (name.to_owned().into(), field);
        match domains.iter_mut().find(|(known, _)| known == domain) {
            Some((_, entries)) => entries.push(entry),
            None => domains.push((domain.into(), vec![entry])),
        }
    }
    let table = |entries: Vec<_>| {
        Field::Table(Table {
            entries: entries.into(),
            has_every_key: false,
        })
    };
    let entries = domains
        .into_iter()
        .map(|(domain, entries)| (domain.into(), table(entries)));
    Field::Table(Table {
        entries: entries.collect(),
        has_every_key: true,
    })
}

impl Attribute {
    fn into_field(self) -> Option<Field> {
        let version = || {
            Some(Field::Version(Box::new(
                Version::parse(self.version.as_deref()?).ok()?,
            )))
        };
        let number = self.int.map(|int| Field::Int(int.into()));
        let flag = self.bool.map(|flag| Field::Bool(flag.into()));
        number
            .or(flag)
            .or_else(version)
            .or(self.string.map(|text| Field::Text(text.into())))
    }
}

impl Field {
    fn as_val(&self) -> &(dyn Val + 'static) {
        match self {
            Self::Int(value) => value,
            Self::Bool(value) => value,
            Self::Text(value) => value,
            Self::Version(value) => &**value,
            Self::Quantity(value) => &**value,
            Self::Table(value) => value,
        }
    }
}

impl Table {
    fn field(&self, key: &str) -> Option<&Field> {
        let entry = self.entries.iter().find(|(known, _)| known.inner() == key);
        entry.map(|(_, field)| field)
    }

    fn table(&self, key: &str) -> Option<&Self> {
        match self.field(key)? {
            Field::Table(table) => Some(table),
            _ => None,
        }
    }
}

fn text_of(key: &dyn Val) -> &str {
    key.downcast_ref::<CelString>()
        .map_or("", |key| key.inner())
}

impl Val for Table {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        let has = |(key, field): &(CelString, Field)| {
            let theirs = other.as_indexer().and_then(|other| other.get(key).ok());
            theirs.is_some_and(|theirs| field.as_val().equals(theirs.as_ref()))
        };
        other.get_type() == self.get_type()
            && other.as_sizer().is_some_and(|it| it.size() == self.size())
            && self.entries.iter().all(has)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}

impl Container for Table {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        Ok(self.field(text_of(key)).is_some())
    }
}

impl Indexer for Table {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        match self.field(text_of(key)) {
            Some(field) => Ok(CowVal::Borrowed(field.as_val())),
            None if self.has_every_key => Ok(CowVal::owned(Self::default())),
            None => Err(ExecutionError::no_such_key(text_of(key))),
        }
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(key).map(CowVal::into_owned)
    }
}

impl Sizer for Table {
    fn size(&self) -> CelInt {
        (self.entries.len() as i64).into()
    }
}

struct Keys<'b>(std::slice::Iter<'b, (CelString<'static>, Field)>);

impl<'b, 'v> traits::Iterator<'b, 'v> for Keys<'b> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        Some(&self.0.next()?.0)
    }
}

impl Iterable for Table {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        Box::new(Keys(self.entries.iter()))
    }
}
