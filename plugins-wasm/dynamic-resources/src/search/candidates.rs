//! The devices of a node that each alternative's selectors match.

use std::rc::Rc;

use super::Stop;
use crate::budget::Steps;
use crate::capacity;
use crate::claim::{Alternative, Request};
use crate::pools::{Pool, State};
use crate::problem::{Fault, Problem};
use crate::selector::{self, Match, Mishap};

/// One request, with each way to meet it.
pub struct Slot<'a> {
    /// The positions of its claim in the problem, and of itself in that claim.
    pub claim: usize,
    pub position: usize,
    pub request: &'a Request,
    pub options: Vec<Choice<'a>>,
}

/// One alternative on one node.
pub struct Choice<'a> {
    pub alternative: &'a Alternative,
    /// How many devices it takes. For `All`, that is how many match.
    pub count: usize,
    /// For each pool.
    matches: Vec<Rc<[Match]>>,
    /// Why `All` cannot be told on this node.
    pub obstacle: Option<String>,
}

impl<'a> Slot<'a> {
    pub fn all(
        problem: &'a Problem,
        pools: &[Rc<Pool>],
        steps: &mut Steps,
    ) -> Result<Vec<Self>, Stop> {
        let mut slots = Vec::new();
        for (claim, open) in problem.claims.iter().enumerate() {
            for (position, request) in open.requests.iter().enumerate() {
                let mut slot = Self {
                    claim,
                    position,
                    request,
                    options: Vec::new(),
                };
                for alternative in request.alternatives() {
                    let choice = slot.choice(alternative, problem, pools, steps)?;
                    slot.options.push(choice);
                }
                slots.push(slot);
            }
        }
        Ok(slots)
    }

    fn choice(
        &self,
        alternative: &'a Alternative,
        problem: &Problem,
        pools: &[Rc<Pool>],
        steps: &mut Steps,
    ) -> Result<Choice<'a>, Stop> {
        let features = problem.features;
        if alternative.capacity.is_some() && !features.consumable_capacity {
            let name = &self.request.name;
            let text = format!(
                ", request {name}: has capacity requests, but the DRAConsumableCapacity feature is disabled"
            );
            return Err(Fault::OfClaim(self.claim, text).into());
        }
        let class = problem
            .classes
            .get(&alternative.device_class_name)
            .map_or(&[][..], Vec::as_slice);
        let mut choice = Choice {
            alternative,
            count: alternative.count().unwrap_or(0),
            matches: Vec::new(),
            obstacle: None,
        };
        for pool in pools {
            let takes_any = alternative.admin_access || alternative.count().is_none();
            let key = selector::Key {
                class,
                own: &alternative.selectors,
            };
            let matches = pool.matches(key, takes_any, features, steps)?;
            let matches = match (&pool.state, alternative.count()) {
                (_, None) => self.all_of(&mut choice, problem, pool, &matches)?,
                (State::Complete, _) => matches,
                (_, _) if features.whole_pools => Rc::default(),
                (State::Incomplete, _) => matches,
                (State::Invalid(_), _) => Rc::new([Match {
                    offer: 0,
                    mishap: None,
                }]),
            };
            choice.matches.push(matches);
        }
        Ok(choice)
    }

    /// Adds a pool's devices to a request for all that match, and returns them.
    fn all_of(
        &self,
        choice: &mut Choice,
        problem: &Problem,
        pool: &Pool,
        matches: &[Match],
    ) -> Result<Rc<[Match]>, Fault> {
        if pool.state != State::Complete {
            // A pool of other devices, such as another driver's, is no obstacle.
            if pool.offers.is_empty() || matches.iter().any(|it| it.mishap.is_none()) {
                let state = if pool.state == State::Incomplete {
                    "being updated"
                } else {
                    "invalid"
                };
                let name = self.request.name_of(choice.alternative);
                choice.obstacle = Some(format!(
                    "request {name}: asks for all devices, but resource pool {} is currently {state}",
                    pool.id()
                ));
            }
            return Ok(Rc::default());
        }
        let mut all = Vec::new();
        for found in matches {
            if let Some(mishap) = &found.mishap {
                return Err(self.blame(choice.alternative, problem, pool, found.offer, mishap));
            }
            if !problem.features.consumable_capacity
                || capacity::share(choice.alternative, &pool.device(found.offer).capacity).is_some()
            {
                all.push(found.clone());
            }
        }
        choice.count += all.len();
        Ok(all.into())
    }

    /// The fault of a selector that failed on a device.
    pub fn blame(
        &self,
        alternative: &Alternative,
        problem: &Problem,
        pool: &Pool,
        offer: usize,
        mishap: &Mishap,
    ) -> Fault {
        let device = format!("{}/{}", pool.id(), pool.device(offer).name);
        let text = mishap.describe(problem.features.precise_messages.then_some(&device));
        if mishap.is_of_class {
            Fault::OfObject(format!("class {}: {text}", alternative.device_class_name))
        } else {
            Fault::OfClaim(self.claim, format!(": {text}"))
        }
    }

    /// The fewest devices that it can do with.
    pub fn least(&self) -> usize {
        self.options
            .iter()
            .map(|choice| choice.count)
            .min()
            .unwrap_or(0)
    }
}

impl Choice<'_> {
    /// The matching devices from this rank on, each with its rank and the position of its pool.
    pub fn from(&self, first: usize) -> impl Iterator<Item = (usize, usize, &Match)> {
        let mut before = 0;
        self.matches
            .iter()
            .enumerate()
            .flat_map(move |(pool, matches)| {
                let start = before;
                before += matches.len();
                let rest = matches.iter().enumerate().skip(first.saturating_sub(start));
                rest.map(move |(index, found)| (start + index, pool, found))
            })
    }
}
