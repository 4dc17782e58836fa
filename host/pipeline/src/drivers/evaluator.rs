//! The multi-cluster scheduler's own plugins. It has no cache: each call is given a view, which is
//! a cluster made of the nodes that agents have sampled.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Name, NodeId, Pod, Time};
use berth_plugin::Failure;

use crate::cycle::Cycles;
use crate::framework::{Detail, Nodes, Refusal, Request, ReserveResult, Shortlist};
use crate::policy::Policy;
use crate::profiles::{ProfileId, Profiles};
use crate::writes::Writes;

/// A multi-cluster scheduler's configuration has exactly one profile.
const PROFILE: ProfileId = 0;

/// Runs one profile's plugins on sampled nodes.
pub struct Evaluator {
    profiles: Profiles,
    cycles: Cycles,
}

/// What the plugins made of a view.
pub struct Evaluation {
    /// The nodes that pass, each with the sum of its weighted scores.
    pub nodes: Vec<(NodeId, f64)>,
    /// The weights of the Score plugins.
    pub weights: Vec<i32>,
    /// Why none passes.
    pub reasons: Vec<String>,
}

/// Why a sampled node was not reserved.
#[derive(Debug, thiserror::Error)]
pub enum ReserveError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0} waits for an object, which only an agent can do")]
    Waits(Name),
}

impl Evaluator {
    pub fn new(policy: Policy, seed: u64) -> Self {
        // Node ids mean something else in each view, so no result can be reused.
        let result_cache = false;
        Self {
            profiles: Profiles::new(policy, result_cache),
            cycles: Cycles::new(seed),
        }
    }

    /// Switches at once, since a view has no watched objects to wait for.
    pub fn reload(&mut self, policy: Policy) {
        self.profiles.switch_to(policy);
    }

    pub fn profiles(&self) -> &Profiles {
        &self.profiles
    }

    /// Filters the view's nodes, and scores all that pass.
    pub fn evaluate(
        &mut self,
        pod: &Arc<Pod>,
        mut view: Cluster,
        now: Time,
    ) -> Result<Evaluation, Failure> {
        self.cycles.advance_to(now);
        view.set_version(self.profiles.version());
        let mut cycle = self.cycles.start(pod);
        let framework = &mut self.profiles.frameworks[PROFILE];
        let plugins = framework.lists.clone();
        let request = Request {
            plugins: &plugins,
            nodes: Nodes::All,
            nominations: None,
            detail: Detail::Outcome,
        };
        let decision = framework.evaluate(&mut view, &mut cycle, request, |_, _| Shortlist::All)?;
        let reasons: BTreeSet<_> = decision
            .diagnosis
            .reasons()
            .map(|(reason, _)| reason)
            .collect();
        Ok(Evaluation {
            nodes: decision.ranking.iter().collect(),
            weights: plugins.score_weights(),
            reasons: reasons.into_iter().map(String::from).collect(),
        })
    }

    /// Runs Reserve on a view that has only the named node.
    pub fn reserve(
        &mut self,
        pod: &Arc<Pod>,
        mut view: Cluster,
        node: &str,
        now: Time,
    ) -> Result<ReserveResult, ReserveError> {
        self.cycles.advance_to(now);
        view.set_version(self.profiles.version());
        let framework = &mut self.profiles.frameworks[PROFILE];
        // No plugin can ask for a write on a view, so this stays empty.
        let mut writes = Writes::default();
        let result = framework.reserve(&mut view, &mut self.cycles, &mut writes, pod, 0)?;
        if let Some((plugin, _)) = result.waits.first() {
            self.unreserve(&result, pod, node);
            return Err(ReserveError::Waits(plugin.clone()));
        }
        Ok(result)
    }

    /// Runs Unreserve, which is given a node's name and no nodes to read.
    pub fn unreserve(&mut self, result: &ReserveResult, pod: &Arc<Pod>, node: &str) {
        let mut view = Cluster::of_sample([]);
        view.set_version(self.profiles.version());
        self.profiles.frameworks[PROFILE].unreserve(
            &mut view,
            &mut self.cycles,
            &mut Writes::default(),
            pod,
            result,
            &node.into(),
        );
    }
}
