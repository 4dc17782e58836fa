//! The cache's operations, one plugin call and one whole cycle, by cluster size.
#![expect(
    clippy::unwrap_used,
    reason = "a broken set-up should end the benchmark"
)]

use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::sync::Arc;

use berth_bench::{Workload, nodes};
use berth_cluster::{Cluster, IntegerColumn, Kind, Node, NodeId, Pod, ReadLog, Scope, Time};
use berth_pipeline::{Change, Command, Event, Options, Policy, Simulator};
use berth_plugin::{Call, Plugin, Runtime, Settings};
use berth_profile::{Loader, Sources};
use berth_tests::guests;
use berth_tests::objects::Extend;
use clap::ValueEnum;
use criterion::{BatchSize, BenchmarkId, Criterion, criterion_group, criterion_main};
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SIZES: [usize; 3] = [500, 5000, 50_000];

fn parse_node(node: Value) -> Node {
    Node::parse(&node.to_string()).unwrap()
}

fn parse_pod(pod: Value) -> Pod {
    Pod::parse(&pod.to_string()).unwrap()
}

/// A cache with `size` nodes, and two pods on each.
fn cluster(size: usize) -> Cluster {
    let mut cluster = Cluster::default();
    for node in nodes(size) {
        cluster.apply_node(parse_node(node));
    }
    for (number, pod) in Workload::Mixed.pods(2 * size).enumerate() {
        cluster.confirm(
            Arc::new(parse_pod(pod)),
            cluster.node((number % size) as NodeId).name.clone(),
        );
    }
    cluster
}

/// The pod that the benchmarks schedule.
fn incoming() -> Arc<Pod> {
    let pod = Workload::Basic.pods(1).next().unwrap();
    Arc::new(parse_pod(
        pod.label("pool", "pool-1")
            .with(json!({"metadata": {"name": "incoming"}})),
    ))
}

fn cache(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("cache");
    let selection = json!({"terms": [{"labelSelector": {"matchLabels": {"app": "app-1"}}, "namespaces": ["default"]}]});
    let selection = serde_json::from_value(selection).unwrap();
    let pod = incoming();
    for size in SIZES {
        let mut cluster = cluster(size);
        let node = cluster.node(0).name.clone();
        group.bench_function(BenchmarkId::new("assume and forget", size), |bencher| {
            bencher.iter(|| {
                cluster.assume(pod.clone(), node.clone());
                cluster.forget(&pod.uid)
            });
        });
        group.bench_function(BenchmarkId::new("update a node", size), |bencher| {
            let mut versions =
                (0..).map(|beat: u64| nodes(1).next().unwrap().label("beat", &beat.to_string()));
            bencher.iter_batched(
                || parse_node(versions.next().unwrap()),
                |node| cluster.apply_node(node),
                BatchSize::SmallInput,
            );
        });
        group.bench_function(BenchmarkId::new("read half a column", size), |bencher| {
            let half: Vec<_> = (0..size as NodeId).step_by(2).collect();
            bencher.iter(|| {
                cluster.integers(
                    IntegerColumn::parse("requested[cpu]").unwrap(),
                    Scope::Batch(&half),
                )
            });
        });
        group.bench_function(BenchmarkId::new("count pods", size), |bencher| {
            bencher.iter(|| cluster.count_pods(&selection, Scope::Cluster))
        });
    }
}

/// The `easy-way` plugin as native Rust, with the data that such a plugin would hold.
struct Native {
    labels: Vec<HashMap<String, String>>,
    /// Allocatable and requested CPU, then memory.
    amounts: [Vec<i64>; 4],
}

impl Native {
    fn of(cluster: &mut Cluster) -> Self {
        let labels = nodes(cluster.node_count())
            .map(|mut node| serde_json::from_value(node["metadata"]["labels"].take()).unwrap());
        let columns = [
            "allocatable[cpu]",
            "requested[cpu]",
            "allocatable[memory]",
            "requested[memory]",
        ];
        Self {
            labels: labels.collect(),
            amounts: columns.map(|name| {
                cluster
                    .integers(IntegerColumn::parse(name).unwrap(), Scope::Cluster)
                    .to_vec()
            }),
        }
    }

    fn filter(&self, pod: &Pod, nodes: &[NodeId]) -> Vec<u32> {
        let pool = pod.labels().get("pool");
        nodes
            .iter()
            .map(|id| u32::from(self.labels[*id as usize].get("pool").map(String::as_str) != pool))
            .collect()
    }

    fn score(&self, pod: &Pod, nodes: &[NodeId]) -> Vec<f64> {
        let [cpus, cpus_used, memory, memory_used] = &self.amounts;
        let cpu_request = pod.requests.get("cpu");
        let memory_request = pod.requests.get("memory");
        let score = |id: usize| {
            let cpu = (cpus[id] - cpus_used[id] - cpu_request) as f64 / cpus[id] as f64;
            let memory = (memory[id] - memory_used[id] - memory_request) as f64 / memory[id] as f64;
            (cpu + memory) * 50.0
        };
        nodes.iter().map(|id| score(*id as usize)).collect()
    }
}

fn plugin_call(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("call");
    let module = Runtime::new(None)
        .unwrap()
        .compile(&guests::build(&["--package", "easy-way"], "easy_way.wasm"))
        .unwrap();
    let mut plugin = Plugin::new("EasyWay".into(), module, Settings::default()).unwrap();
    let pod = incoming();
    for size in SIZES {
        let mut cluster = cluster(size);
        let ids: Vec<_> = (0..size as NodeId).collect();
        let native = Native::of(&mut cluster);
        let mut reads = ReadLog::default();
        macro_rules! call {
            () => {
                Call {
                    cluster: &mut cluster,
                    pod: &pod,
                    now: Time::ZERO,
                    seed: 0,
                    reads: &mut reads,
                }
            };
        }
        plugin.pre_filter(call!()).unwrap();
        plugin.pre_score(call!(), &ids).unwrap();
        assert_eq!(
            plugin.filter(call!(), &ids).unwrap().codes,
            native.filter(&pod, &ids)
        );
        assert_eq!(
            plugin.score(call!(), &ids).unwrap(),
            native.score(&pod, &ids)
        );
        group.bench_function(BenchmarkId::new("label filter, wasm", size), |it| {
            it.iter(|| plugin.filter(call!(), &ids).unwrap())
        });
        group.bench_function(BenchmarkId::new("label filter, native", size), |it| {
            it.iter(|| native.filter(black_box(&pod), black_box(&ids)))
        });
        group.bench_function(BenchmarkId::new("resource score, wasm", size), |it| {
            it.iter(|| plugin.score(call!(), &ids).unwrap())
        });
        group.bench_function(BenchmarkId::new("resource score, native", size), |it| {
            it.iter(|| native.score(black_box(&pod), black_box(&ids)))
        });
    }
}

/// A quota's PreFilter, right after another pod has been placed in its namespace.
fn quota(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("call");
    let module = Runtime::new(None)
        .unwrap()
        .compile(guests::warden())
        .unwrap();
    let mut settings = Settings {
        config: Some(json!({"quota": i64::MAX}).to_string()),
        ..Settings::default()
    };
    settings.access.read.extend(Kind::parse("v1/ConfigMap"));
    let mut plugin = Plugin::new("Quota".into(), module, settings).unwrap();
    let pod = incoming();
    for size in SIZES {
        let mut cluster = cluster(size);
        let node = cluster.node(0).name.clone();
        group.bench_function(BenchmarkId::new("quota", size), |bencher| {
            bencher.iter(|| {
                cluster.assume(pod.clone(), node.clone());
                let reads = &mut ReadLog::default();
                let call = Call {
                    cluster: &mut cluster,
                    pod: &pod,
                    now: Time::ZERO,
                    seed: 0,
                    reads,
                };
                plugin.pre_filter(call).unwrap();
                cluster.forget(&pod.uid)
            });
        });
    }
}

/// A simulator that has listed `size` nodes and nothing else.
fn empty_simulator(policy: Policy, size: usize) -> Simulator {
    let options = Options {
        seed: 0,
        result_cache: true,
    };
    let mut simulator = Simulator::new(policy, options);
    for kind in simulator.core().watched_kinds() {
        simulator.apply(Event::Object(kind, Change::Listed(Vec::new())), Time::ZERO);
    }
    let nodes = nodes(size).map(parse_node).collect();
    simulator.apply(Event::Node(Change::Listed(nodes)), Time::ZERO);
    simulator.apply(Event::Pod(Change::Listed(Vec::new())), Time::ZERO);
    simulator
}

/// One pod placed by the default profile. Once there are as many pods as nodes, the oldest is
/// deleted each time, so the cluster never fills.
fn cycle(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("cycle");
    let (mut loader, _) = Loader::open(Sources::default()).unwrap();
    for workload in Workload::value_variants() {
        for size in SIZES {
            // Made on first use, so that a benchmark that is filtered out costs nothing.
            let mut simulator = None;
            let mut pods = workload.pods(usize::MAX);
            let mut placed = VecDeque::new();
            group.bench_function(BenchmarkId::new(workload.to_string(), size), |bencher| {
                let simulator = simulator
                    .get_or_insert_with(|| empty_simulator(loader.policy().unwrap(), size));
                let next = || {
                    let pod = pods.next().unwrap();
                    placed.push_back(pod.clone());
                    let oldest = if placed.len() > size {
                        placed.pop_front()
                    } else {
                        None
                    };
                    (parse_pod(pod), oldest.map(parse_pod))
                };
                let place = |(pod, oldest): (Pod, Option<Pod>)| {
                    if let Some(oldest) = oldest {
                        simulator.apply(Event::Pod(Change::Deleted(oldest)), Time::ZERO);
                    }
                    simulator.apply(Event::Pod(Change::Applied(pod)), Time::ZERO);
                    let commands = simulator.step(Time::ZERO);
                    assert!(matches!(commands.as_deref(), Some([Command::Bind(_)])));
                };
                bencher.iter_batched(next, place, BatchSize::NumIterations(64));
            });
        }
    }
}

criterion_group!(benches, cache, plugin_call, quota, cycle);
criterion_main!(benches);
