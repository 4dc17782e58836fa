//! The multi-cluster scheduler's pipeline. The cache is replaced by a view of each sample.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Cluster, NodeId, Pod, Time};

use super::Engine;
use super::reserve::Claims;

pub struct Judgement {
    /// The nodes that pass, each with the sum of its weighted scores.
    pub nodes: Vec<(NodeId, f64)>,
    pub weights: Vec<i32>,
    /// Why none passes.
    pub reasons: Vec<String>,
}

/// What the Reserve plugins accepted.
pub struct Promise(Claims);

impl Promise {
    pub fn annotations(&self) -> &[(String, String)] {
        &self.0.annotations
    }
}

impl Engine {
    /// The paths of the Node object that any plugin reads.
    pub fn node_parts(&self) -> BTreeSet<String> {
        self.plugins()
            .flat_map(|(plugin, _)| plugin.declared().node_parts())
            .map(String::from)
            .collect()
    }

    pub fn reads_last_pod_added(&self) -> bool {
        self.plugins()
            .any(|(plugin, _)| plugin.declared().last_pod_added || plugin.declared().everything)
    }

    pub fn has_reserve(&self) -> bool {
        self.pipelines
            .iter()
            .any(|pipeline| !pipeline.profile.reserve.is_empty())
    }

    /// An error is a plugin's failure.
    pub fn judge(&mut self, pod: &Arc<Pod>, view: Cluster, now: Time) -> Result<Judgement, String> {
        self.look_at(view, now);
        let (mut cycle, _) = self.cycle(0, pod);
        let weights = cycle
            .pipeline
            .profile
            .score
            .iter()
            .map(|(_, weight)| *weight)
            .collect();
        let (feasible, diagnosis) = cycle.find_feasible(false).map_err(|it| it.to_string())?;
        if feasible.is_clear() {
            let reasons: BTreeSet<_> = diagnosis
                .reasons()
                .map(|(reason, _)| reason.to_owned())
                .collect();
            return Ok(Judgement {
                nodes: Vec::new(),
                weights,
                reasons: reasons.into_iter().collect(),
            });
        }
        let ranking = cycle
            .score(&feasible, |_, _| {})
            .map_err(|it| it.to_string())?;
        let nodes = ranking.nodes.into_iter().zip(ranking.totals).collect();
        Ok(Judgement {
            nodes,
            weights,
            reasons: Vec::new(),
        })
    }

    /// Runs Reserve on a view of one node.
    pub fn promise(
        &mut self,
        pod: &Arc<Pod>,
        view: Cluster,
        node: &str,
        now: Time,
    ) -> Result<Promise, String> {
        self.look_at(view, now);
        let claims = self
            .reserve(0, pod, 0)
            .map_err(|refused| refused.to_string())?;
        if let Some((plugin, _)) = claims.waits.first() {
            self.release(&claims, pod, node);
            return Err(format!(
                "{plugin} waits for an object, which only an agent can do"
            ));
        }
        Ok(Promise(claims))
    }

    /// Runs Unreserve.
    pub fn take_back(&mut self, Promise(claims): Promise, pod: &Arc<Pod>, node: &str) {
        self.release(&claims, pod, node);
    }

    fn look_at(&mut self, view: Cluster, now: Time) {
        debug_assert!(
            !self.options.result_cache,
            "node ids mean something else in each view"
        );
        (self.cluster, self.now) = (view, self.now.max(now));
    }
}
