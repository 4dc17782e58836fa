//! Running totals of resources.

use std::borrow::Cow;

use crate::Resources;

/// Wide enough for any number of `i64` amounts, so that removal undoes addition exactly.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Sums(Vec<(Cow<'static, str>, i128)>);

impl Sums {
    pub fn add(&mut self, resources: &Resources, sign: i128) {
        for (name, amount) in resources.entries() {
            let amount = sign * i128::from(*amount);
            match self.0.iter_mut().find(|(known, _)| known == name) {
                Some((_, total)) => *total += amount,
                None => self.0.push((name.clone(), amount)),
            }
        }
        self.0.retain(|(_, total)| *total != 0);
    }

    pub fn get(&self, resource: &str) -> i64 {
        self.0
            .iter()
            .find(|(name, _)| name == resource)
            .map_or(0, |(_, total)| saturate(*total))
    }

    pub fn to_resources(&self) -> Resources {
        self.0
            .iter()
            .map(|(name, total)| (name, saturate(*total)))
            .collect()
    }
}

pub(super) fn saturate(total: i128) -> i64 {
    i64::try_from(total).unwrap_or(i64::MAX)
}
