//! Exact quantities. Shares of a device are added up, and must reach its capacity and no more.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Sub};

use berth_sdk::k8s::Quantity;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const NANOS_IN_UNIT: i128 = 1_000_000_000;

/// Amounts by the name of a capacity or a counter.
pub type Amounts = BTreeMap<String, Amount>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    nanos: i128,
    /// Whether it is written with `Ki`, `Mi` and so on.
    is_binary: bool,
}

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-');
        let Quantity(size) = Quantity::parse(unsigned.unwrap_or(text))?;
        // Apart, because the whole in billionths would have more digits than an f64 holds.
        let whole = (size.trunc() as i128).saturating_mul(NANOS_IN_UNIT);
        let nanos = whole.saturating_add((size.fract() * 1e9).round() as i128);
        Some(Self {
            nanos: if unsigned.is_some() { -nanos } else { nanos },
            is_binary: text.ends_with('i'),
        })
    }

    pub fn of_units(units: i64) -> Self {
        Self {
            nanos: i128::from(units) * NANOS_IN_UNIT,
            is_binary: false,
        }
    }

    /// None if it has a fraction, or is too large.
    pub fn units(self) -> Option<i64> {
        let is_whole = self.nanos % NANOS_IN_UNIT == 0;
        (self.nanos / NANOS_IN_UNIT)
            .try_into()
            .ok()
            .filter(|_| is_whole)
    }

    pub fn approximately(self) -> f64 {
        self.nanos as f64 / 1e9
    }

    /// The first amount from this one up that is `start` and a whole number of steps.
    pub fn rounded_up(self, start: Self, step: Self) -> Self {
        let short = (start - self)
            .nanos
            .checked_rem_euclid(step.nanos)
            .unwrap_or(0);
        Self {
            nanos: self.nanos.saturating_add(short),
            is_binary: step.is_binary,
        }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            ..self
        }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_sub(other.nanos),
            ..self
        }
    }
}

impl Ord for Amount {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Amount {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Amount {}

/// With the largest suffix that leaves a whole number.
impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (mut number, base, suffixes) = match self.units() {
            Some(units) if self.is_binary => (
                units.into(),
                1024,
                &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][..],
            ),
            Some(units) => (units.into(), 1000, &["", "k", "M", "G", "T", "P", "E"][..]),
            None => (self.nanos, 1000, &["n", "u", "m", ""][..]),
        };
        let mut power = 0;
        while number != 0 && number % base == 0 && power + 1 < suffixes.len() {
            number /= base;
            power += 1;
        }
        write!(formatter, "{number}{}", suffixes[power])
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            number => number.to_string(),
        };
        Self::parse(&text).ok_or_else(|| D::Error::custom(format!("{text} is not a quantity")))
    }
}

#[cfg(test)]
mod tests {
    use super::Amount;

    fn amount(text: &str) -> Amount {
        Amount::parse(text).unwrap()
    }

    #[test]
    fn sums_are_exact_and_keep_their_style() {
        assert_eq!(amount("100m") + amount("0.2"), amount("300m"));
        assert_eq!((amount("512Mi") + amount("1.5Gi")).to_string(), "2Gi");
        assert_eq!(
            (amount("12345678901") - amount("-99")).to_string(),
            "12345679k"
        );
        assert_eq!(amount("1.5").to_string(), "1500m");
    }

    #[test]
    fn rounding_goes_up_to_a_whole_step() {
        let rounded = |text| {
            amount(text)
                .rounded_up(amount("1Gi"), amount("2Gi"))
                .to_string()
        };
        assert_eq!(
            ["1Gi", "1025Mi", "3Gi", "4G"].map(rounded),
            ["1Gi", "3Gi", "3Gi", "5Gi"]
        );
    }
}
