//! Times the what-if commands from start to end, on a cluster with 30 pods on each node.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use berth_tests::objects::{Extend, ZONE, node, object, pod};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const MEASURES: [&str; 6] = [
    "reading alone",
    "room for 2 CPUs",
    "room for tiny pods",
    "nodes needed",
    "drain a zone",
    "upgrade all",
];
const PODS_ON_EACH: usize = 30;
const REPLICAS: usize = 100;

pub struct Cluster<'a> {
    berth: &'a Path,
    nodes: usize,
    folder: TempDir,
}

fn deployment(name: &str, replicas: usize, cpu: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod("", cpu)["spec"]});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    object("apps/v1/Deployment", name, json!({"spec": spec}))
}

fn replica(number: usize, nodes: usize) -> Value {
    let app = format!("app{}", number / REPLICAS);
    let owner = json!({"kind": "ReplicaSet", "name": format!("{app}-old"), "controller": true});
    pod(&format!("{app}-old-{number}"), "500m")
        .label("app", &app)
        .label("pod-template-hash", "old")
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
        .on(&format!("n{}", number % nodes))
}

impl<'a> Cluster<'a> {
    pub fn new(berth: &'a Path, nodes: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let write = |name: &str, objects: &mut dyn Iterator<Item = Value>| {
            let mut file = BufWriter::new(File::create(folder.path().join(name)).unwrap());
            objects.for_each(|object| writeln!(file, "{object}").unwrap());
        };
        let pods = nodes * PODS_ON_EACH;
        let zoned =
            (0..nodes).map(|it| node(&format!("n{it}"), 32).label(ZONE, &format!("z{}", it % 3)));
        write(
            "cluster",
            &mut zoned.chain((0..pods).map(|it| replica(it, nodes))),
        );
        write(
            "idle",
            &mut [deployment("large", 0, "2"), deployment("tiny", 0, "1m")].into_iter(),
        );
        write(
            "backlog",
            &mut [deployment("huge", 2 * nodes, "12")].into_iter(),
        );
        write(
            "upgrade",
            &mut (0..pods / REPLICAS).map(|it| deployment(&format!("app{it}"), REPLICAS, "600m")),
        );
        let cluster = Self {
            berth,
            nodes,
            folder,
        };
        // It compiles the plugins, if no earlier run has.
        cluster.time("simulate", "/stats/placed", 0);
        cluster
    }

    pub fn ask(&self) -> [f64; 6] {
        let nodes = self.nodes;
        let drain = format!("simulate --drain {ZONE}=z0");
        [
            self.time("simulate", "/stats/placed", 0),
            self.time("capacity -f idle --of deploy/large", "/fits", 8 * nodes),
            self.time(
                "capacity -f idle --of deploy/tiny",
                "/fits",
                (110 - PODS_ON_EACH) * nodes,
            ),
            self.time("capacity -f backlog --add n0", "/nodesNeeded", nodes / 2),
            self.time(&drain, "/stats/placed", nodes.div_ceil(3) * PODS_ON_EACH),
            self.time("simulate -f upgrade", "/stats/placed", nodes * PODS_ON_EACH),
        ]
    }

    /// The command must give this answer.
    fn time(&self, command: &str, pointer: &str, expected: usize) -> f64 {
        let mut berth = Command::new(std::path::absolute(self.berth).unwrap());
        berth.current_dir(&self.folder).args(command.split(' '));
        let started = Instant::now();
        let output = berth.args(["-f=cluster", "-o=json"]).output().unwrap();
        let seconds = started.elapsed().as_secs_f64();
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(answer.pointer(pointer).unwrap(), expected, "{command}");
        seconds
    }
}
