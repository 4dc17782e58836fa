//! Tries one module on its own: whether it answers, what that costs, and whether it keeps its promise.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{anyhow, ensure};
use berth_cluster::{Cluster, Kind, Node, NodeId, Object, Pod, ReadLog, Time};
use berth_plugin::{
    Call, ExtensionPoint, Failure, LoadError, Module, Plugin, PreFiltered, Rejection, Reserved,
    Settings, cpu_time,
};
use indexmap::IndexMap;
use serde::Serialize;

const MAX_PODS: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vetting {
    pub exports: Vec<&'static str>,
    pub reads: Vec<String>,
    /// The kinds that the configuration must grant.
    pub watches: Vec<String>,
    pub memory_bytes: usize,
    pub nodes: usize,
    pub pods: usize,
    /// Pairs of a pod and a node.
    pub passed: usize,
    /// The median over the pods, in CPU time, with the preparation and the copies.
    pub nanoseconds_a_node: IndexMap<&'static str, f64>,
    pub faults: Vec<String>,
}

/// Each node's rejection and raw score.
type Results = Vec<(Option<Rejection>, Option<f64>)>;

struct Bench {
    cluster: Cluster,
    now: Time,
    times: IndexMap<&'static str, Vec<Duration>>,
}

impl Vetting {
    pub fn of(
        name: &str,
        module: &Module,
        config: Option<String>,
        nodes: Vec<Node>,
        pods: Vec<Pod>,
        objects: impl Fn(&Kind) -> anyhow::Result<Vec<Object>>,
    ) -> anyhow::Result<Self> {
        let mut settings = Settings {
            config,
            ..Settings::default()
        };
        let mut plugin = loop {
            match Plugin::new(name.into(), module.clone(), settings.clone()) {
                Err(LoadError::NotGranted(kind)) => settings.access.write.push(kind),
                Err(LoadError::Config(cause)) if settings.config.is_none() => {
                    return Err(anyhow!(
                        "it needs a configuration; give it one with --plugin-config: {cause}"
                    ));
                }
                plugin => break plugin?,
            }
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut bench = Bench {
            cluster: Cluster::default(),
            now,
            times: IndexMap::new(),
        };
        for kind in &settings.access.write {
            bench.cluster.replace_objects(kind, objects(kind)?);
        }
        nodes
            .into_iter()
            .for_each(|node| _ = bench.cluster.apply_node(node));
        let mut pending = Vec::new();
        for pod in pods.into_iter().filter(|pod| !pod.finished).map(Arc::new) {
            match pod.node_name.clone() {
                Some(node) => _ = bench.cluster.confirm(pod, node),
                None => pending.push(pod),
            }
        }
        pending.truncate(MAX_PODS);
        let all: Vec<_> = (0..bench.cluster.node_count() as NodeId).collect();
        ensure!(
            !all.is_empty() && !pending.is_empty(),
            "the input must have a node and a pending pod to try it on"
        );

        let (mut passed, mut faults, mut memory_bytes) = (0, Vec::new(), 0);
        for pod in &pending {
            let mut fresh = Plugin::new(name.into(), module.clone(), settings.clone())?;
            match bench.try_pod(&mut plugin, &mut fresh, pod, &all) {
                Ok(count) => passed += count,
                Err(fault) => faults.push(format!("for {pod}, {fault}")),
            }
            memory_bytes = plugin.memory_bytes().max(memory_bytes);
        }
        let cost = |(point, mut times): (_, Vec<Duration>)| {
            times.sort_unstable();
            (
                point,
                times[times.len() / 2].as_nanos() as f64 / all.len() as f64,
            )
        };
        Ok(Self {
            exports: ExtensionPoint::ALL
                .into_iter()
                .filter(|it| module.exports(*it))
                .map(ExtensionPoint::name)
                .collect(),
            reads: plugin.declared().written.clone(),
            watches: settings.access.write.iter().map(Kind::to_string).collect(),
            memory_bytes,
            nodes: all.len(),
            pods: pending.len(),
            passed,
            nanoseconds_a_node: bench.times.into_iter().map(cost).collect(),
            faults,
        })
    }
}

impl Bench {
    /// Returns how many nodes pass.
    fn try_pod(
        &mut self,
        plugin: &mut Plugin,
        fresh: &mut Plugin,
        pod: &Arc<Pod>,
        all: &[NodeId],
    ) -> anyhow::Result<usize> {
        let results = self.judge(plugin, pod, all, all)?;
        let declared = plugin.declared();
        if !declared.everything && !declared.written.iter().any(|it| it == "random") {
            let (first, second) = all.split_at(all.len() / 2);
            let mut split = self.judge(fresh, pod, second, all)?;
            split.splice(..0, self.judge(fresh, pod, first, all)?);
            let differs = |id: &usize| {
                results[*id].0 != split[*id].0
                    || !declared.feasible && results[*id].1 != split[*id].1
            };
            if let Some(id) = (0..all.len()).find(differs) {
                anyhow::bail!(
                    "its result for node {} changes with a fresh instance and split batches, so Berth's cache would be wrong; \
                     keep nothing between pods or nodes, or declare no reads",
                    self.cluster.node(id as NodeId).name
                );
            }
        }
        let raw: Vec<_> = results.iter().filter_map(|(_, score)| *score).collect();
        if !raw.is_empty() && plugin.module().exports(ExtensionPoint::Normalize) {
            self.timed("normalize", true, |bench| {
                plugin.normalize(bench.call(pod, &mut ReadLog::default()), raw)
            })?;
        }
        let passing: Vec<_> = all
            .iter()
            .zip(&results)
            .filter(|(_, (rejection, _))| rejection.is_none())
            .collect();
        if let Some((node, _)) = passing.first()
            && let Reserved::Accept(_) =
                plugin.reserve(self.call(pod, &mut ReadLog::default()), **node)?
        {
            let name = self.cluster.node(**node).name.clone();
            plugin.unreserve(self.call(pod, &mut ReadLog::default()), &name)?;
        }
        Ok(passing.len())
    }

    fn judge(
        &mut self,
        plugin: &mut Plugin,
        pod: &Arc<Pod>,
        batch: &[NodeId],
        all: &[NodeId],
    ) -> Result<Results, Failure> {
        let (mut results, reads): (Results, _) =
            (vec![(None, None); batch.len()], &mut ReadLog::default());
        let (module, is_whole) = (plugin.module().clone(), batch.len() == all.len());
        if batch.is_empty() {
            return Ok(results);
        }
        self.timed(
            "filter",
            is_whole && module.exports(ExtensionPoint::Filter),
            |bench| {
                match plugin.pre_filter(bench.call(pod, reads))? {
                    PreFiltered::Skip => {}
                    PreFiltered::Reject(rejection) => results.fill((Some(rejection), None)),
                    PreFiltered::Proceed | PreFiltered::Only(_) => {
                        let verdicts = plugin.filter(bench.call(pod, reads), batch)?;
                        for ((rejection, _), code) in results
                            .iter_mut()
                            .zip(verdicts.codes)
                            .filter(|(_, code)| *code > 0)
                        {
                            *rejection = verdicts.rejections.get(code as usize - 1).cloned();
                        }
                    }
                }
                Ok(())
            },
        )?;
        // A Score may count on being asked only about what its own Filter passes.
        let feasible: Vec<_> = (0..batch.len())
            .filter(|position| results[*position].0.is_none())
            .collect();
        let nodes: Vec<_> = feasible.iter().map(|position| batch[*position]).collect();
        if module.exports(ExtensionPoint::Score) && !nodes.is_empty() {
            let scores = self.timed("score", is_whole, |bench| {
                let is_scored = plugin.pre_score(bench.call(pod, reads), &nodes)?;
                if is_scored {
                    plugin.score(bench.call(pod, reads), &nodes)
                } else {
                    Ok(Vec::new())
                }
            })?;
            feasible
                .into_iter()
                .zip(scores)
                .for_each(|(position, score)| results[position].1 = Some(score));
        }
        Ok(results)
    }

    fn timed<T>(
        &mut self,
        point: &'static str,
        counts: bool,
        work: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (started, result) = (cpu_time(), work(self)?);
        if counts {
            self.times
                .entry(point)
                .or_default()
                .push(cpu_time().saturating_sub(started));
        }
        Ok(result)
    }

    fn call<'a>(&'a mut self, pod: &'a Arc<Pod>, reads: &'a mut ReadLog) -> Call<'a> {
        Call {
            cluster: &mut self.cluster,
            pod,
            now: self.now,
            seed: 0,
            reads,
        }
    }
}
