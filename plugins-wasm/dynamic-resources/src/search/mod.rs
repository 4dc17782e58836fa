//! Finds devices on one node for all of a pod's open claims at once.
//!
//! It goes depth first through the requests, their alternatives and the devices, each in order, and
//! backtracks from any dead end. So it finds the solution that kube-scheduler finds, if there is one.
//! Unlike kube-scheduler, it tries each set of devices once, and leaves a branch that has too few.

mod candidates;
mod picks;

pub use picks::Pick;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use self::candidates::Slot;
use self::picks::{Picks, Refusal};
use crate::budget::{Budget, Exhausted};
use crate::pools::{Pool, State};
use crate::problem::{Fault, Problem};

const MAX_DEVICES_IN_CLAIM: usize = 32;
const NO_DEVICES: &str = "cannot allocate all claims";
const INVALID_POOLS: &str = "invalid resource pools were encountered";
pub const TIMED_OUT: &str = "timed out trying to allocate devices";

/// The steps that any node gets, and those for each pair of a device and an alternative.
const FEWEST_STEPS: u64 = 2000;
const STEPS_FOR_EACH_PAIR: u64 = 64;

pub enum Found {
    Picks(Vec<Pick>),
    /// With the reason for the pod's message.
    Nothing(Cow<'static, str>),
    /// Other nodes have used up the call's budget. A later call may get further.
    Unfinished,
}

enum Stop {
    Exhausted,
    Fault(Fault),
}

impl From<Exhausted> for Stop {
    fn from(_: Exhausted) -> Self {
        Self::Exhausted
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

struct Search<'a> {
    problem: &'a Problem,
    pools: &'a [Rc<Pool>],
    picks: Picks<'a>,
    budget: &'a mut Budget,
}

pub fn run(problem: &Problem, pools: &[Rc<Pool>], budget: &mut Budget) -> Result<Found, Fault> {
    let devices: usize = pools.iter().map(|pool| pool.offers.len()).sum();
    let requests = problem.claims.iter().flat_map(|claim| &claim.requests);
    let alternatives: usize = requests.map(|request| request.alternatives().len()).sum();
    budget
        .start_first_try(FEWEST_STEPS + STEPS_FOR_EACH_PAIR * devices as u64 * alternatives as u64);
    let mut search = Search {
        problem,
        pools,
        picks: Picks::new(problem, pools),
        budget,
    };
    let mut found = search.solve(false);
    if matches!(found, Err(Stop::Exhausted)) {
        search.budget.start_hard_search();
        found = search.solve(true);
    }
    match found {
        Ok(found) => Ok(found),
        Err(Stop::Exhausted) if search.budget.was_stinted() => Ok(Found::Unfinished),
        Err(Stop::Exhausted) => Ok(Found::Nothing(TIMED_OUT.into())),
        Err(Stop::Fault(fault)) => Err(fault),
    }
}

/// What the chosen alternatives are worth.
pub fn score(problem: &Problem, picks: &[Pick]) -> u32 {
    let by_request = picks.chunk_by(|a, b| (a.claim, a.request) == (b.claim, b.request));
    let score =
        |pick: &Pick| problem.claims[pick.claim].requests[pick.request].score_of(pick.alternative);
    by_request.map(|picks| score(&picks[0])).sum()
}

impl Search<'_> {
    /// `is_hard` says that a first try has run out of steps.
    fn solve(&mut self, is_hard: bool) -> Result<Found, Stop> {
        let slots = Slot::all(self.problem, self.pools, &mut self.budget.selectors)?;
        self.check_sizes(&slots)?;
        if !(is_hard && self.is_hopeless(&slots)?) && self.fill_afresh(&slots)? {
            return Ok(Found::Picks(self.picks.take()));
        }
        let obstacle = slots
            .iter()
            .flat_map(|slot| &slot.options)
            .find_map(|choice| choice.obstacle.clone());
        let has_invalid_pool = self
            .pools
            .iter()
            .any(|pool| matches!(pool.state, State::Invalid(_)));
        Ok(Found::Nothing(match obstacle {
            Some(obstacle) => obstacle.into(),
            None if has_invalid_pool && self.problem.features.whole_pools => INVALID_POOLS.into(),
            None => NO_DEVICES.into(),
        }))
    }

    fn check_sizes(&self, slots: &[Slot]) -> Result<(), Fault> {
        let limit = MAX_DEVICES_IN_CLAIM;
        for of_claim in slots.chunk_by(|a, b| a.claim == b.claim) {
            let fault = |text| Err(Fault::OfClaim(of_claim[0].claim, text));
            let mut total: usize = 0;
            for slot in of_claim {
                let (name, least) = (&slot.request.name, slot.least());
                if self.problem.features.limit_by_request && total.saturating_add(least) > limit {
                    return fault(format!(
                        ", request {name}: adding {least} devices exceeds the claim limit of {limit}, with {total} already accounted for"
                    ));
                }
                total = total.saturating_add(least);
            }
            if total > limit {
                return fault(format!(
                    ": number of requested devices {total} exceeds the claim limit of {limit}"
                ));
            }
        }
        Ok(())
    }

    /// Finds the two usual causes of a long search that is in vain: a request that fails even on its
    /// own, and requests that want more devices in all than there are.
    fn is_hopeless(&mut self, slots: &[Slot]) -> Result<bool, Stop> {
        let mut wanted = 0;
        let mut on_offer = BTreeSet::new();
        for slot in slots {
            if !self.fill_afresh(std::slice::from_ref(slot))? {
                return Ok(true);
            }
            let matches = || slot.options.iter().flat_map(|choice| choice.from(0));
            let may_share = slot
                .options
                .iter()
                .any(|choice| choice.alternative.admin_access)
                || matches().any(|(_, pool, found)| {
                    self.pools[pool]
                        .device(found.offer)
                        .allow_multiple_allocations
                });
            if !may_share {
                wanted += slot.least();
                on_offer.extend(matches().map(|(_, pool, found)| (pool, found.offer)));
            }
        }
        Ok(wanted > on_offer.len())
    }

    fn fill_afresh(&mut self, slots: &[Slot]) -> Result<bool, Stop> {
        self.picks.take();
        self.fill(slots)
    }

    /// Picks devices for all of these requests. If it cannot, the picks are as they were.
    fn fill(&mut self, slots: &[Slot]) -> Result<bool, Stop> {
        let Some(slot) = slots.first() else {
            return Ok(true);
        };
        let room = MAX_DEVICES_IN_CLAIM - self.picks.count_in(slot.claim);
        for (option, choice) in slot.options.iter().enumerate() {
            self.budget.search.spend(1)?;
            if choice.obstacle.is_some() || choice.count == 0 || choice.count > room {
                continue;
            }
            let is_filled = match choice.alternative.count() {
                Some(count) => self.pick_some(slots, option, count, 0)?,
                None => self.pick_all(slots, option)?,
            };
            if is_filled {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `count` more devices for the first request, from the rank `first` on, and goes on to the next.
    fn pick_some(
        &mut self,
        slots: &[Slot],
        option: usize,
        count: usize,
        first: usize,
    ) -> Result<bool, Stop> {
        if count == 0 {
            return self.fill(&slots[1..]);
        }
        let mut first = first;
        while let Some((rank, pick)) = self.next_of_enough(&slots[0], option, count, first)? {
            self.picks.push(pick);
            first = rank + 1;
            if self.pick_some(slots, option, count - 1, first)? {
                return Ok(true);
            }
            self.picks.pop();
        }
        Ok(false)
    }

    /// The next device that can be picked, with its rank, if there are at least `count` such devices.
    ///
    /// A further pick never makes a device fit that did not, so with fewer the branch is dead.
    fn next_of_enough(
        &mut self,
        slot: &Slot,
        option: usize,
        count: usize,
        first: usize,
    ) -> Result<Option<(usize, Pick)>, Stop> {
        let choice = &slot.options[option];
        let mut next = None;
        let mut enough = 0;
        for (rank, position, found) in choice.from(first) {
            self.budget.search.spend(1 + self.picks.len() as u64 / 4)?;
            let pool = &self.pools[position];
            let is_faulty = found.mishap.is_some() || matches!(pool.state, State::Invalid(_));
            if is_faulty && self.picks.excludes(slot, option, position, found.offer) {
                continue;
            }
            // A fault counts only once the search gets to it, so the picks before it are tried first.
            match (&found.mishap, &pool.state) {
                _ if is_faulty && next.is_some() => return Ok(next),
                (Some(mishap), _) => {
                    return Err(slot
                        .blame(choice.alternative, self.problem, pool, found.offer, mishap)
                        .into());
                }
                (_, State::Invalid(defect)) => {
                    return Err(Fault::OfObject(format!(
                        "pool {} is invalid: {defect}",
                        pool.inventory.name
                    ))
                    .into());
                }
                _ => {}
            }
            if let Ok(pick) = self.picks.check(slot, option, position, found.offer) {
                next.get_or_insert((rank, pick));
                enough += 1;
                if enough == count {
                    return Ok(next);
                }
            }
        }
        Ok(None)
    }

    /// Picks every matching device for the first request, and goes on to the next.
    fn pick_all(&mut self, slots: &[Slot], option: usize) -> Result<bool, Stop> {
        let slot = &slots[0];
        let choice = &slot.options[option];
        let before = self.picks.len();
        for (_, pool, found) in choice.from(0) {
            self.budget.search.spend(1 + self.picks.len() as u64 / 4)?;
            match self.picks.check(slot, option, pool, found.offer) {
                Ok(pick) => self.picks.push(pick),
                Err(Refusal::Unavailable) => break,
                Err(Refusal::Constraint) => {
                    let pool = &self.pools[pool];
                    let name = if slot.request.exactly.is_some() {
                        &slot.request.name
                    } else {
                        &choice.alternative.name
                    };
                    let device = format!("{}/{}", pool.id(), pool.device(found.offer).name);
                    let text = format!(
                        ", request {name}: cannot add device {device} because a claim constraint would not be satisfied"
                    );
                    return Err(Fault::OfClaim(slot.claim, text).into());
                }
            }
        }
        if self.picks.len() == before + choice.count && self.fill(&slots[1..])? {
            return Ok(true);
        }
        while self.picks.len() > before {
            self.picks.pop();
        }
        Ok(false)
    }
}
