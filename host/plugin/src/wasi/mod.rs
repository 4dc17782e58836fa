//! Just enough WASI for languages' runtimes, which call it even if the plugin's own code does not.
//!
//! Output goes to the log. The clock and the random source are fakes that start alike in every
//! instance, so they cannot spoil the result cache. Nothing blocks, and there are no files, sockets
//! or environment.

pub(crate) mod preview1;
pub(crate) mod preview2;

/// The start of 2000, in Unix nanoseconds.
const CLOCK_START: u64 = 946_684_800_000_000_000;
/// How far the clock moves each time it is read, in nanoseconds.
const CLOCK_STEP: u64 = 1000;

/// One instance's fake clock and random source, and the number of handles that it holds.
pub(crate) struct StandIns {
    clock: u64,
    random: fastrand::Rng,
    handles: u32,
    pub wall_clock_reads: u32,
}

impl Default for StandIns {
    fn default() -> Self {
        Self {
            clock: CLOCK_START,
            random: fastrand::Rng::with_seed(0),
            handles: 0,
            wall_clock_reads: 0,
        }
    }
}
