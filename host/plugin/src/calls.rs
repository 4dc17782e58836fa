//! A method for each extension point: what it passes, what it checks, and what it answers for a
//! module that does not export it.

use berth_cluster::NodeId;

use crate::failure::Failure;
use crate::plugin::{Call, Plugin};
use crate::points::ExtensionPoint::{
    Filter, Normalize, PreFilter, PreScore, Reserve, Score, Unreserve,
};
use crate::replies::{ANY_SCORE, NORMAL_SCORE, PreFiltered, Reserved, Verdicts, check_scores};

impl Plugin {
    pub fn pre_filter(&mut self, call: Call) -> Result<PreFiltered, Failure> {
        let check = |_: &Self, reply: &PreFiltered| match reply {
            PreFiltered::Reject(rejection) => rejection.check(),
            _ => Ok(()),
        };
        let reply = self.call(PreFilter, call, &[], |it| it.pre_filter, (), check)?;
        Ok(reply.unwrap_or(PreFiltered::Proceed))
    }

    pub fn filter(&mut self, call: Call, nodes: &[NodeId]) -> Result<Verdicts, Failure> {
        let check = |_: &Self, verdicts: &Verdicts| verdicts.check(nodes.len());
        let reply = self.call(
            Filter,
            call,
            nodes,
            |it| it.filter,
            (nodes.to_vec(),),
            check,
        )?;
        Ok(reply.unwrap_or_else(|| Verdicts::all_pass(nodes.len())))
    }

    /// Returns whether the pod is to be scored.
    pub fn pre_score(&mut self, call: Call, feasible: &[NodeId]) -> Result<bool, Failure> {
        let batch = if self.declared().feasible {
            feasible
        } else {
            &[]
        };
        let reply = self.call(PreScore, call, batch, |it| it.pre_score, (), |_, _| Ok(()))?;
        Ok(reply.unwrap_or(true))
    }

    /// Returns raw scores, which are from 0 to 100 unless the plugin normalises them.
    pub fn score(&mut self, call: Call, nodes: &[NodeId]) -> Result<Vec<f64>, Failure> {
        let range = if self.module().exports(Normalize) {
            ANY_SCORE
        } else {
            NORMAL_SCORE
        };
        let check = |_: &Self, scores: &Vec<f64>| check_scores(scores, nodes.len(), range);
        let reply = self.call(Score, call, nodes, |it| it.score, (nodes.to_vec(),), check)?;
        Ok(reply.unwrap_or_else(|| vec![0.0; nodes.len()]))
    }

    pub fn normalize(&mut self, call: Call, raw: Vec<f64>) -> Result<Vec<f64>, Failure> {
        let count = raw.len();
        let check = |_: &Self, scores: &Vec<f64>| check_scores(scores, count, NORMAL_SCORE);
        let reply = self.call(Normalize, call, &[], |it| it.normalize, (raw,), check)?;
        Ok(reply.unwrap_or_else(|| vec![0.0; count]))
    }

    pub fn reserve(&mut self, call: Call, node: NodeId) -> Result<Reserved, Failure> {
        let check = |plugin: &Self, reply: &Reserved| match reply {
            Reserved::Accept(it) => it.check(&plugin.declared().kinds, &plugin.access().write),
            Reserved::Reject(rejection) => rejection.check(),
        };
        let reply = self.call(Reserve, call, &[node], |it| it.reserve, (node,), check)?;
        Ok(reply.unwrap_or_else(|| Reserved::Accept(Default::default())))
    }

    /// Takes the node's name, because the node may be gone by now.
    pub fn unreserve(&mut self, call: Call, node: &str) -> Result<(), Failure> {
        let arguments = (node.to_owned(),);
        self.call(
            Unreserve,
            call,
            &[],
            |it| it.unreserve,
            arguments,
            |_, ()| Ok(()),
        )?;
        Ok(())
    }
}
