//! The multi-cluster benchmark. It repeats an experiment of Vela (the Polaris scheduler): 11,200
//! pods that exactly fill ten simulated clusters of 2,000 nodes.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use berth_tests::fleet::{Binary, Member};
use berth_tests::objects::{Extend, node, object};
use serde_json::{Value, json};

use crate::usage::cpu_millis;

pub const MEASURES: [&str; 5] = [
    "pods a second",
    "conflicts, %",
    "attempts a pod",
    "CPU ms a pod",
    "mean e2e ms",
];

const PODS: usize = 11_200;
/// The default on the 8 CPUs of Vela's experiment.
const PARALLELISM: usize = 80;
const CLIENTS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(600);

/// A cluster's kinds of nodes, each as a count, CPUs and GiB of memory.
type Shapes = &'static [(usize, u32, u32)];

const CLOUD: Shapes = &[(1000, 2, 4), (600, 4, 8), (400, 8, 16)];
const EDGE: Shapes = &[(600, 4, 1), (400, 4, 2), (800, 4, 4), (200, 4, 8)];

#[derive(Clone, Copy, clap::Args)]
pub struct Sampling {
    /// The percentage of clusters that the fleet part samples
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub clusters_percent: u32,
    /// The share of nodes that the fleet part samples, in hundredths of a percent
    #[arg(long, default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub nodes_bp: u32,
}

/// Fills the clusters once, and returns the [`MEASURES`]. `cuts_off` sets `cutoffBeforeCommit`.
pub fn fill(berth: Binary, sampling: Sampling, cuts_off: bool) -> [f64; 5] {
    let names: Vec<_> = (0..10)
        .map(|number| format!("{}-{number}", if number < 3 { "cloud" } else { "edge" }))
        .collect();
    let mut agents = Vec::new();
    for name in &names {
        let shapes = if name.starts_with("cloud") {
            CLOUD
        } else {
            EDGE
        };
        agents.push(agent(berth, shapes, cuts_off));
    }
    let clusters: Vec<_> = names
        .iter()
        .zip(&agents)
        .map(|(name, agent)| (&**name, &*agent.url))
        .collect();
    let fit = json!([{"name": "ResourcesFit"}]);
    let mut scheduler = berth.scheduler(&clusters, json!({
        "nodesToSampleBp": sampling.nodes_bp,
        "incomingPodsBufferSize": PODS,
        "parallelNodeSamplers": PARALLELISM,
        "parallelDecisionPipelines": PARALLELISM,
        "plugins": {"filter": fit, "score": fit},
        "pluginsConfig": [{"name": "RemoteNodesSampler", "config": {"percentageOfClustersToSample": sampling.clusters_percent}}],
    }));
    let processes: Vec<_> = agents
        .iter_mut()
        .chain([&mut scheduler])
        .map(|member| member.process().id())
        .collect();
    let cpu = || {
        processes
            .iter()
            .map(|process| cpu_millis(*process))
            .sum::<f64>()
    };
    let attempts = |result| {
        scheduler.metric(&format!(
            "berth_fleet_attempts_total{{result=\"{result}\"}}"
        ))
    };
    let container = json!({"name": "main", "image": "app", "resources": {"limits": {"cpu": "4", "memory": "4Gi"}}});
    let pod = |number| {
        object(
            "v1/Pod",
            &format!("p{number}"),
            json!({"spec": {"containers": [container]}}),
        )
    };
    let pods: Vec<_> = (0..PODS).map(|number| pod(number).to_string()).collect();

    let cpu_before = cpu();
    let started = Instant::now();
    std::thread::scope(|scope| {
        let address = scheduler.url.trim_start_matches("http://");
        for share in pods.chunks(PODS / CLIENTS) {
            scope.spawn(move || submit(address, share));
        }
    });
    while attempts("placed") < PODS as f64 {
        assert!(
            started.elapsed() < PATIENCE,
            "only {} pods were placed",
            attempts("placed")
        );
        std::thread::sleep(Duration::from_millis(50));
    }
    let seconds = started.elapsed().as_secs_f64();
    let cpu = cpu() - cpu_before;
    let pods = PODS as f64;

    let records = scheduler.records("SchedulingSuccess");
    check_every_slot_has_one_pod(&records);
    let all: f64 = ["placed", "conflict", "no_node"].map(attempts).iter().sum();
    let end_to_end: f64 = records
        .iter()
        .map(|record| record["e2eDurationMs"].as_f64().unwrap())
        .sum();
    [
        pods / seconds,
        100.0 * attempts("conflict") / all,
        all / pods,
        cpu / pods,
        end_to_end / pods,
    ]
}

/// Starts an agent with the plugins that Vela ships. Each node's name starts with the number of
/// pods that fit on it.
fn agent(berth: Binary, shapes: Shapes, cuts_off: bool) -> Member {
    let sizes = shapes
        .iter()
        .flat_map(|(count, cpus, gib)| std::iter::repeat_n((*cpus, *gib), *count));
    let nodes = sizes.enumerate().map(|(number, (cpus, gib))| {
        let room = json!({"memory": format!("{gib}Gi")});
        node(&format!("{}-n{number}", cpus.min(gib) / 4), cpus)
            .with(json!({"status": {"capacity": room, "allocatable": room}}))
    });
    let agent = berth.prepare_agent(json!({})).simulating(nodes);
    let config = include_str!("../../../config/fleet/agent.yaml")
        .replace("127.0.0.1:8081", agent.url.trim_start_matches("http://"));
    agent
        .file(
            "berth.yaml",
            format!("{config}cutoffBeforeCommit: {cuts_off}\n"),
        )
        .started()
}

/// Posts pods over one connection. HTTP is written by hand to keep the client cheap, since it
/// shares the cores with the scheduler that is being measured.
fn submit(address: &str, pods: &[String]) {
    let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
    for pod in pods {
        let head = format!(
            "POST /pods HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\ncontent-length: {}",
            pod.len()
        );
        stream
            .get_mut()
            .write_all(format!("{head}\r\n\r\n{pod}").as_bytes())
            .unwrap();
        let mut reply = String::new();
        while stream.read_line(&mut reply).unwrap() > 2 {}
        assert!(reply.starts_with("HTTP/1.1 201"), "{reply}");
        let length = reply
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .unwrap();
        stream
            .read_exact(&mut vec![0; length.parse().unwrap()])
            .unwrap();
    }
}

fn check_every_slot_has_one_pod(records: &[Value]) {
    let mut pods_on = HashMap::<_, usize>::new();
    for record in records {
        *pods_on
            .entry(["cluster", "targetNode"].map(|key| record[key].as_str().unwrap()))
            .or_default() += 1;
    }
    assert_eq!(records.len(), PODS);
    for ([cluster, node], pods) in pods_on {
        assert_eq!(pods.to_string(), node[..1], "on {cluster}/{node}");
    }
}
