//! A YAML document that can say on which line each of its parts stands.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_path_to_error::{Path, Segment};
use serde_saphyr::Spanned;

use crate::{text, with_suggestion};

/// Each unknown key that is ignored costs one more pass over the file.
const MAX_STRAY_KEYS: usize = 100;

/// One message that names the file, the place and the cause.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn in_file(file: &str, cause: impl fmt::Display) -> Self {
        Self(format!("{file}: {cause}"))
    }
}

/// A parsed file.
pub(crate) struct Source {
    pub value: Value,
    pub root: Place,
}

/// A part of a file, by its path of keys and its line. Errors are made from it.
#[derive(Clone, Debug, Default)]
pub struct Place {
    file: Arc<str>,
    path: String,
    line: u64,
    outline: Arc<Outline>,
}

/// A name, path or address, with the place where it is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub name: String,
    pub place: Place,
}

/// Moving a line changes no meaning.
impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The keys or positions under a value, each with its line.
#[derive(Debug, Default)]
struct Outline(Vec<(String, u64, Arc<Outline>)>);

impl Source {
    /// Reads the first document.
    pub fn parse(file: &str, yaml: &str) -> Result<Self, Error> {
        fn first<T: DeserializeOwned>(file: &str, yaml: &str) -> Result<T, Error> {
            let options =
                serde_saphyr::options! { strict_booleans: true, budget: text::yaml_budget(yaml) };
            let documents =
                serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| {
                    match text::yaml_complaint(&error) {
                        (Some(line), cause) => Error(format!("{file}:{line}: {cause}")),
                        (None, cause) => Error::in_file(file, cause),
                    }
                })?;
            // A file that is being written is empty at first, and must not pass for the defaults.
            documents
                .into_iter()
                .next()
                .ok_or_else(|| Error::in_file(file, "it is empty; write {} for the defaults"))
        }
        let mut value: Value = first(file, yaml)?;
        let outline = Arc::new(first(file, yaml)?);
        let root = Place {
            file: file.into(),
            path: String::new(),
            line: 1,
            outline,
        };
        if !value.is_object() {
            return Err(root.error("expected a map of settings"));
        }
        drop_nulls(&mut value);
        Ok(Self { value, root })
    }
}

/// A key with no value means its default. A plugin's own configuration is passed on as it is.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.iter_mut()
                .filter(|(key, _)| *key != "config")
                .for_each(|(_, value)| drop_nulls(value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Place {
    /// The place of a key of the map that stands here.
    pub fn key(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        self.child(key, format!("{}{dot}{key}", self.path))
    }

    /// The place of an item of the list that stands here.
    pub fn item(&self, position: usize) -> Self {
        self.child(&position.to_string(), format!("{}[{position}]", self.path))
    }

    fn child(&self, key: &str, path: String) -> Self {
        let found = self.outline.0.iter().find(|(known, _, _)| known == key);
        let (line, outline) = found.map_or((self.line, Arc::default()), |(_, line, outline)| {
            (*line, outline.clone())
        });
        Self {
            file: self.file.clone(),
            path,
            line,
            outline,
        }
    }

    /// The same place, on the line of the first key of this name under it.
    pub fn near(&self, key: &str) -> Self {
        fn search(outline: &Outline, key: &str) -> Option<u64> {
            outline.0.iter().find_map(|(known, line, inner)| {
                if known == key {
                    Some(*line)
                } else {
                    search(inner, key)
                }
            })
        }
        Self {
            line: search(&self.outline, key).unwrap_or(self.line),
            ..self.clone()
        }
    }

    pub(crate) fn file(&self) -> &str {
        &self.file
    }

    /// An error of the form `FILE:LINE: PATH: CAUSE`.
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        let mut message = String::new();
        if !self.file.is_empty() {
            message += &format!("{}:{}: ", self.file, self.line);
        }
        if !self.path.is_empty() {
            message += &format!("{}: ", self.path);
        }
        Error(format!("{message}{cause}"))
    }

    /// Decodes the value that stands here.
    pub(crate) fn decode<T: DeserializeOwned>(&self, value: &Value) -> Result<T, Error> {
        serde_path_to_error::deserialize(value).map_err(|error| self.complaint(&error))
    }

    /// Vela ignores unknown keys. Here they are warnings, unless one looks like a typo.
    pub(crate) fn decode_leniently<T: DeserializeOwned>(
        &self,
        value: &Value,
        warnings: &mut Vec<Error>,
    ) -> Result<T, Error> {
        let mut value = value.clone();
        loop {
            let error = match serde_path_to_error::deserialize(&value) {
                Ok(decoded) => return Ok(decoded),
                Err(error) => error,
            };
            let complaint = self.complaint(&error);
            let is_stray = error.inner().to_string().starts_with("unknown field")
                && !complaint.0.contains("did you mean");
            if !is_stray
                || warnings.len() >= MAX_STRAY_KEYS
                || remove(&mut value, error.path()).is_none()
            {
                return Err(complaint);
            }
            warnings.push(
                self.at(error.path())
                    .error("this key is unknown, and is ignored"),
            );
        }
    }

    fn at(&self, path: &Path) -> Self {
        path.iter()
            .fold(self.clone(), |place, segment| match segment {
                Segment::Seq { index } => place.item(*index),
                Segment::Map { key } => place.key(key),
                _ => place,
            })
    }

    fn complaint(&self, error: &serde_path_to_error::Error<serde_json::Error>) -> Error {
        let cause = with_suggestion(&error.inner().to_string()).0;
        self.at(error.path())
            .error(cause.replace("expected u32", "expected a whole number of 0 or more"))
    }
}

fn remove(value: &mut Value, path: &Path) -> Option<Value> {
    let mut segments = path.iter();
    let Some(Segment::Map { key }) = segments.next_back() else {
        return None;
    };
    let parent = segments.try_fold(value, |value, segment| match segment {
        Segment::Seq { index } => value.get_mut(index),
        Segment::Map { key } => value.get_mut(key),
        _ => None,
    });
    parent?.as_object_mut()?.remove(key)
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($scalar:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((
                self.0.len().to_string(),
                item.referenced.line(),
                Arc::new(item.value),
            ));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = map.next_entry::<Spanned<String>, Self>()? {
            self.0
                .push((key.value, key.referenced.line(), Arc::new(inner)));
        }
        Ok(self)
    }
}
