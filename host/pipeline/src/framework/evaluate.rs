//! `evaluate`: the one path from a pod to a [`Decision`].
//!
//! Scheduling, rechecks, preemption, `explain`, shadows, and an agent's samples and commits all
//! call it. They differ only in their [`Request`] and their [`Shortlist`].

use berth_cluster::{Cluster, NodeId};
use berth_plugin::Failure;

use super::Framework;
use super::decision::Decision;
use super::diagnosis::RejectedNodes;
use super::ranking::Ranking;
use crate::cycle::CycleContext;
use crate::node_set::NodeSet;
use crate::nominations::Nominations;
use crate::policy::PluginLists;

/// What to evaluate a pod with.
pub(crate) struct Request<'a> {
    pub plugins: &'a PluginLists,
    pub nodes: Nodes,
    /// If given, a node passes only if the pod also fits beside those that are nominated to it.
    pub nominations: Option<&'a Nominations>,
    pub detail: Detail,
}

/// The nodes to filter.
pub(crate) enum Nodes {
    All,
    Among(NodeSet),
    One(NodeId),
}

/// How much a decision must say. What nobody asks for is not computed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// The diagnosis is whole only if no node is feasible.
    Outcome,
    /// The diagnosis is always whole.
    Rejections,
    /// The decision has each plugin's scores too.
    Everything,
}

/// Which of the feasible nodes go into the ranking.
pub(crate) enum Shortlist {
    /// None, for a caller that only filters.
    Nothing,
    /// This one. With nothing to compare it to, it is not scored.
    Only(NodeId),
    All,
    Among(NodeSet),
    /// At most `count` of them, starting after the last node that was drawn in this way.
    InTurn {
        among: NodeSet,
        count: usize,
    },
}

impl Shortlist {
    /// Which of the feasible nodes are worth scoring, if the profile scores at most `count`.
    pub fn of(
        feasible: &NodeSet,
        nominated: Option<NodeId>,
        failed: &[NodeId],
        count: usize,
    ) -> Self {
        if let Some(node) = nominated
            && feasible.contains(node)
            && !failed.contains(&node)
        {
            // The pod's victims left in order to make room there.
            Self::Only(node)
        } else if feasible.len() == 1
            && let Some(node) = feasible.iter().next()
        {
            Self::Only(node)
        } else if !failed.is_empty() {
            // A sample might hold only nodes that have failed already.
            Self::All
        } else {
            Self::InTurn {
                among: feasible.clone(),
                count,
            }
        }
    }
}

impl Framework {
    /// Runs PreFilter and Filter, and then Score on the nodes that `shortlist` picks.
    ///
    /// `shortlist` is given the feasible nodes, and is not called if there are none. An error is
    /// the failure of a plugin whose `onFailure` ends the attempt.
    pub fn evaluate(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        request: Request,
        shortlist: impl FnOnce(&mut Cluster, &NodeSet) -> Shortlist,
    ) -> Result<Decision, Failure> {
        let Request {
            plugins,
            nodes,
            nominations,
            detail,
        } = request;
        let mut filtering = self.filtering(cycle, plugins, nominations);
        let diagnose = detail != Detail::Outcome;
        let mut decision = match nodes {
            Nodes::All => {
                filtering.find_feasible(cluster, NodeSet::all(cluster.node_count()), diagnose)?
            }
            Nodes::Among(nodes) => filtering.find_feasible(cluster, nodes, diagnose)?,
            Nodes::One(node) => filtering.check_one(cluster, node)?,
        };
        if decision.feasible.is_empty() {
            return Ok(decision);
        }

        let to_score = match shortlist(cluster, &decision.feasible) {
            Shortlist::Nothing => return Ok(decision),
            Shortlist::Only(node) => {
                decision.ranking = Ranking::unscored(vec![node]);
                return Ok(decision);
            }
            Shortlist::All => decision.feasible.clone(),
            Shortlist::Among(nodes) => nodes,
            Shortlist::InTurn { among, count } => self.draw_in_turn(among, count),
        };
        let scores = (detail == Detail::Everything).then_some(&mut decision.scores);
        decision.ranking = self.score(cluster, cycle, plugins, &to_score, scores)?;
        Ok(decision)
    }

    /// Evaluates with no scoring.
    pub fn filter(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        request: Request,
    ) -> Result<Decision, Failure> {
        self.evaluate(cluster, cycle, request, |_, _| Shortlist::Nothing)
    }

    /// Evaluates one node, and returns its rejection if it has one.
    pub fn check_node(
        &mut self,
        cluster: &mut Cluster,
        cycle: &mut CycleContext,
        plugins: &PluginLists,
        nominations: Option<&Nominations>,
        node: NodeId,
    ) -> Result<Option<RejectedNodes>, Failure> {
        let request = Request {
            plugins,
            nodes: Nodes::One(node),
            nominations,
            detail: Detail::Outcome,
        };
        let mut decision = self.filter(cluster, cycle, request)?;
        Ok(decision.diagnosis.groups.pop())
    }

    /// Like kube-scheduler's `nextStartNodeIndex`, this gives every node a turn at being scored.
    fn draw_in_turn(&mut self, among: NodeSet, count: usize) -> NodeSet {
        if count >= among.len() {
            return among;
        }
        let ids = among.to_vec();
        let (before, after) = ids.split_at(ids.partition_point(|id| *id < self.next_in_turn));
        let mut drawn = NodeSet::none(among.node_count());
        for id in after.iter().chain(before).take(count) {
            drawn.insert(*id);
            self.next_in_turn = id + 1;
        }
        drawn
    }
}
