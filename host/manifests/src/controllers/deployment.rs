//! How a Deployment scales and rolls out. The other kinds that only count their pods scale alike.

use super::replicas::Revision::{Current, Old};
use super::replicas::{Replicas, Step};
use super::spec::{Count, Update};

const DEFAULT_LIMIT: Count = Count::Percent(25);

#[derive(Clone)]
pub struct Rollout {
    pub wanted: usize,
    max_surge: usize,
    max_unavailable: usize,
    is_recreate: bool,
    /// The controller scales the old ReplicaSet before it looks at a new template.
    has_scaled: bool,
}

impl Rollout {
    pub fn new(wanted: usize, update: &Update) -> Self {
        let rolling = &update.rolling_update;
        let max_surge = rolling
            .max_surge
            .unwrap_or(DEFAULT_LIMIT)
            .rounded_up(wanted);
        let max_unavailable = rolling
            .max_unavailable
            .unwrap_or(DEFAULT_LIMIT)
            .rounded_down(wanted);
        Self {
            wanted,
            max_surge,
            // With neither, a rollout could never start.
            max_unavailable: max_unavailable.max(usize::from(max_surge == 0)),
            is_recreate: update.r#type == "Recreate",
            has_scaled: false,
        }
    }

    pub fn steps(&mut self, replicas: &Replicas) -> Vec<Step> {
        let is_first = !std::mem::replace(&mut self.has_scaled, true);
        let wanted = self.wanted;
        let old = replicas.count(Old);
        let current = replicas.count(Current);
        if current > wanted {
            return replicas.shed(Current, current - wanted);
        }
        if old == 0 {
            return Step::create(Current, wanted - current);
        }
        if self.is_recreate {
            return replicas.shed(Old, old);
        }
        if is_first && current == 0 && old > wanted {
            return replicas.shed(Old, old - wanted);
        }
        if is_first && current == 0 && old < wanted {
            return Step::create(Old, wanted - old);
        }

        let surge = wanted
            .saturating_add(self.max_surge)
            .saturating_sub(old + current);
        if surge > 0 && current < wanted {
            return Step::create(Current, surge.min(wanted - current));
        }
        // Old pods that are not ready count as available here, since they are the first to go.
        let min_available = wanted.saturating_sub(self.max_unavailable);
        let spare = (old + replicas.ready(Current).len()).saturating_sub(min_available);
        replicas.shed(Old, spare)
    }
}
