//! Berth's decisions beside kube-scheduler's.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod differential;
mod reference;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

/// kube-scheduler truncates at each step, and Berth keeps fractions.
const TOLERANCE: f64 = 2.0;

/// What kube-scheduler decided for one pod.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Decision {
    pod: String,
    feasible: Vec<String>,
    /// By node, then by plugin, before weights.
    scores: BTreeMap<String, BTreeMap<String, f64>>,
    /// The start of the message.
    message: Option<String>,
}

fn explain(files: &[&Path], flags: &[&str]) -> Value {
    let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
    berth
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .args(["explain", "-o", "json", "-f"])
        .args(files);
    let output = berth.args(flags).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

impl Decision {
    fn find_in<'a>(&self, explained: &'a Value) -> &'a Value {
        explained
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item["pod"] == self.pod)
            .unwrap()
    }

    /// How an item of `berth explain` differs, if it does.
    fn difference(&self, item: &Value) -> Option<String> {
        let nodes = item["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|node| node["feasible"] == true);
        let nodes: BTreeMap<_, _> = nodes
            .map(|node| (node["name"].as_str().unwrap(), &node["scores"]))
            .collect();
        let message = item["message"].as_str().unwrap_or_default();
        if !nodes.keys().eq(&self.feasible)
            || !message.starts_with(self.message.as_deref().unwrap_or_default())
        {
            return Some(format!(
                "expected {:?} {:?}, got {:?} {message:?}",
                self.feasible,
                self.message,
                nodes.keys()
            ));
        }
        self.scores.iter().find_map(|(node, expected)| {
            let actual = nodes[&**node].as_object().unwrap();
            let is_close = |(plugin, score): (&String, &f64)| {
                actual
                    .get(plugin)
                    .is_some_and(|it| (it.as_f64().unwrap() - score).abs() <= TOLERANCE)
            };
            let agrees = actual.len() == expected.len() && expected.iter().all(is_close);
            (!agrees).then(|| format!("on {node} expected {expected:?}, got {}", nodes[&**node]))
        })
    }
}
