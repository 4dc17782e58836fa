//! Turns a YAML document into JSON text as it is parsed.
//!
//! A tree of values takes ten times the memory of its text, so a list is never held as one.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::json::drop_nulls;

/// A document or an item of a list, without the keys whose values are null.
pub struct Json(pub String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ToJson).map(Self)
    }
}

struct ToJson;

impl<'de> Visitor<'de> for ToJson {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<String, A::Error> {
        let mut members = Map::new();
        let mut items = None;
        while let Some(key) = map.next_key::<Value>()? {
            match key {
                Value::String(key) if key == "items" => items = map.next_value::<Option<Json>>()?,
                Value::String(key) => _ = members.insert(key, map.next_value()?),
                other => _ = members.insert(other.to_string(), map.next_value()?),
            }
        }
        let separator = if members.values().all(Value::is_null) {
            ""
        } else {
            ","
        };
        let mut members = Value::from(members);
        drop_nulls(&mut members);
        round_whole_numbers(&mut members);
        let members = members.to_string();
        let Some(Json(mut json)) = items else {
            return Ok(members);
        };
        json.insert_str(0, r#"{"items":"#);
        json.extend([separator, &members[1..]]);
        Ok(json)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<String, A::Error> {
        let mut json = String::from("[");
        while let Some(Json(item)) = items.next_element()? {
            let separator = if json.len() > 1 { "," } else { "" };
            json.extend([separator, &item]);
        }
        json.push(']');
        Ok(json)
    }

    fn visit_unit<E>(self) -> Result<String, E> {
        scalar(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<String, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<String, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<String, E> {
        scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<String, E> {
        scalar(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<String, E> {
        scalar(value)
    }
}

/// kubectl sends `3.0` and `1e3` as integers.
fn round_whole_numbers(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(round_whole_numbers),
        Value::Array(items) => items.iter_mut().for_each(round_whole_numbers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .filter(|it| it.fract() == 0.0 && it.abs() < 1e15)
            {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn scalar<E>(value: impl Into<Value>) -> Result<String, E> {
    Ok(value.into().to_string())
}
