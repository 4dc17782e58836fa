//! The devices that a search has picked so far, and whether one more can join them.

use std::rc::Rc;

use super::candidates::Slot;
use crate::amount::{Amount, Amounts};
use crate::capacity;
use crate::claim::{Alternative, Constraint};
use crate::pools::Pool;
use crate::problem::Problem;
use crate::slice::Device;

/// One device for one request. The numbers are positions in the problem and in the node's pools.
pub struct Pick {
    pub claim: usize,
    pub request: usize,
    pub alternative: usize,
    pub pool: usize,
    pub offer: usize,
    /// What it takes of a device that claims can share.
    pub share: Option<Amounts>,
    /// False for a shared device that draws on its counters already.
    uses_counters: bool,
}

/// Why a device cannot be picked.
pub enum Refusal {
    Unavailable,
    Constraint,
}

pub struct Picks<'a> {
    problem: &'a Problem,
    pools: &'a [Rc<Pool>],
    picks: Vec<Pick>,
}

impl<'a> Picks<'a> {
    pub fn new(problem: &'a Problem, pools: &'a [Rc<Pool>]) -> Self {
        Self {
            problem,
            pools,
            picks: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.picks.len()
    }

    pub fn count_in(&self, claim: usize) -> usize {
        self.picks.iter().filter(|pick| pick.claim == claim).count()
    }

    pub fn push(&mut self, pick: Pick) {
        self.picks.push(pick);
    }

    pub fn pop(&mut self) {
        self.picks.pop();
    }

    pub fn take(&mut self) -> Vec<Pick> {
        std::mem::take(&mut self.picks)
    }

    /// Whether an earlier pick has the device to itself. Admin access yields only to its own claim.
    pub fn excludes(&self, slot: &Slot, option: usize, pool: usize, offer: usize) -> bool {
        let is_admin = slot.options[option].alternative.admin_access;
        self.of_device(pool, offer)
            .any(|pick| pick.share.is_none() && (!is_admin || pick.claim == slot.claim))
    }

    /// The pick of a device whose selectors match, if nothing stands against it.
    pub fn check(
        &self,
        slot: &Slot,
        option: usize,
        pool: usize,
        offer: usize,
    ) -> Result<Pick, Refusal> {
        let features = self.problem.features;
        let alternative = slot.options[option].alternative;
        let device = self.pools[pool].device(offer);
        let usage = &self.pools[pool].offers[offer];
        let is_shareable = features.consumable_capacity && device.allow_multiple_allocations;
        // Claims may still share a device that its driver no longer offers for sharing.
        let is_in_use = usage.is_taken || (usage.shared.is_some() && !is_shareable);
        if (is_in_use && !alternative.admin_access)
            || self.excludes(slot, option, pool, offer)
            || device.is_unsupported()
            || (features.taints && self.is_repelled(alternative, &self.pools[pool], device))
        {
            return Err(Refusal::Unavailable);
        }

        let mut share = None;
        if is_shareable || (features.consumable_capacity && alternative.capacity.is_some()) {
            let wanted =
                capacity::share(alternative, &device.capacity).ok_or(Refusal::Unavailable)?;
            let mut shares = vec![&wanted];
            shares.extend(usage.shared.as_deref());
            shares.extend(
                self.of_device(pool, offer)
                    .filter_map(|pick| pick.share.as_ref()),
            );
            if !capacity::holds(&device.capacity, &shares) {
                return Err(Refusal::Unavailable);
            }
            share = is_shareable.then_some(wanted);
        }

        let is_shared_already = is_shareable
            && (usage.shared.is_some() || self.of_device(pool, offer).next().is_some());
        let uses_counters = !device.consumes_counters.is_empty() && !is_shared_already;
        if uses_counters && !(features.partitions && self.has_counters_for(pool, device)) {
            return Err(Refusal::Unavailable);
        }

        let constraints = self.problem.claims[slot.claim].constraints.iter();
        let mut binding =
            constraints.filter(|it| slot.request.is_covered(alternative, &it.requests));
        if !binding.all(|constraint| self.keeps(constraint, slot.claim, device)) {
            return Err(Refusal::Constraint);
        }
        Ok(Pick {
            claim: slot.claim,
            request: slot.position,
            alternative: option,
            pool,
            offer,
            share,
            uses_counters,
        })
    }

    fn of_device(&self, pool: usize, offer: usize) -> impl Iterator<Item = &Pick> {
        self.picks
            .iter()
            .filter(move |pick| (pick.pool, pick.offer) == (pool, offer))
    }

    fn device(&self, pick: &Pick) -> &Device {
        self.pools[pick.pool].device(pick.offer)
    }

    fn is_repelled(&self, alternative: &Alternative, pool: &Pool, device: &Device) -> bool {
        let rules = self.problem.taint_rules.iter();
        let rules = rules.filter(|rule| {
            rule.selects(&pool.inventory.driver, &pool.inventory.name, &device.name)
        });
        let mut taints = device.taints.iter().chain(rules.map(|rule| &rule.taint));
        taints.any(|taint| taint.repels(&alternative.tolerations))
    }

    /// Whether the pool's counters cover this device beside the picked ones.
    fn has_counters_for(&self, pool: usize, device: &Device) -> bool {
        let rivals = self
            .picks
            .iter()
            .filter(|pick| pick.pool == pool && pick.uses_counters);
        let devices: Vec<&Device> = rivals
            .map(|pick| self.device(pick))
            .chain([device])
            .collect();
        let counters = &self.pools[pool].counters;
        let is_covered = |set: &String, name: &String| {
            let sets = devices.iter().flat_map(|device| &device.consumes_counters);
            let drawn = sets
                .filter(|it| it.name == *set)
                .filter_map(|it| it.counters.get(name));
            let sum = drawn.fold(Amount::default(), |sum, counter| sum + counter.value);
            counters
                .free
                .get(&(set.clone(), name.clone()))
                .is_none_or(|free| sum <= *free)
        };
        let mut sets = device.consumes_counters.iter();
        !counters.is_overdrawn
            && sets.all(|set| set.counters.keys().all(|name| is_covered(&set.name, name)))
    }

    /// Whether a constraint still holds if the device joins those that it covers.
    fn keeps(&self, constraint: &Constraint, claim: usize, device: &Device) -> bool {
        let name = constraint
            .match_attribute
            .as_ref()
            .or(constraint.distinct_attribute.as_ref());
        let Some((name, value)) =
            name.and_then(|name| Some((name, device.subject.attribute(name)?)))
        else {
            return false;
        };
        let is_covered = |pick: &&Pick| {
            let request = &self.problem.claims[pick.claim].requests[pick.request];
            pick.claim == claim
                && request.is_covered(
                    &request.alternatives()[pick.alternative],
                    &constraint.requests,
                )
        };
        let mut others = self
            .picks
            .iter()
            .filter(is_covered)
            .map(|pick| self.device(pick).subject.attribute(name));
        match constraint.match_attribute {
            Some(_) => others.next().is_none_or(|other| other == Some(value)),
            None => others.all(|other| other != Some(value)),
        }
    }
}
