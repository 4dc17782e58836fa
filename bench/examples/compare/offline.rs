//! The benchmarks that time `berth simulate`, which needs no control plane.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use berth_bench::{Workload, nodes};
use berth_tests::cases::Case;
use berth_tests::objects::Extend;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::usage;

/// A folder with the manifests of some nodes and pods.
pub struct Input<'a> {
    berth: &'a Path,
    folder: TempDir,
    pods: usize,
}

/// The measures of one simulation.
pub struct Run {
    /// Wall time with reading and printing, less that of a run on the nodes alone.
    pub micros_for_each_pod: f64,
    pub peak_mib: f64,
    pub cache_hits: f64,
}

/// Pods that differ in all that the plugins of the cache benchmark read.
pub fn unlike_pods(count: usize) -> impl Iterator<Item = Value> {
    Workload::Unique
        .pods(count)
        .enumerate()
        .map(|(number, pod)| pod.spec(json!({"tolerations": [{"key": format!("k{number}")}]})))
}

impl<'a> Input<'a> {
    pub fn new(berth: &'a Path, node_count: usize, pods: impl Iterator<Item = Value>) -> Self {
        Self::with_cluster(berth, nodes(node_count), pods)
    }

    pub fn of_case(berth: &'a Path, case: &Case, node_count: usize, pods: usize) -> Self {
        Self {
            pods,
            ..Self::with_cluster(berth, (case.cluster)(node_count), case.arrivals(pods))
        }
    }

    pub fn with_cluster(
        berth: &'a Path,
        mut cluster: impl Iterator<Item = Value>,
        pods: impl Iterator<Item = Value>,
    ) -> Self {
        let folder = TempDir::new().unwrap();
        let write = |name: &str, objects: &mut dyn Iterator<Item = Value>| {
            let mut file = BufWriter::new(File::create(folder.path().join(name)).unwrap());
            let mut count = 0;
            for object in objects {
                writeln!(file, "{object}").unwrap();
                count += 1;
            }
            count
        };
        write("nodes.json", &mut cluster);
        let input = Self {
            berth,
            pods: write("pods.json", &mut { pods }),
            folder,
        };
        // It compiles the plugins, if no earlier run has.
        input.simulate(&["nodes.json"], &[]);
        input
    }

    pub fn config(&self, text: &str) -> String {
        let path = self.folder.path().join("berth.yaml");
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    pub fn run(&self, flags: &[&str]) -> Run {
        let (nodes_alone, _, _) = self.simulate(&["nodes.json"], flags);
        let (seconds, peak_mib, output) = self.simulate(&["nodes.json", "pods.json"], flags);
        let stats = &output["stats"];
        assert_eq!(stats["placed"], self.pods);
        Run {
            micros_for_each_pod: (seconds - nodes_alone) * 1e6 / self.pods as f64,
            peak_mib,
            cache_hits: stats["cacheHits"].as_f64().unwrap(),
        }
    }

    /// Microseconds a pod and peak MiB. The time is that of scheduling alone, since reading a full
    /// cluster takes far longer.
    pub fn schedule(&self) -> [f64; 2] {
        let (_, peak_mib, output) = self.simulate(&["nodes.json", "pods.json"], &[]);
        let stats = &output["stats"];
        assert_eq!(stats["placed"], self.pods);
        [
            stats["schedulingSeconds"].as_f64().unwrap() * 1e6 / self.pods as f64,
            peak_mib,
        ]
    }

    pub fn placements(&self, flags: &[&str]) -> Vec<Value> {
        let (_, _, mut output) = self.simulate(&["nodes.json", "pods.json"], flags);
        serde_json::from_value(output["placements"].take()).unwrap()
    }

    /// Returns the seconds that it took, its peak MiB, and its output.
    fn simulate(&self, files: &[&str], flags: &[&str]) -> (f64, f64, Value) {
        let mut command = Command::new(self.berth);
        command
            .args(["simulate", "-o", "json"])
            .args(flags)
            .arg("-f")
            .args(files.iter().map(|file| self.folder.path().join(file)));
        let started = Instant::now();
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = child.stdout.take().unwrap();
        let mut output = vec![0];
        // By its first byte it has done all its work, and a full pipe keeps it alive to be measured.
        stdout.read_exact(&mut output).unwrap();
        let peak_mib = usage::peak_mib(child.id()).unwrap_or(f64::NAN);
        stdout.read_to_end(&mut output).unwrap();
        assert!(child.wait().unwrap().success());
        (
            started.elapsed().as_secs_f64(),
            peak_mib,
            serde_json::from_slice(&output).unwrap(),
        )
    }
}
