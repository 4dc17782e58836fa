//! Parses resource quantities such as `500m` and `1.5Gi`, exactly.
//!
//! The Rust SDK has a parser of its own, which gives plugins an `f64`. The tests of both read
//! `testdata/quantities.json` in this crate.

/// A Kubernetes quantity in billionths, its finest unit, so that sums round only once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quantity(u128);

/// Why a text is not an amount of a resource.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0:?} is not a quantity; write it like 500m, 2, 1.5Gi or 1e6")]
    Malformed(String),
    #[error("{0:?} is negative")]
    Negative(String),
}

const NANOS: u128 = 1_000_000_000;
/// More digits than this cannot change an `i64`, and would overflow when scaled by 2^60.
const MAX_MANTISSA: u128 = 10_u128.pow(19);

impl Quantity {
    pub const fn millis(count: u128) -> Self {
        Self(count * (NANOS / 1000))
    }

    pub const fn units(count: u128) -> Self {
        Self(count * NANOS)
    }

    /// Rounds up to a billionth, and saturates if the quantity is too large.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let malformed = || Error::Malformed(text.to_owned());
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let length = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(length);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(malformed());
        }
        let (power_of_two, power_of_ten) = scale(suffix).ok_or_else(malformed)?;

        // In billionths, the value is mantissa × 2^power_of_two × 10^exponent.
        let mut exponent = i64::from(power_of_ten) + 9 - fraction.len() as i64;
        let mut mantissa = 0_u128;
        let mut inexact = false;
        for digit in whole.bytes().chain(fraction.bytes()) {
            if mantissa < MAX_MANTISSA {
                mantissa = mantissa * 10 + u128::from(digit - b'0');
            } else {
                exponent += 1;
                inexact |= digit != b'0';
            }
        }
        if mantissa > 0 && trimmed.starts_with('-') {
            return Err(Error::Negative(text.to_owned()));
        }
        let mantissa = (mantissa + u128::from(inexact)) << power_of_two;
        let factor = 10_u128.saturating_pow(exponent.unsigned_abs().min(64) as u32);
        Ok(Self(if exponent < 0 {
            mantissa.div_ceil(factor)
        } else {
            mantissa.saturating_mul(factor)
        }))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Rounded up to millicores for `cpu`, and to whole units for any other resource.
    pub fn amount(self, resource: &str) -> i64 {
        let unit = if resource == "cpu" {
            NANOS / 1000
        } else {
            NANOS
        };
        i64::try_from(self.0.div_ceil(unit)).unwrap_or(i64::MAX)
    }
}

/// A suffix as powers of two and of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(step) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * (step as u32 + 1), 0));
    }
    match DECIMAL.iter().position(|known| *known == suffix) {
        Some(step) => Some((0, 3 * step as i32 - 9)),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    struct Vectors {
        valid: Vec<Valid>,
        malformed: Vec<String>,
        negative: Vec<String>,
    }

    #[derive(Deserialize)]
    struct Valid {
        text: String,
        millis: i64,
        units: i64,
    }

    fn vectors() -> Vectors {
        serde_json::from_str(include_str!("../../testdata/quantities.json")).unwrap()
    }

    #[test]
    fn quantities_round_up_to_the_resources_unit() {
        for Valid {
            text,
            millis,
            units,
        } in vectors().valid
        {
            let quantity = Quantity::parse(&text).unwrap();
            assert_eq!(quantity.amount("cpu"), millis, "{text}");
            assert_eq!(quantity.amount("memory"), units, "{text}");
        }
    }

    #[test]
    fn other_spellings_are_refused() {
        for text in vectors().malformed {
            assert_eq!(Quantity::parse(&text), Err(Error::Malformed(text)));
        }
        for text in vectors().negative {
            assert_eq!(Quantity::parse(&text), Err(Error::Negative(text)));
        }
    }
}
