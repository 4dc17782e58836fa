//! Scored nodes, from which the best is taken with ties broken at random.

use berth_cluster::NodeId;

/// The total of a node that goes behind all the others.
const DEMOTED: f64 = f64::MIN;
/// The total of a node that has been taken.
const TAKEN: f64 = f64::NEG_INFINITY;

/// Nodes with their total scores.
#[derive(Clone, Default)]
pub(crate) struct Ranking {
    /// In ascending order.
    pub nodes: Vec<NodeId>,
    pub totals: Vec<f64>,
}

impl Ranking {
    /// A ranking in which every total is 0.
    pub fn unscored(nodes: Vec<NodeId>) -> Self {
        Self {
            totals: vec![0.0; nodes.len()],
            nodes,
        }
    }

    /// Each node with its total.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, f64)> {
        self.nodes.iter().copied().zip(self.totals.iter().copied())
    }

    /// Puts a node behind all those that were not demoted.
    pub fn demote(&mut self, node: NodeId) {
        if let Ok(position) = self.nodes.binary_search(&node) {
            self.totals[position] = DEMOTED;
        }
    }

    pub fn undemoted(&self) -> Vec<NodeId> {
        self.iter()
            .filter(|(_, total)| *total > DEMOTED)
            .map(|(node, _)| node)
            .collect()
    }

    /// The best node that was not taken yet. Ties are broken at random.
    pub fn take_best(&mut self, random: &mut fastrand::Rng) -> Option<NodeId> {
        let position = self.best(random)?;
        self.totals[position] = TAKEN;
        Some(self.nodes[position])
    }

    /// The position of the node that `take_best` would take.
    pub fn best(&self, random: &mut fastrand::Rng) -> Option<usize> {
        let best = largest(&self.totals);
        if best == TAKEN {
            return None;
        }
        let winner = random.usize(..count_equal(&self.totals, best));
        nth_equal(&self.totals, best, winner)
    }

    /// The positions of the best node, and of so many of the next best.
    pub fn leaders(&self, random: &mut fastrand::Rng, others: usize) -> Vec<usize> {
        let Some(best) = self.best(random) else {
            return Vec::new();
        };
        let mut leaders = vec![best];
        let mut to_beat = TAKEN;
        for (position, total) in self.totals.iter().enumerate() {
            if *total > to_beat && position != best {
                let rank = leaders.partition_point(|it| self.totals[*it] >= *total);
                leaders.insert(rank, position);
                leaders.truncate(1 + others);
                to_beat = leaders.get(others).map_or(TAKEN, |last| self.totals[*last]);
            }
        }
        leaders
    }
}

fn largest(totals: &[f64]) -> f64 {
    // Several independent running values let the compiler use vector instructions.
    const LANES: usize = 8;
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let (chunks, rest) = totals.as_chunks::<LANES>();
    let mut lanes = [TAKEN; LANES];
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| larger(lanes[lane], chunk[lane]));
    }
    lanes.iter().chain(rest).copied().fold(TAKEN, larger)
}

fn count_equal(totals: &[f64], value: f64) -> usize {
    totals.iter().filter(|total| **total == value).count()
}

/// The position of the total that equals `value` and comes after `earlier` others that do.
fn nth_equal(totals: &[f64], value: f64, mut earlier: usize) -> Option<usize> {
    // Counting is vectorised and searching is not, so whole chunks are skipped by their count.
    const CHUNK: usize = 128;
    for (number, chunk) in totals.chunks(CHUNK).enumerate() {
        let count = count_equal(chunk, value);
        if earlier < count {
            let mut positions = (0..chunk.len()).filter(|position| chunk[*position] == value);
            return Some(number * CHUNK + positions.nth(earlier)?);
        }
        earlier -= count;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_come_out_once_each_from_best_to_worst() {
        let total = |node: NodeId| f64::from(node % 7) - 3.0;
        let mut ranking = Ranking {
            nodes: (0..300).collect(),
            totals: (0..300).map(total).collect(),
        };
        ranking.demote(6);
        let mut random = fastrand::Rng::with_seed(1);
        let leaders = ranking.leaders(&mut random.clone(), 2);
        let mut order: Vec<_> = std::iter::from_fn(|| ranking.take_best(&mut random)).collect();
        assert_eq!(leaders, [order[0] as usize, 13, 20]);
        assert_eq!(order.pop(), Some(6));
        assert!(order.is_sorted_by(|a, b| total(*a) >= total(*b)));
        assert!(!order[..40].is_sorted(), "ties are shuffled");
        order.sort_unstable();
        assert!(order.into_iter().eq((0..300).filter(|node| *node != 6)));
    }
}
