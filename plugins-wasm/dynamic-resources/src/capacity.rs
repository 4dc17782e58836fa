//! Consumable capacity: how much of a device a request takes.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::amount::{Amount, Amounts};
use crate::claim::Alternative;

/// Those of one device, by name.
pub type Capacities = BTreeMap<String, Capacity>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    pub value: Amount,
    request_policy: Option<Box<Policy>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    default: Option<Amount>,
    /// In rising order.
    valid_values: Vec<Amount>,
    valid_range: Option<Range>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    min: Amount,
    max: Option<Amount>,
    step: Option<Amount>,
}

/// What a request takes of each of a device's capacities. None if even an unused device is too small.
pub fn share(request: &Alternative, capacities: &Capacities) -> Option<Amounts> {
    let wanted = request.capacity.as_ref().map(|it| &it.requests);
    if wanted.is_some_and(|wanted| wanted.keys().any(|name| !capacities.contains_key(name))) {
        return None;
    }
    let take = |(name, capacity): (&String, &Capacity)| {
        let amount = capacity.granted(wanted.and_then(|wanted| wanted.get(name)).copied())?;
        (Amount::default()..=capacity.value)
            .contains(&amount)
            .then(|| (name.clone(), amount))
    };
    capacities.iter().map(take).collect()
}

/// Whether a device can hold all of these shares at once.
pub fn holds(capacities: &Capacities, shares: &[&Amounts]) -> bool {
    capacities.iter().all(|(name, capacity)| {
        let amounts = shares.iter().filter_map(|share| share.get(name));
        amounts.fold(Amount::default(), |sum, amount| sum + *amount) <= capacity.value
    })
}

impl Capacity {
    /// The least amount that the policy allows, and that covers the request.
    fn granted(&self, wanted: Option<Amount>) -> Option<Amount> {
        let Some(policy) = &self.request_policy else {
            return wanted.or(Some(self.value));
        };
        let Some(wanted) = wanted else {
            return policy.default.or(Some(self.value));
        };
        if let Some(Range { min, max, step }) = policy.valid_range {
            let amount = match step {
                Some(step) if wanted >= min => wanted.rounded_up(min, step),
                _ => wanted.max(min),
            };
            return max.is_none_or(|max| amount <= max).then_some(amount);
        }
        if policy.valid_values.is_empty() {
            return Some(wanted);
        }
        policy
            .valid_values
            .iter()
            .copied()
            .find(|valid| *valid >= wanted)
    }
}
