//! Dynamic resource allocation: finds devices for a pod's claims, and allocates them.
//!
//! `needs` gathers what the pod asks for, `pools` what each node offers, and `search` matches the
//! two. Nothing records what has been handed out but the claims themselves, which the host shows
//! with the writes that are still on their way. `memory` only spares work that was done before.

mod allocation;
mod amount;
mod binding_conditions;
mod budget;
mod capacity;
mod claim;
mod extended;
mod features;
mod memory;
mod needs;
mod pools;
mod problem;
mod release;
mod reserve;
mod search;
mod selector;
mod slice;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::time::Duration;

use berth_sdk::{
    BatchFilter, BatchScore, Nodes, Normalize, Plugin, Pod, PreEnqueue, PreFilter, Rejection,
    Result, Verdict, Verdicts, host, normalize,
};
use jiff::SignedDuration;
use serde::Deserialize;

use self::features::Features;
use self::memory::{Memory, Outcome};
use self::needs::Needs;

const NOT_AVAILABLE: &str = "resourceclaim not available on the node";
const STALE_CLAIM: &str = "cannot schedule extended resource claim";

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct DynamicResources {
    /// How long a pod waits for its devices' binding conditions.
    binding_timeout: SignedDuration,
    /// kube-scheduler's arguments have it. Here a search is bounded by counting its steps.
    #[serde(rename = "filterTimeout")]
    _filter_timeout: SignedDuration,
    #[serde(skip)]
    memory: RefCell<Memory>,
}

berth_sdk::export!(DynamicResources: PreEnqueue, BatchFilter, PostFilter, BatchScore, Normalize, Reserve, Unreserve);

impl Default for DynamicResources {
    fn default() -> Self {
        Self {
            binding_timeout: SignedDuration::from_mins(10),
            _filter_timeout: SignedDuration::ZERO,
            memory: RefCell::default(),
        }
    }
}

impl Plugin for DynamicResources {
    fn reads(&self) -> Vec<String> {
        include_str!("../declarations.txt")
            .lines()
            .map(String::from)
            .collect()
    }

    fn validate(&self) -> Result<()> {
        if self.binding_timeout() < Duration::from_secs(1) || self.binding_timeout.is_negative() {
            return Err("bindingTimeout must be at least 1s".into());
        }
        Ok(())
    }
}

impl PreEnqueue for DynamicResources {
    fn pre_enqueue(&self, pod: &Pod) -> Result<Verdict> {
        // A controller usually makes the claim within moments.
        let hold = needs::listed_claims(pod)?.err();
        Ok(hold.map(Rejection::transient).into())
    }
}

impl BatchFilter for DynamicResources {
    type State = Needs;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Needs>> {
        Ok(match Needs::of(pod)? {
            Ok(needs) if needs.is_empty() => PreFilter::Skip,
            Ok(needs) => PreFilter::Proceed(needs),
            Err(rejection) => PreFilter::Reject(rejection),
        })
    }

    fn filter_batch(&self, needs: &Needs, pod: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let outcomes = self.outcomes(needs, nodes)?;
        let verdict = |outcome: Outcome| match outcome {
            Outcome::Fits { .. } => Verdict::Pass,
            Outcome::Lacks(reason) => Verdict::Reject(Rejection::unresolvable(reason)),
            Outcome::Unfinished => Verdict::Reject(unfinished()),
        };
        let mut verdicts: Verdicts = outcomes.into_iter().map(verdict).collect();
        if let Some(extended) = &needs.extended {
            verdicts.reject(
                extended.unsuited_nodes(nodes),
                Rejection::unresolvable(STALE_CLAIM),
            );
        }
        for claim in needs.allocated() {
            let is_available = claim.availability(nodes, self.binding_timeout());
            verdicts.reject(
                is_available.iter().map(|it| !it),
                Rejection::unresolvable(NOT_AVAILABLE),
            );
        }
        // This is what makes a reservation wait for its devices.
        for claim in needs.allocated().filter(|claim| claim.is_reserved_for(pod)) {
            if let Some(rejection) = binding_conditions::wait_for(claim) {
                verdicts.reject(vec![true; nodes.len()], rejection);
            }
        }
        Ok(verdicts)
    }
}

impl BatchScore for DynamicResources {
    type State = Option<Needs>;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>> {
        if !Features::ask().scores {
            return Ok(None);
        }
        Ok(Some(
            Needs::of(pod)?.ok().filter(Needs::has_open_alternatives),
        ))
    }

    fn score_batch(&self, needs: &Option<Needs>, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let Some(needs) = needs else {
            return Ok(vec![0.0; nodes.len()]);
        };
        let of_allocated: u32 = needs.allocated().map(claim::Claim::score).sum();
        let score = |outcome| match outcome {
            Outcome::Fits { score } => f64::from(of_allocated + score),
            Outcome::Lacks(_) | Outcome::Unfinished => 0.0,
        };
        Ok(self
            .outcomes(needs, nodes)?
            .into_iter()
            .map(score)
            .collect())
    }
}

/// The next attempt goes on where this one has stopped. The pause leaves the engine to other pods.
fn unfinished() -> Rejection {
    Rejection::unresolvable(search::TIMED_OUT).retry_at(host::now() + 30_000)
}

impl Normalize for DynamicResources {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::share_of_highest(scores);
    }
}

impl DynamicResources {
    fn binding_timeout(&self) -> Duration {
        self.binding_timeout.unsigned_abs()
    }

    /// Whether each node has devices for the claims that have none yet.
    fn outcomes(&self, needs: &Needs, nodes: &Nodes) -> Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::Fits { score: 0 }; nodes.len()];
        for (extended, positions) in needs.variants(nodes) {
            let problem = needs.problem(extended.as_ref());
            if !problem.claims.is_empty() {
                let judged =
                    self.memory
                        .borrow_mut()
                        .judge(problem, nodes, &positions, &mut outcomes);
                judged.map_err(|fault| needs.blame(fault))?;
            }
        }
        Ok(outcomes)
    }
}
