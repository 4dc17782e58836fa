//! Keeps a shadow plugin within its share of the engine's time.

use std::time::Duration;

use berth_cluster::Time;

/// Unused time is saved up for this long, so that a burst of pods is not skipped.
const SAVING_PERIOD: Duration = Duration::from_secs(5);

/// A token bucket of CPU time. It may be overdrawn, since a call cannot be cut short.
pub(super) struct Budget {
    share: f64,
    seconds: f64,
    counted_until: Time,
}

impl Budget {
    pub fn new(percent_of_time: u32) -> Self {
        Self {
            share: f64::from(percent_of_time) / 100.0,
            seconds: 0.0,
            counted_until: Time::ZERO,
        }
    }

    /// Adds what has been earned since the last call, and returns whether any time is left.
    pub fn has_time(&mut self, now: Time) -> bool {
        let earned = now.saturating_sub(self.counted_until).as_secs_f64() * self.share;
        self.seconds = (self.seconds + earned).min(SAVING_PERIOD.as_secs_f64() * self.share);
        self.counted_until = now;
        self.seconds > 0.0
    }

    pub fn spend(&mut self, time: Duration) {
        self.seconds -= time.as_secs_f64();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shadow_rests_until_its_share_of_time_has_paid_for_what_it_used() {
        let at = Duration::from_secs;
        let mut budget = Budget::new(10);
        assert!(budget.has_time(at(1000)));
        budget.spend(Duration::from_secs(1));
        assert!(!budget.has_time(at(1004)) && budget.has_time(at(1006)));
    }
}
