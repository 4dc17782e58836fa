//! Bounds on a guest's time and memory.
//!
//! A timer ticks every few milliseconds (wasmtime's epochs). At each tick, a running guest's
//! [`Deadline`] says whether it may go on. Ticks interrupt wasm code only, never an import.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::{ResourceLimiter, UpdateDeadline};

/// A call's time limit grows by one timeout for each so many nodes.
const NODES_FOR_EACH_TIMEOUT: f64 = 5000.0;
const MAX_RESTARTS: u8 = 8;
const SHORTEST_START: Duration = Duration::from_secs(1);
/// Each memory reserves gigabytes of address space, whatever its size.
const MAX_MEMORIES: usize = 4;
const MAX_INSTANCES_AND_TABLES: usize = 256;

/// What one plugin may use: CPU time for each call, and memory for its instance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub timeout: Duration,
    pub memory_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_millis(100),
            memory_bytes: 64 << 20,
        }
    }
}

/// The trap of a guest that has used up its time.
#[derive(Debug, thiserror::Error)]
#[error("it ran past its time limit of {} ms", .0.as_millis())]
pub(crate) struct TimedOut(Duration);

/// One call's allowance. It counts the thread's CPU time, so a busy machine fails no healthy plugin.
#[derive(Default)]
pub(crate) struct Deadline {
    allowed: Duration,
    /// Taken at the call's first tick, which spares most calls a system call.
    started: Option<Duration>,
    restarts: u8,
}

impl Deadline {
    pub fn new(limits: Limits, nodes: usize) -> Self {
        Self {
            allowed: limits
                .timeout
                .mul_f64(1.0 + nodes as f64 / NODES_FOR_EACH_TIMEOUT),
            ..Self::default()
        }
    }

    /// The allowance for starting an instance, which takes an interpreter far longer than a call.
    pub fn for_start(limits: Limits) -> Self {
        Self {
            allowed: limits.timeout.max(SHORTEST_START),
            ..Self::default()
        }
    }

    /// Starts the clock unless it is running, and returns when it started.
    ///
    /// An import that can be slow calls this first, so that its time counts against the guest.
    pub fn start(&mut self) -> Duration {
        *self.started.get_or_insert_with(cpu_time)
    }

    /// Gives the call its whole allowance again, since the host has used it on an index that the
    /// guest cannot do without. A guest that keeps asking for more still runs out.
    pub fn start_again(&mut self) {
        if self.restarts < MAX_RESTARTS {
            self.restarts += 1;
            self.started = Some(cpu_time());
        }
    }

    pub fn on_tick(&mut self) -> wasmtime::Result<UpdateDeadline> {
        let started = self.start();
        if cpu_time().saturating_sub(started) < self.allowed {
            Ok(UpdateDeadline::Continue(1))
        } else {
            Err(TimedOut(self.allowed).into())
        }
    }
}

/// The CPU time that this thread has used.
pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// One limit for the sum of an instance's memories and tables.
pub(crate) struct MemoryBudget {
    limit: usize,
    pub used: usize,
}

impl MemoryBudget {
    pub fn new(limits: Limits) -> Self {
        Self {
            limit: limits.memory_bytes,
            used: 0,
        }
    }

    /// Traps at the limit. If growth merely failed, the guest would abort without saying why.
    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit_bytes: usize,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.used = self
            .used
            .saturating_add(desired.saturating_sub(current).saturating_mul(unit_bytes));
        wasmtime::ensure!(
            self.used <= self.limit,
            "it went past its memory limit of {} MiB",
            self.limit >> 20
        );
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES_AND_TABLES
    }

    fn tables(&self) -> usize {
        MAX_INSTANCES_AND_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
