//! Multi-cluster mode. Agents have simulated clusters where the cluster is not what is tested.

mod agent;
mod chaos;
mod chart;
mod doubt;
mod plugins;
mod scheduler;
mod security;
mod wire;

use berth_tests::fleet::{Binary, Member};
use berth_tests::objects::{Extend, node};
use berth_tests::web::Reply;
use serde_json::{Value, json};

const BERTH: Binary = Binary {
    path: env!("CARGO_BIN_EXE_berth"),
    cache: env!("CARGO_TARGET_TMPDIR"),
};
const COMMIT: &str = "/agent/scheduling-decision";
const SETTLE: &str = "/agent/settle";

fn named(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name})).collect()
}

/// An agent's configuration with these plugins and no others.
fn lists(filter: &[&str], score: &[&str]) -> Value {
    let strategies = named(&["RandomSamplingStrategy", "RoundRobinSamplingStrategy"]);
    json!({"samplingPlugins": {"samplingStrategies": strategies, "filter": named(filter), "score": named(score)}})
}

/// An agent without plugins, whose nodes have these CPUs and are named `n0` and up.
fn bare_agent(cpus: &[u32]) -> Member {
    BERTH.simulated_agent(nodes(cpus), lists(&[], &[]))
}

fn nodes(cpus: &[u32]) -> Vec<Value> {
    cpus.iter()
        .enumerate()
        .map(|(number, cpus)| node(&format!("n{number}"), *cpus))
        .collect()
}

/// A scheduler's configuration that looks at every node at once, with more keys.
fn thorough(more: Value) -> Value {
    let sampler =
        json!({"name": "RemoteNodesSampler", "config": {"percentageOfClustersToSample": 100}});
    json!({"nodesToSampleBp": 10_000, "pluginsConfig": [sampler]}).with(more)
}

fn sample(agent: &Member, strategy: &str, pod: &Value, basis_points: u32) -> Reply {
    let request = json!({"podInfo": {"pod": pod, "SchedulingRetryCount": 0}, "nodesToSampleBp": basis_points});
    agent.call("POST", &format!("/samples/{strategy}"), &request)
}

fn names_in(sample: &Reply) -> Vec<String> {
    let nodes = sample.json()["nodes"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    nodes
        .iter()
        .map(|it| it["node"]["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

fn commit(agent: &Member, pod: &Value, node: &str) -> Reply {
    agent.call("POST", COMMIT, &json!({"pod": pod, "nodeName": node}))
}

/// The body of a commit with a fresh ticket.
fn ticketed(agent: &Member, pod: &Value, node: &str) -> Value {
    let sample = agent
        .call(
            "POST",
            "/samples/random",
            &json!({"podInfo": {"pod": pod}, "berth": {}}),
        )
        .json();
    json!({"pod": pod, "nodeName": node, "berth": {"ticket": sample["berth"]["ticket"]}})
}

/// The names of the pods that an agent counts on its nodes.
fn pods_at(agent: &Member) -> Vec<String> {
    let sample = sample(agent, "random", &json!({}), 10_000).json();
    let pods = sample["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| ["Pods", "QueuedPods"].map(|key| &it["node"][key]));
    pods.flat_map(|pods| pods.as_array().unwrap())
        .map(|pod| pod["Name"].as_str().unwrap().into())
        .collect()
}

#[track_caller]
fn assert_error(reply: &Reply, status: u16, text: &str) {
    let message = reply.json()["error"]["message"].take();
    assert!(
        reply.status == status && message.as_str().unwrap().contains(text),
        "{reply:?}"
    );
}

/// The log of a start that must fail.
#[track_caller]
fn refusal(mut member: Member) -> String {
    assert_eq!(member.spawn().wait().code(), Some(1), "{}", member.log());
    member.log()
}
