//! Just enough WASI for languages' runtimes, which call it unasked.
//!
//! Output goes to the log. The clock and the random source are stand-ins that every instance starts alike,
//! so they cannot spoil the result cache. Nothing blocks, and there are no files, sockets or environment.

pub(crate) mod preview1;
pub(crate) mod preview2;

/// The start of 2000, in Unix nanoseconds.
const CLOCK_START: u64 = 946_684_800_000_000_000;
/// What each reading adds.
const CLOCK_STEP: u64 = 1000;

pub(crate) struct StandIns {
    clock: u64,
    random: fastrand::Rng,
    handles: u32,
}

impl Default for StandIns {
    fn default() -> Self {
        Self {
            clock: CLOCK_START,
            random: fastrand::Rng::with_seed(0),
            handles: 0,
        }
    }
}
