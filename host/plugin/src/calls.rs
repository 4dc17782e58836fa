//! A method for each extension point: what it passes, what it checks, and what it answers for a
//! module that does not export it.

use std::sync::Arc;

use berth_cluster::{NodeId, OtherPod, Pod};

use crate::call::Call;
use crate::failure::Failure;
use crate::plugin::Plugin;
use crate::points::ExtensionPoint::{
    self, Filter, Normalize, PostBind, PostFilter, PreEnqueue, PreFilter, PreScore, QueueSort,
    Reserve, Score, Unreserve, Victims,
};
use crate::replies::{
    ANY_SCORE, BadReply, Candidate, MAX_TEXT_BYTES, NORMAL_SCORE, PreFiltered, Rejection, Reserved,
    Verdicts, check_candidates, check_key, check_scores,
};

impl Plugin {
    /// The pod's key in the queue.
    pub fn queue_sort(&mut self, call: Call) -> Result<Vec<f64>, Failure> {
        let check = |_: &Self, key: &Vec<f64>| check_key(key);
        let reply = self.call(QueueSort, call, &[], |it| it.queue_sort, (), check)?;
        Ok(reply.unwrap_or_default())
    }

    /// Why the pod is held back, if it is.
    pub fn pre_enqueue(&mut self, call: Call) -> Result<Option<Rejection>, Failure> {
        let check = |_: &Self, hold: &Option<Rejection>| hold.iter().try_for_each(Rejection::check);
        let reply = self.call(PreEnqueue, call, &[], |it| it.pre_enqueue, (), check)?;
        Ok(reply.flatten())
    }

    pub fn pre_filter(&mut self, call: Call) -> Result<PreFiltered, Failure> {
        if !self.declared().concerns(call.pod, call.cluster) {
            return Ok(PreFiltered::Skip);
        }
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
    pub fn pre_score(&mut self, mut call: Call, feasible: &[NodeId]) -> Result<bool, Failure> {
        if !self.declared().concerns(call.pod, call.cluster) {
            return Ok(false);
        }
        self.restore_cycle_state(Score, &mut call)?;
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

    pub fn reserve(&mut self, mut call: Call, node: NodeId) -> Result<Reserved, Failure> {
        self.restore_cycle_state(Reserve, &mut call)?;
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

    /// An answer for each of `pods`, which are on the node.
    pub fn victims(
        &mut self,
        mut call: Call,
        node: NodeId,
        pods: &[Arc<Pod>],
    ) -> Result<Vec<Candidate>, Failure> {
        self.restore_cycle_state(Victims, &mut call)?;
        self.others = pods
            .iter()
            .map(|pod| OtherPod {
                pod: pod.clone(),
                nominated_to: None,
            })
            .collect();
        let arguments = (node, (0..pods.len() as u32).collect());
        let check = |_: &Self, answers: &Vec<Candidate>| check_candidates(answers, pods.len());
        let reply = self.call(Victims, call, &[node], |it| it.victims, arguments, check);
        self.others.clear();
        Ok(reply?.unwrap_or_else(|| vec![Candidate::default(); pods.len()]))
    }

    /// `rejected` are the nodes that this plugin ruled out. Returns what it adds to the pod's message.
    pub fn post_filter(&mut self, mut call: Call, rejected: &[NodeId]) -> Result<String, Failure> {
        self.restore_cycle_state(PostFilter, &mut call)?;
        let check = |_: &Self, message: &String| match message.len() {
            ..=MAX_TEXT_BYTES => Ok(()),
            _ => Err(BadReply::LongMessage),
        };
        let reply = self.call(
            PostFilter,
            call,
            rejected,
            |it| it.post_filter,
            (rejected.to_vec(),),
            check,
        )?;
        Ok(reply.unwrap_or_default())
    }

    pub fn post_bind(&mut self, call: Call, node: &str) -> Result<(), Failure> {
        self.call(
            PostBind,
            call,
            &[],
            |it| it.post_bind,
            (node.to_owned(),),
            |_, ()| Ok(()),
        )?;
        Ok(())
    }

    /// Makes what PreFilter computes available at `point`, as kube-scheduler's CycleState does.
    ///
    /// The state lives in the guest, which may hold another pod's, because the result cache skips
    /// calls. PreFilter is then called again, and its failure counts as one of `point`.
    fn restore_cycle_state(
        &mut self,
        point: ExtensionPoint,
        call: &mut Call,
    ) -> Result<(), Failure> {
        if !self.keeps_cycle_state() || !self.module().exports(point) {
            return Ok(());
        }
        // Cached scores must be dropped when something changes that PreFilter read, and only a
        // call puts those reads in their log.
        let needs_reads = point == Score && !self.declared().everything;
        let is_there = self
            .last_pre_filter()
            .is_some_and(|input| input.is_that_of(call));
        if is_there && !needs_reads {
            return Ok(());
        }
        let had_state = self.last_pre_filter().is_some();
        match self.pre_filter(call.reborrow()) {
            Ok(_) => Ok(()),
            // It may never have been meant to run with this plugin's configuration.
            Err(_) if !self.filters && matches!(point, Score | Reserve) => {
                if had_state {
                    self.discard_instance();
                }
                Ok(())
            }
            Err(failure) => Err(Failure {
                point,
                cause: format!("the pre-filter before it failed: {}", failure.cause),
                ..failure
            }),
        }
    }
}
