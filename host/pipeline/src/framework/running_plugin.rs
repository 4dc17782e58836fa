//! One plugin at work. It answers from its result cache where it can, and calls the guest for the rest.

use std::borrow::Cow;
use std::sync::Arc;

use berth_cluster::{Cluster, Declarations, Name, NodeId, Path, Pod, Time};
use berth_plugin::{ExtensionPoint, Failure, OnFailure, Plugin, PreFiltered, Verdicts};

use super::result_cache::ResultCache;
use super::tables::VerdictTable;
use crate::cycle::CycleContext;
use crate::node_set::NodeSet;
use crate::policy::PluginSpec;

pub(crate) struct RunningPlugin {
    pub plugin: Plugin,
    /// Whether kube-scheduler has it too.
    pub is_standard: bool,
    /// How many node results its cache has supplied.
    pub cache_hits: u64,
    on_failure: Option<OnFailure>,
    failure_logged_at: Option<Time>,
    is_cacheable: bool,
    cache: ResultCache,
    /// The serial of the cycle for whose pod the cache's class was selected.
    selected_for: u64,
    /// The serial of the last cycle in which it gave scores.
    scored_in: u64,
    /// Kept only so that its allocation is reused.
    key: Vec<u8>,
    last_normalized: Normalized,
}

/// Raw scores, and what the plugin normalised them to.
#[derive(Default)]
struct Normalized {
    raw: Vec<f64>,
    scores: Vec<f64>,
}

impl RunningPlugin {
    pub fn new(spec: PluginSpec, result_cache: bool) -> Self {
        Self {
            is_cacheable: result_cache && !spec.plugin.declared().everything,
            plugin: spec.plugin,
            is_standard: spec.is_standard,
            cache_hits: 0,
            on_failure: spec.on_failure,
            failure_logged_at: None,
            cache: ResultCache::default(),
            selected_for: 0,
            scored_in: 0,
            key: Vec::new(),
            last_normalized: Normalized::default(),
        }
    }

    pub fn name(&self) -> &Name {
        self.plugin.name()
    }

    pub fn forget_results(&mut self) {
        self.cache = ResultCache::default();
        self.selected_for = 0;
    }

    /// The results of `pre_filter` and `filter`.
    pub(super) fn verdicts(&self) -> &VerdictTable {
        &self.cache.class.verdicts
    }

    /// Makes sure that PreFilter's outcome is known, and returns whether that took a call.
    pub fn pre_filter(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
    ) -> Result<bool, Failure> {
        self.select_class(cluster, cycle);
        let verdicts = &mut self.cache.class.verdicts;
        if !self.is_cacheable {
            verdicts.table.clear();
        }
        verdicts.refresh(cluster);
        let table = &mut verdicts.table;
        if table.prepared.is_some() {
            return Ok(false);
        }
        table.prepared = Some(
            self.plugin
                .pre_filter(cycle.call(cluster, &mut table.reads))?,
        );
        Ok(true)
    }

    /// Makes sure that the verdicts on these nodes are known. It must follow `pre_filter`.
    pub fn filter(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
        nodes: &NodeSet,
        pre_filter_was_called: bool,
    ) -> Result<(), Failure> {
        let unknown = self.verdicts().table.unknown_among(nodes);
        let batch = unknown.to_vec();
        self.count_cache_hits(nodes.len() - batch.len());
        if batch.is_empty() {
            return Ok(());
        }
        let verdicts = &mut self.cache.class.verdicts;
        let reads = &mut verdicts.table.reads;
        // The outcome of PreFilter is cached, but the state that it leaves in the guest is not.
        let outcome = if pre_filter_was_called {
            PreFiltered::Proceed
        } else {
            self.plugin.pre_filter(cycle.call(cluster, reads))?
        };
        let reply = match outcome {
            PreFiltered::Proceed | PreFiltered::Only(_) => {
                self.plugin.filter(cycle.call(cluster, reads), &batch)?
            }
            PreFiltered::Skip => Verdicts::all_pass(batch.len()),
            PreFiltered::Reject(rejection) => Verdicts::all_rejected(batch.len(), rejection),
        };
        verdicts.fill(&unknown, &batch, reply);
        Ok(())
    }

    /// The normalised scores of the nodes, which are given both as a set and as a list.
    ///
    /// Returns None if the plugin does not score this pod.
    pub fn score(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
        nodes: &NodeSet,
        list: &[NodeId],
    ) -> Result<Option<Cow<'_, [f64]>>, Failure> {
        if !self.fill_raw_scores(cluster, cycle, nodes, list)? {
            return Ok(None);
        }
        let table = &mut self.cache.class.scores;
        let raw: Cow<[f64]> = if list.len() == nodes.node_count() {
            table.cells[..list.len()].into()
        } else {
            list.iter()
                .map(|node| table.cells[*node as usize])
                .collect()
        };
        if !self.plugin.module().exports(ExtensionPoint::Normalize) {
            self.scored_in = cycle.serial;
            return Ok(Some(raw));
        }
        // Normalising sees only the raw scores, and those of taints or affinity seldom change.
        let last = &mut self.last_normalized;
        if !are_equal(&last.raw, &raw) {
            let call = cycle.call(cluster, &mut table.reads);
            last.scores = self.plugin.normalize(call, raw.to_vec())?;
            if self.is_cacheable {
                (*raw).clone_into(&mut last.raw);
            }
        }
        self.scored_in = cycle.serial;
        Ok(Some(last.scores.as_slice().into()))
    }

    /// What the last call of `score` gave the node at this position of its list, if that was in this cycle.
    pub fn last_score(&self, cycle: &CycleContext, node: NodeId, position: usize) -> Option<f64> {
        let score = if self.plugin.module().exports(ExtensionPoint::Normalize) {
            self.last_normalized.scores.get(position)
        } else {
            self.cache.class.scores.cells.get(node as usize)
        };
        score.copied().filter(|_| self.scored_in == cycle.serial)
    }

    /// Every node's score before it is normalised. None if the plugin skips the pod, or fails.
    pub fn raw_scores(&mut self, cluster: &mut Cluster, cycle: &CycleContext) -> Option<Vec<f64>> {
        let nodes = NodeSet::all(cluster.node_count());
        let is_scored = self
            .fill_raw_scores(cluster, cycle, &nodes, &nodes.to_vec())
            .ok()?;
        let cells = self.cache.class.scores.cells.get(..nodes.len())?;
        is_scored.then(|| cells.to_vec())
    }

    /// Makes sure that the nodes' raw scores are known. Returns false if PreScore skips the pod.
    fn fill_raw_scores(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
        nodes: &NodeSet,
        list: &[NodeId],
    ) -> Result<bool, Failure> {
        self.select_class(cluster, cycle);
        let table = &mut self.cache.class.scores;
        if !self.is_cacheable || self.plugin.declared().feasible {
            table.clear();
        }
        table.refresh(cluster);
        if table.prepared == Some(false) {
            return Ok(false);
        }
        let unknown = table.unknown_among(nodes);
        if !unknown.is_empty() {
            let is_scored = self
                .plugin
                .pre_score(cycle.call(cluster, &mut table.reads), list)?;
            table.prepared = Some(is_scored);
            if !is_scored {
                return Ok(false);
            }
            let batch = unknown.to_vec();
            let scores = self
                .plugin
                .score(cycle.call(cluster, &mut table.reads), &batch)?;
            table.fill(&unknown, &batch, scores.into_iter());
        }
        self.count_cache_hits(list.len() - unknown.len());
        Ok(true)
    }

    /// Logs a failure, and hands it back unless `onFailure` says to go on without the plugin.
    pub fn tolerate(&mut self, failure: Failure, cycle: &CycleContext) -> Result<(), Failure> {
        // The plugin has done its job, so there is nothing to log or to go on without.
        if failure.fault_of_pod().is_some() {
            return Err(failure);
        }
        let on_failure = self.on_failure.unwrap_or(failure.point.row().on_failure);
        let second = cycle.now.as_secs();
        if self
            .failure_logged_at
            .is_none_or(|logged| logged.as_secs() != second)
        {
            self.failure_logged_at = Some(cycle.now);
            tracing::warn!(
                plugin = &*failure.plugin,
                pod = %cycle.pod,
                cause = failure.cause,
                ?on_failure,
                "a plugin failed in {}",
                failure.point
            );
        }
        match on_failure {
            OnFailure::Skip => Ok(()),
            OnFailure::Reject => Err(failure),
        }
    }

    /// What sets the pod apart for this plugin. Without the cache, every pod is a class of its own.
    pub fn class_of(&self, cluster: &Cluster, pod: &Pod) -> Arc<[u8]> {
        if !self.is_cacheable {
            return pod.uid.as_bytes().into();
        }
        let mut key = Vec::new();
        write_class(&mut key, self.plugin.declared(), cluster, pod);
        key.into()
    }

    /// Whether its results may be reused.
    pub(super) fn is_cacheable(&self) -> bool {
        self.is_cacheable
    }

    /// Points the cache at the pod's class, once in each cycle.
    fn select_class(&mut self, cluster: &Cluster, cycle: &CycleContext) {
        if !self.is_cacheable || self.selected_for == cycle.serial {
            return;
        }
        self.selected_for = cycle.serial;
        self.key.clear();
        write_class(&mut self.key, self.plugin.declared(), cluster, &cycle.pod);
        self.cache
            .select(&self.key, cluster.node_count(), !cycle.is_recheck);
    }

    fn count_cache_hits(&mut self, nodes: usize) {
        self.cache_hits += nodes as u64;
        self.plugin.note_cache_hits(nodes);
    }
}

pub(super) fn write_class(
    key: &mut Vec<u8>,
    declared: &Declarations,
    cluster: &Cluster,
    pod: &Pod,
) {
    if !declared.concerns(pod, cluster) {
        key.push(1);
        return;
    }
    for path in &declared.pod {
        let json = cluster.pod_field(pod, Path::new(path)).unwrap_or_default();
        key.extend_from_slice(json.as_bytes());
        // JSON has no raw zero byte, so keys of different fields cannot run together.
        key.push(0);
    }
    // A nominee is missing from the list that its own calls get, and not from its siblings'.
    if cluster.is_nominee(&pod.uid) && declared.reads_nominees() {
        key.extend_from_slice(pod.uid.as_bytes());
    }
}

/// Like `a == b`, but with no early exit within a chunk, so that the loop is vectorised.
fn are_equal(a: &[f64], b: &[f64]) -> bool {
    let chunks_are_equal = |(a, b): (&[f64], &[f64])| {
        a.iter()
            .zip(b)
            .fold(true, |so_far, (a, b)| so_far & (a == b))
    };
    a.len() == b.len() && a.chunks(64).zip(b.chunks(64)).all(chunks_are_equal)
}
