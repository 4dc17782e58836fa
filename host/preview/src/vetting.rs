//! For `berth plugin check`: tries one module on its own, with no profile around it.
//!
//! It finds out whether the module answers, what that costs, and whether its results depend only on
//! what it declares, as the result cache assumes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{bail, ensure};
use berth_cluster::{Cluster, Kind, Node, NodeId, Object, Pod, ReadLog, Time};
use berth_plugin::{
    Call, ExtensionPoint, Failure, LoadError, Module, Plugin, PreFiltered, Rejection, Reserved,
    Settings, Verdicts, cpu_time,
};
use indexmap::IndexMap;
use serde::Serialize;

const MAX_PODS: usize = 20;

/// What trying a module showed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vetting {
    pub exports: Vec<&'static str>,
    /// Its declarations.
    pub reads: Vec<String>,
    /// The kinds that the configuration must grant.
    pub watches: Vec<String>,
    /// The further grants that its writes were seen to need, like `create: v1/ConfigMap`.
    pub writes: BTreeSet<String>,
    pub memory_bytes: usize,
    pub nodes: usize,
    pub pods: usize,
    /// How many pairs of a pod and a node passed its Filter.
    pub passed: usize,
    /// CPU time at each extension point, as the median over the pods. It includes PreFilter or
    /// PreScore, and copying into and out of the sandbox.
    pub nanoseconds_a_node: IndexMap<&'static str, f64>,
    /// What went wrong, for each pod for which something did.
    pub faults: Vec<String>,
    /// What may be wrong, or was not tried.
    pub warnings: Vec<String>,
    /// The fields that it did read, spelled like declarations.
    #[serde(skip)]
    pub fields_read: Vec<String>,
}

/// What a plugin said of one node.
#[derive(Clone, Default)]
struct NodeResult {
    rejection: Option<Rejection>,
    /// Before it is normalised.
    score: Option<f64>,
}

/// The cluster on which a module is tried, and the times that its calls took.
struct Trial {
    cluster: Cluster,
    now: Time,
    reads: ReadLog,
    writes: BTreeSet<String>,
    times: IndexMap<&'static str, Vec<Duration>>,
}

impl Vetting {
    /// How many pods a second its own cost allows on all the nodes. None if nothing was timed.
    pub fn pods_a_second(&self) -> Option<f64> {
        let nanoseconds = self.nanoseconds_a_node.values().sum::<f64>() * self.nodes as f64;
        (nanoseconds > 0.0).then(|| 1e9 / nanoseconds)
    }

    /// Tries a module on the first few pending pods. `objects` lists a kind that it reads.
    pub fn of(
        name: &str,
        module: &Module,
        config: Option<String>,
        nodes: Vec<Node>,
        pods: Vec<Pod>,
        objects: impl Fn(&Kind) -> anyhow::Result<Vec<Object>>,
    ) -> anyhow::Result<Self> {
        let (mut plugin, settings) = start_with_grants(name, module, config)?;
        let mut cluster = Cluster::default();
        let mut warnings = Vec::new();
        for kind in &settings.access.write {
            let objects = objects(kind)?;
            if objects.is_empty() {
                warnings.push(format!(
                    "it was tried without any {kind}, which it watches; give some with -f"
                ));
            }
            cluster.replace_objects(kind, objects);
        }
        for node in nodes {
            cluster.apply_node(node);
        }
        let mut pending = Vec::new();
        for pod in pods.into_iter().filter(|pod| !pod.finished).map(Arc::new) {
            if let Some(node) = pod.node_name.clone() {
                cluster.confirm(pod, node);
            } else {
                pending.push(pod);
            }
        }
        pending.truncate(MAX_PODS);
        let all: Vec<_> = (0..cluster.node_count() as NodeId).collect();
        ensure!(
            !all.is_empty() && !pending.is_empty(),
            "the input must have a node and a pending pod to try it on"
        );

        let mut trial = Trial {
            cluster,
            now: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            reads: ReadLog::with_fields(),
            writes: BTreeSet::new(),
            times: IndexMap::new(),
        };
        let mut passed = 0;
        let mut faults = Vec::new();
        let mut memory_bytes = 0;
        let mut reads_clock = false;
        for pod in &pending {
            let mut fresh = Plugin::new(name.into(), module.clone(), settings.clone())?;
            match trial.try_pod(&mut plugin, &mut fresh, pod, &all) {
                Ok(count) => passed += count,
                Err(fault) => faults.push(format!("for {pod}, {fault}")),
            }
            memory_bytes = plugin.memory_bytes().max(memory_bytes);
            reads_clock |= module.uses_wasi() && trial.reads_clock(&mut plugin, pod, &all);
        }
        if reads_clock {
            warnings.push("it reads the system's clock, which is a stand-in that starts in the year 2000; use the SDK's `now`, and declare `time`".into());
        }
        Ok(Self {
            exports: ExtensionPoint::ALL
                .into_iter()
                .filter(|it| module.exports(*it))
                .map(ExtensionPoint::name)
                .collect(),
            reads: plugin.declared().written.clone(),
            watches: settings.access.write.iter().map(Kind::to_string).collect(),
            writes: std::mem::take(&mut trial.writes),
            memory_bytes,
            nodes: all.len(),
            pods: pending.len(),
            passed,
            fields_read: trial.reads.fields().map(String::from).collect(),
            nanoseconds_a_node: trial.nanoseconds_a_node(),
            faults,
            warnings,
        })
    }
}

/// Starts the plugin, and grants it each kind that it turns out to need.
fn start_with_grants(
    name: &str,
    module: &Module,
    config: Option<String>,
) -> anyhow::Result<(Plugin, Settings)> {
    let mut settings = Settings {
        config,
        ..Settings::default()
    };
    settings.access.is_trial = true;
    loop {
        match Plugin::new(name.into(), module.clone(), settings.clone()) {
            Ok(plugin) => return Ok((plugin, settings)),
            Err(LoadError::NotGranted(kind)) => settings.access.write.push(kind),
            Err(LoadError::Config(cause)) if settings.config.is_none() => {
                bail!("it needs a configuration; give it one with --plugin-config: {cause}")
            }
            Err(error) => return Err(error.into()),
        }
    }
}

impl Trial {
    /// Takes a pod through every extension point, and returns how many nodes pass.
    fn try_pod(
        &mut self,
        plugin: &mut Plugin,
        fresh: &mut Plugin,
        pod: &Arc<Pod>,
        all: &[NodeId],
    ) -> anyhow::Result<usize> {
        let results = self.filter_and_score(plugin, pod, all)?;
        if plugin.declared().no_cycle_state {
            self.check_without_pre_filter(fresh, pod, all, &results)?;
        }
        self.check_repeatable(fresh, pod, all, &results)?;

        let raw: Vec<_> = results.iter().filter_map(|result| result.score).collect();
        if !raw.is_empty() && plugin.module().exports(ExtensionPoint::Normalize) {
            let started = cpu_time();
            plugin.normalize(self.call(pod), raw)?;
            self.record_time(ExtensionPoint::Normalize, started);
        }

        let feasible = feasible(all, &results);
        self.try_other_points(plugin, pod, all, &feasible)?;
        Ok(feasible.len())
    }

    /// Calls the points around Filter and Score once each, whether or not the pod would reach them.
    fn try_other_points(
        &mut self,
        plugin: &mut Plugin,
        pod: &Arc<Pod>,
        batch: &[NodeId],
        feasible: &[NodeId],
    ) -> Result<(), Failure> {
        plugin.queue_sort(self.call(pod))?;
        plugin.pre_enqueue(self.call(pod))?;
        if let Some(&node) = batch
            .iter()
            .find(|node| !self.cluster.pods_on(**node).is_empty())
        {
            let pods = self.cluster.pods_on(node).to_vec();
            plugin.victims(self.call(pod), node, &pods)?;
        }
        let rejected: Vec<_> = batch
            .iter()
            .copied()
            .filter(|node| feasible.binary_search(node).is_err())
            .collect();
        plugin.post_filter(self.call(pod), &rejected)?;
        self.note_writes(plugin);
        if let Some(&node) = feasible.first()
            && let Reserved::Accept(_) = plugin.reserve(self.call(pod), node)?
        {
            self.note_writes(plugin);
            let name = self.cluster.node(node).name.clone();
            plugin.unreserve(self.call(pod), &name)?;
            self.note_writes(plugin);
            plugin.post_bind(self.call(pod), &name)?;
            self.note_writes(plugin);
        }
        Ok(())
    }

    fn note_writes(&mut self, plugin: &mut Plugin) {
        for write in plugin.take_writes() {
            let (key, _) = plugin.access().grant_for(&write.edit);
            self.writes.insert(format!("{key}: {}", write.object.kind));
        }
    }

    /// Whether the plugin's own code reads WASI's wall clock. A garbage collector reads it too, but
    /// not in each of several short rounds.
    fn reads_clock(&mut self, plugin: &mut Plugin, pod: &Arc<Pod>, all: &[NodeId]) -> bool {
        let batch = &all[..all.len().min(8)];
        (0..3).all(|_| {
            let before = plugin.clock_reads();
            // Failures have been reported already.
            if let Ok(results) = self.filter_and_score(plugin, pod, batch) {
                let _ = self.try_other_points(plugin, pod, batch, &feasible(batch, &results));
            }
            plugin.clock_reads() > before
        })
    }

    /// Checks that an instance on which PreFilter has never run gives the same scores.
    fn check_without_pre_filter(
        &mut self,
        fresh: &mut Plugin,
        pod: &Arc<Pod>,
        all: &[NodeId],
        results: &[NodeResult],
    ) -> anyhow::Result<()> {
        let expected: Vec<_> = results.iter().filter_map(|result| result.score).collect();
        ensure!(
            self.score(fresh, pod, &feasible(all, results))? == expected,
            "it declares no-cycle-state, but its scores change if PreFilter has not run"
        );
        Ok(())
    }

    /// Checks that a new instance, asked about half the nodes at a time, gives the same results.
    fn check_repeatable(
        &mut self,
        fresh: &mut Plugin,
        pod: &Arc<Pod>,
        all: &[NodeId],
        expected: &[NodeResult],
    ) -> anyhow::Result<()> {
        let declared = fresh.declared();
        // Such a plugin's results are never cached, so they may differ.
        if declared.everything || declared.written.iter().any(|it| it == "random") {
            return Ok(());
        }
        let scores_may_differ = declared.feasible;

        // The second half goes first, so that a dependence on the order shows too.
        let (first, second) = all.split_at(all.len() / 2);
        let second = self.filter_and_score(fresh, pod, second)?;
        let first = self.filter_and_score(fresh, pod, first)?;
        let actual = first.iter().chain(&second);
        for ((node, expected), actual) in all.iter().zip(expected).zip(actual) {
            ensure!(
                actual.rejection == expected.rejection
                    && (scores_may_differ || actual.score == expected.score),
                "its result for node {} changes with a fresh instance and split batches, \
                 so Berth's cache would be wrong; \
                 keep nothing between pods or nodes, or declare no reads",
                self.cluster.node(*node).name
            );
        }
        Ok(())
    }

    /// Returns a result for each node of the batch. Only a batch of all nodes is timed.
    fn filter_and_score(
        &mut self,
        plugin: &mut Plugin,
        pod: &Arc<Pod>,
        batch: &[NodeId],
    ) -> Result<Vec<NodeResult>, Failure> {
        let mut results = vec![NodeResult::default(); batch.len()];
        if batch.is_empty() {
            return Ok(results);
        }
        let is_timed = batch.len() == self.cluster.node_count();

        let started = cpu_time();
        self.filter(plugin, pod, batch, &mut results)?;
        if is_timed && plugin.module().exports(ExtensionPoint::Filter) {
            self.record_time(ExtensionPoint::Filter, started);
        }

        // A Score may count on being asked only about nodes that its own Filter passes.
        let feasible = feasible(batch, &results);
        if feasible.is_empty() || !plugin.module().exports(ExtensionPoint::Score) {
            return Ok(results);
        }
        let started = cpu_time();
        let scores = self.score(plugin, pod, &feasible)?;
        if is_timed {
            self.record_time(ExtensionPoint::Score, started);
        }
        let scored = results.iter_mut().filter(|it| it.rejection.is_none());
        for (result, score) in scored.zip(scores) {
            result.score = Some(score);
        }
        Ok(results)
    }

    /// Runs PreScore and Score. There are no scores if the plugin leaves the pod unscored.
    fn score(
        &mut self,
        plugin: &mut Plugin,
        pod: &Arc<Pod>,
        feasible: &[NodeId],
    ) -> Result<Vec<f64>, Failure> {
        let can_score = !feasible.is_empty() && plugin.module().exports(ExtensionPoint::Score);
        if can_score && plugin.pre_score(self.call(pod), feasible)? {
            plugin.score(self.call(pod), feasible)
        } else {
            Ok(Vec::new())
        }
    }

    /// Runs PreFilter and Filter, and puts their rejections in `results`.
    fn filter(
        &mut self,
        plugin: &mut Plugin,
        pod: &Arc<Pod>,
        batch: &[NodeId],
        results: &mut [NodeResult],
    ) -> Result<(), Failure> {
        let verdicts = match plugin.pre_filter(self.call(pod))? {
            PreFiltered::Skip => return Ok(()),
            PreFiltered::Reject(rejection) => Verdicts::all_rejected(batch.len(), rejection),
            PreFiltered::Proceed | PreFiltered::Only(_) => plugin.filter(self.call(pod), batch)?,
        };
        for (result, code) in results.iter_mut().zip(verdicts.codes) {
            if code > 0 {
                result.rejection = verdicts.rejections.get(code as usize - 1).cloned();
            }
        }
        Ok(())
    }

    fn call<'a>(&'a mut self, pod: &'a Arc<Pod>) -> Call<'a> {
        Call {
            cluster: &mut self.cluster,
            pod,
            now: self.now,
            seed: 0,
            reads: &mut self.reads,
        }
    }

    fn record_time(&mut self, point: ExtensionPoint, started: Duration) {
        let took = cpu_time().saturating_sub(started);
        self.times.entry(point.name()).or_default().push(took);
    }

    fn nanoseconds_a_node(self) -> IndexMap<&'static str, f64> {
        let nodes = self.cluster.node_count() as f64;
        let mut costs = IndexMap::new();
        for (point, mut times) in self.times {
            times.sort_unstable();
            let median = times[times.len() / 2];
            costs.insert(point, median.as_nanos() as f64 / nodes);
        }
        costs
    }
}

/// The nodes of a batch that were not rejected.
fn feasible(batch: &[NodeId], results: &[NodeResult]) -> Vec<NodeId> {
    let nodes = batch.iter().zip(results);
    let passing = nodes.filter(|(_, result)| result.rejection.is_none());
    passing.map(|(node, _)| *node).collect()
}
