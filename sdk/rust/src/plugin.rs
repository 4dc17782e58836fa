//! The traits that plugins implement.

use serde::de::DeserializeOwned;

use crate::easy::each_node;
use crate::{Candidate, Node, Nodes, Pod, Rejection, Reserved, Result, Verdict, Verdicts};

/// A plugin, deserialised from its `config`.
pub trait Plugin: DeserializeOwned + 'static {
    /// What it reads, such as `pod:metadata.labels[team]` or `node:allocatable`.
    ///
    /// Berth then refuses other reads, and reuses results while these stay the same. A plugin that
    /// declares nothing may read the whole pod and every node, and is called for every pod.
    const READS: &[&str] = &[];

    /// Further reads, which depend on the configuration.
    fn reads(&self) -> Vec<String> {
        Vec::new()
    }

    /// Refuses a configuration that has the right shape and makes no sense.
    fn validate(&self) -> Result<()> {
        Ok(())
    }
}

/// Decides whether a pod may run on a node.
pub trait Filter: Plugin {
    fn filter(&self, pod: &Pod, node: Node) -> Verdict;
}

/// What is known about a pod before any node is judged.
#[derive(Debug)]
pub enum PreFilter<State> {
    Proceed(State),
    /// Proceeds with only the nodes of these names.
    Only(Vec<String>, State),
    /// Every node passes.
    Skip,
    /// No node passes.
    Reject(Rejection),
}

/// A Filter that prepares once for each pod, and judges many nodes at once.
///
/// `State` goes to `filter_batch`. To hand something on to Score or Reserve, store it in a `Cell` or
/// a `RefCell` of the plugin, marked `#[serde(skip)]`.
pub trait BatchFilter: Plugin {
    type State: 'static;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Self::State>>;

    /// A node's verdict must not depend on which other nodes are in the batch.
    fn filter_batch(&self, state: &Self::State, pod: &Pod, nodes: &Nodes) -> Result<Verdicts>;
}

impl<T: Filter> BatchFilter for T {
    type State = ();

    fn pre_filter(&self, _: &Pod) -> Result<PreFilter<()>> {
        Ok(PreFilter::Proceed(()))
    }

    fn filter_batch(&self, (): &(), _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(0);
        verdicts.codes = each_node(self, nodes, |pod, node| {
            verdicts.code_of(self.filter(pod, node))
        });
        Ok(verdicts)
    }
}

/// Rates a node for a pod: from 0 to 100, or with any finite number if it also has [`Normalize`].
pub trait Score: Plugin {
    fn score(&self, pod: &Pod, node: Node) -> f64;
}

/// A Score that prepares once for each pod, and rates many nodes at once.
pub trait BatchScore: Plugin {
    type State: 'static;

    /// None leaves the pod unscored.
    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>>;

    /// Unless the plugin declares `feasible`, a node's score must not depend on the rest of the batch.
    fn score_batch(&self, state: &Self::State, pod: &Pod, nodes: &Nodes) -> Result<Vec<f64>>;
}

impl<T: Score> BatchScore for T {
    type State = ();

    fn pre_score(&self, _: &Pod) -> Result<Option<()>> {
        Ok(Some(()))
    }

    fn score_batch(&self, (): &(), _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        Ok(each_node(self, nodes, |pod, node| self.score(pod, node)))
    }
}

/// Maps the raw scores of all feasible nodes to 0 to 100. [`crate::normalize`] has the usual ways.
pub trait Normalize: Plugin {
    fn normalize(&self, scores: &mut [f64]);
}

/// Claims something on the chosen node, before the pod is bound.
///
/// Keep no ledger: put the claim in an annotation, and read what is in use from the node's pods.
pub trait Reserve: Plugin {
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved>;
}

/// Hears that a reservation was dropped, and its annotations with it. It may ask for writes.
pub trait Unreserve: Plugin {
    fn unreserve(&self, pod: &Pod, node_name: &str);
}

/// Orders the pending pods.
pub trait QueueSort: Plugin {
    /// At most 8 numbers, compared in turn. The lowest key goes first, and pods with equal keys go
    /// by priority and then by time waited.
    fn queue_sort(&self, pod: &Pod) -> Result<Vec<f64>>;
}

/// Holds a pod back, until something changes that the plugin declares.
pub trait PreEnqueue: Plugin {
    fn pre_enqueue(&self, pod: &Pod) -> Result<Verdict>;
}

/// Says which pods preemption may evict.
pub trait Victims: Plugin {
    /// One answer for each of the node's pods, which come least important first. Reading them
    /// needs `node:pods`.
    fn victims(&self, pod: &Pod, node: Node, pods: &[Pod]) -> Result<Vec<Candidate>>;
}

/// Hears that no node fits, and that preemption makes no room. It may ask for writes.
pub trait PostFilter: Plugin {
    /// `rejected` are the nodes that this plugin ruled out. It may return a sentence for the pod's message.
    fn post_filter(&self, pod: &Pod, rejected: &Nodes) -> Result<Option<String>>;
}

/// Hears that a pod is bound. It may ask for writes, and is called again if those fail.
pub trait PostBind: Plugin {
    fn post_bind(&self, pod: &Pod, node_name: &str) -> Result<()>;
}

pub(crate) fn configure<T: Plugin>(config: &str) -> Result<T> {
    // A unit struct deserialises only from null.
    let as_unit = |error| {
        if config == "{}" {
            serde_json::from_str("null").or(Err(error))
        } else {
            Err(error)
        }
    };
    let plugin: T = serde_json::from_str(config).or_else(as_unit)?;
    plugin.validate()?;
    Ok(plugin)
}

pub(crate) fn declarations<T: Plugin>(plugin: &T) -> Vec<String> {
    T::READS
        .iter()
        .map(|read| (*read).to_owned())
        .chain(plugin.reads())
        .collect()
}
