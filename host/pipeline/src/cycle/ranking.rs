use berth_cluster::NodeId;

/// Several independent running values let the compiler use vector instructions.
const LANES: usize = 8;

/// Nodes with their total scores.
#[derive(Clone)]
pub(crate) struct Ranking {
    /// In ascending order.
    pub nodes: Vec<NodeId>,
    pub totals: Vec<f64>,
}

impl Ranking {
    pub fn unscored(nodes: Vec<NodeId>) -> Self {
        Self {
            totals: vec![0.0; nodes.len()],
            nodes,
        }
    }

    /// Puts a node behind all those that were not demoted.
    pub fn demote(&mut self, node: NodeId) {
        if let Ok(position) = self.nodes.binary_search(&node) {
            self.totals[position] = f64::MIN;
        }
    }

    pub fn undemoted(&self) -> Vec<NodeId> {
        self.nodes
            .iter()
            .zip(&self.totals)
            .filter(|(_, total)| **total > f64::MIN)
            .map(|(node, _)| *node)
            .collect()
    }

    /// The best node that was not taken yet. Ties are broken at random.
    pub fn take_best(&mut self, random: &mut fastrand::Rng) -> Option<NodeId> {
        let larger = |a: f64, b: f64| if b > a { b } else { a };
        let (chunks, rest) = self.totals.as_chunks::<LANES>();
        let lanes = chunks
            .iter()
            .fold([f64::NEG_INFINITY; LANES], |lanes, chunk| {
                std::array::from_fn(|lane| larger(lanes[lane], chunk[lane]))
            });
        let best = lanes
            .iter()
            .chain(rest)
            .copied()
            .fold(f64::NEG_INFINITY, larger);
        if best == f64::NEG_INFINITY {
            return None;
        }
        let ties = |totals: &[f64]| totals.iter().filter(|total| **total == best).count();
        let mut wanted = random.usize(..ties(&self.totals));
        for (nodes, totals) in self.nodes.chunks(128).zip(self.totals.chunks_mut(128)) {
            if let Some(rest) = wanted.checked_sub(ties(totals)) {
                wanted = rest;
                continue;
            }
            let (node, total) = nodes
                .iter()
                .zip(totals)
                .filter(|(_, total)| **total == best)
                .nth(wanted)?;
            *total = f64::NEG_INFINITY;
            return Some(*node);
        }
        None
    }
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
        let mut order: Vec<_> = std::iter::from_fn(|| ranking.take_best(&mut random)).collect();
        assert_eq!(order.pop(), Some(6));
        assert!(order.is_sorted_by(|a, b| total(*a) >= total(*b)));
        assert!(!order[..40].is_sorted(), "ties are shuffled");
        order.sort_unstable();
        assert!(order.into_iter().eq((0..300).filter(|node| *node != 6)));
    }
}
