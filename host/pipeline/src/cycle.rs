//! What a plugin is told beside the cluster: the pod, the time and a seed.

use std::sync::Arc;

use berth_cluster::{Cluster, Pod, ReadLog, Time};
use berth_plugin::Call;

/// One look at one pod, which may take several evaluations.
pub(crate) struct CycleContext {
    pub pod: Arc<Pod>,
    pub now: Time,
    /// Different for each cycle, and never 0.
    pub serial: u64,
    /// For the random numbers that plugins ask for.
    pub seed: u64,
    /// The pod is only back to see whether its last rejection still stands.
    pub is_recheck: bool,
    /// What the Filters have read, in all of the cycle's evaluations.
    pub reads: ReadLog,
    /// When the first of the bans on eviction ends that a search for victims has met.
    pub first_ban_ends: Time,
}

impl CycleContext {
    /// What one call of a plugin can see. `reads` receives what it does read.
    pub fn call<'a>(&'a self, cluster: &'a mut Cluster, reads: &'a mut ReadLog) -> Call<'a> {
        Call {
            cluster,
            pod: &self.pod,
            now: self.now,
            seed: self.seed,
            reads,
        }
    }
}

/// Starts cycles. It has the engine's time and its random numbers.
pub(crate) struct Cycles {
    pub random: fastrand::Rng,
    now: Time,
    serial: u64,
}

impl Cycles {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            now: Time::ZERO,
            serial: 0,
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Takes the driver's time, unless that would turn the clock back.
    pub fn advance_to(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    /// A number that no other cycle or reservation has.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn start(&mut self, pod: &Arc<Pod>) -> CycleContext {
        let seed = self.random.u64(..);
        self.start_seeded(pod, seed)
    }

    /// Starts a cycle that leaves the engine's random numbers as they are.
    pub fn start_seeded(&mut self, pod: &Arc<Pod>, seed: u64) -> CycleContext {
        CycleContext {
            pod: pod.clone(),
            now: self.now,
            serial: self.next_serial(),
            seed,
            is_recheck: false,
            reads: ReadLog::default(),
            first_ban_ends: Time::MAX,
        }
    }
}
