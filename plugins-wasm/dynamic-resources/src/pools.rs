//! The pools that a node can reach, with what is in use of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use berth_sdk::{Result, host, objects};
use serde::Deserialize;

use crate::amount::{Amount, Amounts};
use crate::budget::{Exhausted, Steps};
use crate::claim::{Allocated, CLAIM};
use crate::features::Features;
use crate::selector::{self, Key, Match, Matches};
use crate::slice::{Device, SLICE, Slice};

/// An item of the host's column `devicePools`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Reached {
    driver: String,
    pool: String,
    /// It changes with any of the pool's slices.
    pub stamp: i64,
    /// By slice: the devices that the node can reach, if not all.
    slices: BTreeMap<String, Option<Vec<String>>>,
}

/// Every slice of a pool, in order of name.
pub struct Inventory {
    pub driver: String,
    pub name: String,
    slices: Vec<Slice>,
    /// How many slices each generation has.
    generations: BTreeMap<i64, usize>,
}

/// What claims hold of a pool, by device.
#[derive(Default)]
pub struct Usage {
    taken: BTreeSet<String>,
    shared: BTreeMap<String, Rc<Amounts>>,
    /// By generation. They are the same for every node, so they are worked out once.
    counters: RefCell<BTreeMap<i64, std::result::Result<Rc<Counters>, String>>>,
}

/// What allocated devices, on any node, have left of a pool's counters.
#[derive(Default)]
pub struct Counters {
    /// By the counter's set and its name.
    pub free: BTreeMap<(String, String), Amount>,
    pub is_overdrawn: bool,
}

/// A pool as one node sees it.
pub struct Pool {
    pub inventory: Rc<Inventory>,
    pub state: State,
    pub offers: Vec<Offer>,
    pub counters: Rc<Counters>,
    /// Among the offers that are free, and among all.
    matches: RefCell<[Matches; 2]>,
}

#[derive(PartialEq)]
pub enum State {
    Complete,
    /// Its driver has not published all of its slices yet.
    Incomplete,
    Invalid(String),
}

/// A device that the node can reach.
pub struct Offer {
    slice: usize,
    device: usize,
    /// A claim has it to itself.
    pub is_taken: bool,
    /// What the claims that share it take in all.
    pub shared: Option<Rc<Amounts>>,
}

impl Inventory {
    /// A pool that cannot be read has no slices, so that it costs only the pods that need it.
    pub fn fetch(reached: &Reached) -> Self {
        let Reached { driver, pool, .. } = reached;
        let found = objects::find(SLICE, &[("spec.pool.name", pool), ("spec.driver", driver)]);
        let mut slices: Vec<Slice> = found.unwrap_or_else(|error| {
            host::warn(&format!("the pool {driver}/{pool} is passed over: {error}"));
            Vec::new()
        });
        slices.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let mut generations = BTreeMap::new();
        for slice in &mut slices {
            slice.prepare();
            *generations.entry(slice.spec.pool.generation).or_default() += 1;
        }
        Self {
            generations,
            driver: driver.clone(),
            name: pool.clone(),
            slices,
        }
    }
}

impl Usage {
    pub fn fetch(Reached { driver, pool, .. }: &Reached, features: Features) -> Result<Self> {
        let in_pool = [("status.allocation.devices.results[*].pool", &**pool)];
        let claims: Vec<Vec<Allocated>> =
            objects::select(CLAIM, &in_pool, "status.allocation.devices.results")?;
        let mut usage = Self::default();
        for result in claims.into_iter().flatten() {
            if (&result.driver, &result.pool) != (driver, pool) || result.admin_access == Some(true)
            {
                continue;
            }
            if result.share_id.is_none() || !features.consumable_capacity {
                usage.taken.insert(result.device);
                continue;
            }
            let sums = Rc::make_mut(usage.shared.entry(result.device).or_default());
            for (name, amount) in result.consumed_capacity {
                let sum = sums.entry(name).or_default();
                *sum = *sum + amount;
            }
        }
        Ok(usage)
    }
}

impl Pool {
    /// None if the node has nothing of it, or only what a later generation has replaced.
    pub fn new(
        inventory: Rc<Inventory>,
        usage: &Usage,
        reached: &Reached,
        features: Features,
    ) -> Option<Self> {
        let slices = &inventory.slices;
        let position_of = |name: &String| {
            slices
                .binary_search_by(|it| it.metadata.name.cmp(name))
                .ok()
        };
        let mut own: Vec<usize> = reached.slices.keys().filter_map(position_of).collect();
        own.retain(|it| features.partitions || !slices[*it].spec.per_device_node_selection);
        let versions = own.iter().map(|it| &slices[*it].spec.pool);
        let version = versions.max_by_key(|it| it.generation)?;
        own.retain(|it| slices[*it].spec.pool.generation == version.generation);
        let has_all = own.len() == version.resource_slice_count;
        let is_replaced = inventory
            .generations
            .keys()
            .any(|it| *it > version.generation);
        if features.whole_pools && !has_all && is_replaced {
            return None;
        }

        let mut offers = Vec::new();
        for position in own {
            let slice = &slices[position];
            let only = reached.slices[&slice.metadata.name].as_ref();
            for (index, device) in slice.spec.devices.iter().enumerate() {
                if only.is_none_or(|names| names.contains(&device.name)) {
                    offers.push(Offer {
                        slice: position,
                        device: index,
                        is_taken: usage.taken.contains(&device.name),
                        shared: usage.shared.get(&device.name).cloned(),
                    });
                }
            }
        }
        let counters = if features.partitions {
            let mut known = usage.counters.borrow_mut();
            let count = || free_counters(slices, version.generation, usage);
            known
                .entry(version.generation)
                .or_insert_with(count)
                .clone()
        } else {
            Ok(Rc::default())
        };
        let names = offers
            .iter()
            .map(|offer| &slices[offer.slice].spec.devices[offer.device].name);
        let defect = repeated(names).map(|name| format!("duplicate device name {name}"));
        // A manifest may leave the count out.
        let published = inventory.generations[&version.generation];
        let is_complete = has_all || [0, published].contains(&version.resource_slice_count);
        let state = match defect.or(counters.as_ref().err().cloned()) {
            _ if !is_complete && features.whole_pools => State::Incomplete,
            Some(defect) => State::Invalid(defect),
            None if is_complete => State::Complete,
            None => State::Incomplete,
        };
        Some(Self {
            state,
            offers,
            counters: counters.unwrap_or_default(),
            matches: RefCell::default(),
            inventory,
        })
    }

    /// The offers that the selectors match or fail on. Those in use count only if it `takes_any`.
    pub fn matches(
        &self,
        key: Key,
        takes_any: bool,
        features: Features,
        steps: &mut Steps,
    ) -> std::result::Result<Rc<[Match]>, Exhausted> {
        self.matches.borrow_mut()[usize::from(takes_any)].get_or_find(key, || {
            let mut matches = Vec::new();
            let mut first = 0;
            for offers in self.offers.chunk_by(|a, b| a.slice == b.slice) {
                let slice = self.slice(first);
                let subjects = slice.spec.devices.iter().map(|device| &device.subject);
                let mut known = slice.matches.borrow_mut();
                for found in known
                    .get_or_find(key, || selector::run(key, subjects, steps))?
                    .iter()
                {
                    let is_ready = slice.spec.devices[found.offer]
                        .binding_conditions
                        .is_empty();
                    if let Ok(position) = offers.binary_search_by_key(&found.offer, |it| it.device)
                        && (takes_any || !offers[position].is_taken)
                        && (features.binding_conditions || is_ready)
                    {
                        matches.push(Match {
                            offer: first + position,
                            mishap: found.mishap.clone(),
                        });
                    }
                }
                first += offers.len();
            }
            Ok(matches)
        })
    }

    pub fn slice(&self, offer: usize) -> &Slice {
        &self.inventory.slices[self.offers[offer].slice]
    }

    pub fn device(&self, offer: usize) -> &Device {
        &self.slice(offer).spec.devices[self.offers[offer].device]
    }

    /// As messages spell it: `DRIVER/POOL`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.inventory.driver, self.inventory.name)
    }

    pub fn has_binding_conditions(&self) -> bool {
        (0..self.offers.len()).any(|offer| !self.device(offer).binding_conditions.is_empty())
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = BTreeSet::new();
    names.find(|name| !seen.insert(*name))
}

/// An error says why the pool is invalid.
fn free_counters(
    slices: &[Slice],
    generation: i64,
    usage: &Usage,
) -> std::result::Result<Rc<Counters>, String> {
    let slices: Vec<&Slice> = slices
        .iter()
        .filter(|it| it.spec.pool.generation == generation)
        .collect();
    let sets = || slices.iter().flat_map(|slice| &slice.spec.shared_counters);
    if let Some(name) = repeated(sets().map(|set| &set.name)) {
        return Err(format!("duplicate counter set name {name}"));
    }
    let mut free = BTreeMap::new();
    for set in sets() {
        for (name, counter) in &set.counters {
            free.insert((set.name.clone(), name.clone()), counter.value);
        }
    }
    for device in slices.iter().flat_map(|slice| &slice.spec.devices) {
        let is_allocated =
            usage.taken.contains(&device.name) || usage.shared.contains_key(&device.name);
        for set in &device.consumes_counters {
            for (name, counter) in &set.counters {
                let left = free.get_mut(&(set.name.clone(), name.clone()));
                let left = left.ok_or_else(|| {
                    format!("counter {name} not found in counter set {}", set.name)
                })?;
                if is_allocated {
                    *left = *left - counter.value;
                }
            }
        }
    }
    let is_overdrawn = free.values().any(|left| *left < Amount::default());
    Ok(Rc::new(Counters { free, is_overdrawn }))
}
