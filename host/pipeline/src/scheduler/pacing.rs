//! Keeps pods that fit nowhere from taking the engine away from those that do.
//!
//! Rechecks and searches for victims share one budget. Their cost is counted and not timed, so a
//! seeded run paces itself the same way on every machine.

use std::time::Duration;

use berth_cluster::Time;

/// The budget is one part in this many of the engine's time.
const PARTS: u32 = 16;
/// Once it is spent, rounds of rechecks get half of it, which leaves the rest for searches.
const PARTS_FOR_ROUNDS: u32 = 2 * PARTS;
/// Unused budget is saved for this long, so that a quiet scheduler delays nothing.
const SAVING_PERIOD: Duration = Duration::from_secs(2);
/// It bounds how long a pod can fit without being looked at.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Pacing {
    /// When the budget will have covered all the work so far.
    paid_until: Time,
    round_started: Time,
    round_cost: Duration,
}

impl Pacing {
    /// The earliest time for the next round of waking.
    pub fn next_round(&self) -> Time {
        let pause = LONGEST_PAUSE.min(self.round_cost * PARTS_FOR_ROUNDS);
        self.paid_until.min(self.round_started + pause)
    }

    pub fn start_round(&mut self, now: Time) {
        self.round_started = now;
        self.round_cost = Duration::ZERO;
    }

    /// Charges for part of the current round.
    pub fn pay_for_recheck(&mut self, cost: Duration, now: Time) {
        self.round_cost += cost;
        self.pay(cost, now);
    }

    /// Charges for one pod's search, and returns when it may have another.
    ///
    /// A pod that takes no more than an even share with its `rivals` is not held up by others' debts.
    pub fn pay_for_search(
        &mut self,
        cost: Duration,
        rivals: impl FnOnce() -> usize,
        now: Time,
    ) -> Time {
        self.pay(cost, now);
        if self.paid_until <= now {
            return now;
        }
        let even_share = cost
            .saturating_mul(PARTS)
            .saturating_mul(rivals() as u32 + 1);
        self.paid_until.min(now.saturating_add(even_share))
    }

    fn pay(&mut self, cost: Duration, now: Time) {
        self.paid_until = self.paid_until.max(now.saturating_sub(SAVING_PERIOD)) + cost * PARTS;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Duration::from_secs(1000);

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    #[test]
    fn searches_are_free_until_the_savings_are_spent_and_then_queue_up() {
        let mut pacing = Pacing::default();
        assert!(pacing.pay_for_search(millis(125), || 9, NOW) <= NOW);
        assert_eq!(
            pacing.pay_for_search(millis(100), || 9, NOW),
            NOW + millis(1600)
        );
        assert_eq!(
            pacing.pay_for_search(millis(100), || 9, NOW),
            NOW + millis(3200)
        );
    }

    #[test]
    fn a_cheap_search_does_not_wait_for_a_costly_one() {
        let mut pacing = Pacing::default();
        pacing.pay_for_search(millis(5000), || 9, NOW);
        assert_eq!(
            pacing.pay_for_search(millis(1), || 9, NOW),
            NOW + millis(160)
        );
    }
}
