//! An object's JSON text, and ways to find a field in it without decoding the rest.
//!
//! Text takes far less memory than a tree of values, and is the form in which plugins receive it.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Path;

const SECTIONS: [&str; 3] = ["metadata", "spec", "status"];
/// Keeps every offset within a `u32`. The API server stores at most 1.5 MiB.
const MAX_BYTES: usize = 256 << 20;

/// An object's JSON, with the position of each member of `metadata`, `spec` and `status`.
///
/// Plugins read a few dozen such members for each pod, and the positions spare a scan for each.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Document {
    text: Box<str>,
    members: Box<[Member]>,
    /// The range of `members` for each of `SECTIONS`.
    sections: [(u32, u32); 3],
}

/// Offsets into `"key":value`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Member {
    key: u32,
    value: u32,
    end: u32,
}

impl Document {
    /// Keeps everything but `metadata.managedFields`.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        // Server-side apply's bookkeeping is often half of an object, and of no use here.
        Self::parse_without(json, |section, key| {
            (section, key) == ("metadata", "managedFields")
        })
    }

    /// Leaves out each member for which `omit(section, key)` is true.
    pub fn parse_without(
        json: &str,
        omit: impl Fn(&str, &str) -> bool,
    ) -> serde_json::Result<Self> {
        if json.len() > MAX_BYTES {
            return Err(serde::de::Error::custom(
                "the object is larger than 256 MiB",
            ));
        }
        let mut text = String::with_capacity(json.len());
        let mut members = Vec::with_capacity(32);
        let mut sections = [(0, 0); 3];
        text.push('{');
        for (name, value) in Members::parse(json)? {
            push_key(&mut text, &name);
            let section = SECTIONS.iter().position(|section| *section == name);
            let Some(section) = section.filter(|_| value.starts_with('{')) else {
                text.push_str(value);
                continue;
            };
            let first = members.len() as u32;
            text.push('{');
            for (key, value) in Members::parse(value)?.filter(|(key, _)| !omit(&name, key)) {
                let key = push_key(&mut text, &key);
                let start = text.len() as u32;
                text.push_str(value);
                members.push(Member {
                    key,
                    value: start,
                    end: text.len() as u32,
                });
            }
            text.push('}');
            sections[section] = (first, members.len() as u32);
        }
        text.push('}');
        Ok(Self {
            text: text.into(),
            members: members.into(),
            sections,
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The JSON of a member of `metadata`, `spec` or `status`, unless it is absent or null.
    pub fn member(&self, section: &str, key: &str) -> Option<&str> {
        let section = SECTIONS.iter().position(|name| *name == section)?;
        let (first, end) = self.sections[section];
        let members = &self.members[first as usize..end as usize];
        // If a key is repeated, the last one counts.
        let found = members
            .iter()
            .rfind(|member| self.key_of(member) == key.as_bytes())?;
        let json = &self.text[found.value as usize..found.end as usize];
        (json != "null").then_some(json)
    }

    fn key_of(&self, member: &Member) -> &[u8] {
        let end = member.value as usize - "\":".len();
        &self.text.as_bytes()[member.key as usize..end]
    }

    /// The JSON at a path, unless it is absent or null.
    pub fn get(&self, path: Path<'_>) -> Option<&str> {
        let mut rest = path;
        match (rest.next(), rest.next()) {
            (Some(section), Some(key)) if SECTIONS.contains(&section) => {
                descend(self.member(section, key)?, rest)
            }
            _ => descend(&self.text, path),
        }
    }

    /// Whether a section is present as something other than a map.
    pub fn has_malformed(&self, section: &str) -> bool {
        let indexed = SECTIONS
            .iter()
            .zip(self.sections)
            .any(|(name, (first, end))| *name == section && first < end);
        !indexed
            && self
                .get(Path::new(section))
                .is_some_and(|json| !json.starts_with('{'))
    }

    /// The JSON after a merge patch.
    pub fn patched(&self, patch: &Value) -> serde_json::Result<String> {
        let mut value = serde_json::from_str(&self.text)?;
        json_patch::merge(&mut value, patch);
        Ok(value.to_string())
    }
}

/// Appends `"key":` to an open object, and returns where the key's text starts.
fn push_key(text: &mut String, key: &str) -> u32 {
    if !text.ends_with('{') {
        text.push(',');
    }
    let start = text.len() as u32 + 1;
    if key.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        text.extend(["\"", key, "\""]);
    } else {
        text.push_str(&Value::from(key).to_string());
    }
    text.push(':');
    start
}

/// The JSON at a path within `json`, unless it is absent or null.
pub(crate) fn descend<'a>(json: &'a str, mut path: Path<'_>) -> Option<&'a str> {
    let child = |json, wanted| {
        Members::parse(json)
            .ok()?
            .rfind(|(key, _)| key == wanted)
            .map(|(_, json)| json)
    };
    path.try_fold(json, child).filter(|json| *json != "null")
}

/// A value in the form that plugins receive: a string without its quotes, anything else as JSON.
pub(crate) fn unquoted(json: &str) -> Cow<'_, str> {
    if json.starts_with('"')
        && let Ok(Text(text)) = serde_json::from_str(json)
    {
        return text;
    }
    Cow::Borrowed(json)
}

/// Like [`unquoted`], but equal values get the same text, whatever their spacing and key order.
pub(crate) fn canonical(json: &str) -> Cow<'_, str> {
    if json.starts_with(['{', '['])
        && let Ok(mut value) = serde_json::from_str::<Value>(json)
    {
        value.sort_all_objects();
        return Cow::Owned(value.to_string());
    }
    unquoted(json)
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// The members of a JSON object, in order, with their values left undecoded.
#[derive(Debug, Default)]
pub(crate) struct Members<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Members<'a> {
    fn parse(json: &'a str) -> serde_json::Result<std::vec::IntoIter<(Cow<'a, str>, &'a str)>> {
        serde_json::from_str(json).map(|Members(members)| members.into_iter())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect;

        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(16);
                while let Some((Text(key), value)) = map.next_entry::<Text, &RawValue>()? {
                    members.push((key, value.get()));
                }
                Ok(Members(members))
            }
        }

        deserializer.deserialize_map(Collect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = r#"{"kind": "Pod", "data": {"a.b": "x\ny"}, "status": "Odd",
        "metadata": {"managedFields": [1], "labels": {"a.b/c": "d"}, "uid": null, "we\"ird": 1}}"#;

    #[test]
    fn paths_reach_inside_and_outside_the_indexed_sections() {
        let document = Document::parse(JSON).unwrap();
        let get = |path| document.get(Path::new(path)).map(unquoted);
        assert_eq!(get("metadata.labels[a.b/c]").unwrap(), "d");
        assert_eq!(get("data[a.b]").unwrap(), "x\ny");
        assert_eq!(get("status").unwrap(), "Odd");
        for absent in [
            "metadata.uid",
            "metadata.managedFields",
            "spec.x",
            "kind.x",
            "status.phase",
        ] {
            assert_eq!(get(absent), None, "{absent}");
        }
    }

    #[test]
    fn only_managed_fields_are_lost() {
        let mut expected: Value = serde_json::from_str(JSON).unwrap();
        expected["metadata"]
            .as_object_mut()
            .unwrap()
            .remove("managedFields");
        let kept: Value = serde_json::from_str(Document::parse(JSON).unwrap().text()).unwrap();
        assert_eq!(kept, expected);
    }

    #[test]
    fn equal_values_have_one_canonical_spelling() {
        assert_eq!(canonical(r#"[ {"b": 1, "a": 2} ]"#), r#"[{"a":2,"b":1}]"#);
    }
}
