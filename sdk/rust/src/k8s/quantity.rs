use std::fmt;

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

/// An amount written as Kubernetes writes them: `500m`, `1.5Gi`, `2e3` or a plain number.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Quantity(pub f64);

impl Quantity {
    /// None unless it is well formed, finite and not negative.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('+').unwrap_or(text);
        let (number, suffix) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = [whole, fraction].concat().parse::<u128>().ok()? as f64;
        let position = |units: [&str; 6]| {
            units
                .iter()
                .position(|unit| *unit == suffix)
                .map(|at| at as i32 + 1)
        };
        let binary = position(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
        let exponent = match (suffix, position(["k", "M", "G", "T", "P", "E"])) {
            (_, Some(thousands)) => 3 * thousands,
            ("m", _) => -3,
            ("u", _) => -6,
            ("n", _) => -9,
            _ if suffix.is_empty() || binary.is_some() => 0,
            _ => suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(),
        } - fraction.len() as i32;
        // Dividing rounds once, where multiplying by a negative power would round twice.
        let scaled = digits * 1024_f64.powi(binary.unwrap_or(0));
        let power = 10_f64.powi(exponent.abs());
        let value = if exponent < 0 {
            scaled / power
        } else {
            scaled * power
        };
        value.is_finite().then_some(Self(value))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl Visitor<'_> for Quantity {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a quantity such as 500m or 1.5Gi")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Self::parse(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self, E> {
        Ok(Self(number as f64))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self, E> {
        Ok(Self(number))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::Quantity;

    /// The scheduler's own parser is tested on the same file.
    #[derive(Deserialize)]
    struct Vectors {
        valid: Vec<Valid>,
        malformed: Vec<String>,
        negative: Vec<String>,
    }

    #[derive(Deserialize)]
    struct Valid {
        text: String,
        float: Option<f64>,
    }

    fn vectors() -> Vectors {
        let json = include_str!("../../../../host/cluster/testdata/quantities.json");
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn every_suffix_scales_its_number() {
        for Valid { text, float } in vectors().valid {
            assert_eq!(Quantity::parse(&text), float.map(Quantity), "{text}");
        }
    }

    #[test]
    fn other_spellings_are_refused() {
        let vectors = vectors();
        for text in vectors.malformed.iter().chain(&vectors.negative) {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
