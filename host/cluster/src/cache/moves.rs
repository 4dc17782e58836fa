//! The latest pods to arrive on a node or leave one.
//!
//! A result that rests on a selection of pods stays good until one of those pods moves, and on a
//! busy cluster nearly every move is of some other pod.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Tick;
use crate::model::Identity;
use crate::{AffinityTerm, Pod};

/// Looking through more would cost more than computing a result again.
const MAX_MOVES: usize = 2048;

/// What a selector or an affinity query could see of a pod that moved.
#[derive(Clone)]
pub(crate) struct Move {
    pub identity: Arc<Identity>,
    pub terms: Box<[Arc<AffinityTerm>]>,
}

impl Move {
    pub fn of(pod: &Pod) -> Self {
        Self {
            identity: pod.identity.clone(),
            terms: pod.terms.clone(),
        }
    }
}

#[derive(Default)]
pub(super) struct Moves {
    /// Oldest first.
    entries: VecDeque<(Tick, Move)>,
    /// Any pod may have moved up to this tick.
    forgotten: Tick,
}

impl Moves {
    pub fn record(&mut self, tick: Tick, moved: Move) {
        // Replicas come one after another, and take one entry between them.
        if let Some((last_tick, last)) = self.entries.back_mut()
            && last.identity == moved.identity
            && last.terms == moved.terms
        {
            *last_tick = tick;
            return;
        }
        if self.entries.len() == MAX_MOVES
            && let Some((oldest, _)) = self.entries.pop_front()
        {
            self.forgotten = oldest;
        }
        self.entries.push_back((tick, moved));
    }

    pub fn forget(&mut self, tick: Tick) {
        self.entries.clear();
        self.forgotten = tick;
    }

    /// The moves after a tick, or None if some are forgotten.
    pub fn after(&self, tick: Tick) -> Option<impl Iterator<Item = &Move>> {
        let first = self
            .entries
            .partition_point(|(moved_at, _)| *moved_at <= tick);
        (self.forgotten <= tick).then(|| self.entries.range(first..).map(|(_, moved)| moved))
    }
}
