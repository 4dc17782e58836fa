//! A circuit breaker for a plugin's function that keeps timing out.

use std::time::Duration;

use berth_cluster::Time;

use crate::points::ExtensionPoint;

pub const MAX_TIMEOUTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Stops calling a function that keeps timing out, since each timeout holds up every other pod.
#[derive(Clone, Copy, Default)]
pub(crate) struct Breaker {
    timeouts_in_a_row: u32,
    next_probe: Time,
}

/// A plugin has one for each function, since a healthy PreFilter says nothing about its Filter.
#[derive(Clone, Copy, Default)]
pub struct Breakers(pub(crate) [Breaker; ExtensionPoint::ALL.len()]);

impl Breaker {
    pub fn allows(&self, now: Time) -> bool {
        now >= self.next_probe
    }

    pub fn record(&mut self, timed_out: bool, now: Time) {
        self.timeouts_in_a_row = if timed_out {
            self.timeouts_in_a_row.saturating_add(1)
        } else {
            0
        };
        if let Some(failed_probes) = self.timeouts_in_a_row.checked_sub(MAX_TIMEOUTS) {
            self.next_probe = now + LONGEST_PAUSE.min(FIRST_PAUSE * (1 << failed_probes.min(8)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_timeouts_pause_calls_and_each_failed_probe_doubles_the_pause() {
        let at = Duration::from_secs;
        let mut breaker = Breaker::default();
        for timed_out in [true, true, false, true, true] {
            breaker.record(timed_out, at(0));
            assert!(breaker.allows(at(0)));
        }
        breaker.record(true, at(0));
        assert!(!breaker.allows(at(0)) && breaker.allows(at(1)));
        breaker.record(true, at(1));
        assert!(!breaker.allows(at(2)) && breaker.allows(at(3)));
    }
}
