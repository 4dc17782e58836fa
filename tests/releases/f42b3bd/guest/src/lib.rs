//! A plugin that knows only the release's WIT, and nothing of today's SDK.
//!
//! It logs what each import answers. The pod's name picks its own answers, so that the pods of
//! `cluster.yaml` go through every case of every reply.
//!
//! `berth.yaml` loads it a second time, with `role: second`. That copy scores the other way round,
//! and refuses a node that the first has reserved, which brings about a call of `unreserve`.
#![allow(unsafe_code, reason = "the canonical ABI passes raw pointers")]

mod bindings {
    wit_bindgen::generate!({ path: "../plugin.wit", world: "plugin", pub_export_macro: true });
}

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bindings::berth::plugin::host::{self, Level};
use bindings::berth::plugin::types::{Rejection, Scope};
use bindings::berth::plugin::{nodes, objects, pod, pods};
use bindings::exports::berth::plugin::{
    configure, filter, implemented, normalize, pre_filter, pre_score, reserve, score, unreserve,
};

const CONFIG_MAP: &str = "v1/ConfigMap";
static IS_SECOND: AtomicBool = AtomicBool::new(false);

pub struct Guest;

#[cfg(target_arch = "wasm32")]
bindings::export!(Guest with_types_in bindings);

impl implemented::Guest for Guest {
    fn implemented() -> Vec<String> {
        words("configure pre-filter filter pre-score score normalize reserve unreserve")
    }
}

impl configure::Guest for Guest {
    fn configure(config: String) -> Result<Vec<String>, String> {
        note("configure", &config);
        if config == r#"{"role":"second"}"# {
            IS_SECOND.store(true, Relaxed);
            return Ok(words(
                "pod:metadata.name node:metadata.name node:allocatable",
            ));
        }
        for level in [Level::Debug, Level::Info, Level::Warn, Level::Error] {
            host::log(level, &format!("host.log = {level:?}"));
        }
        Ok(words(
            "pod:metadata pod:requests cluster:metadata cluster:allocatable cluster:pods \
             objects:v1/ConfigMap time random",
        ))
    }
}

impl pre_filter::Guest for Guest {
    fn pre_filter() -> Result<pre_filter::Outcome, String> {
        note("pre-filter", pod_name());
        Ok(match &*pod_name() {
            "reader" => {
                read_everything();
                pre_filter::Outcome::Proceed
            }
            "narrowed" => pre_filter::Outcome::Only(words("large")),
            "unfiltered" => pre_filter::Outcome::Skip,
            "shut-out" => pre_filter::Outcome::Reject(rejection("shut")),
            _ => pre_filter::Outcome::Proceed,
        })
    }
}

impl filter::Guest for Guest {
    fn filter(_: Vec<u32>) -> Result<filter::Verdicts, String> {
        let pod = pod_name();
        note("filter", &pod);
        if pod == "failing" {
            return Err("it fails on purpose".into());
        }
        let code = |node: &String| match (&*pod, &**node) {
            (_, "small") => 1,
            ("homeless", _) => 2,
            _ => 0,
        };
        Ok(filter::Verdicts {
            codes: node_names(Scope::Batch).iter().map(code).collect(),
            rejections: vec![rejection("cramped"), rejection("taken distant")],
        })
    }
}

impl pre_score::Guest for Guest {
    fn pre_score() -> Result<bool, String> {
        note("pre-score", pod_name());
        Ok(IS_SECOND.load(Relaxed) || pod_name() != "unscored")
    }
}

impl score::Guest for Guest {
    fn score(_: Vec<u32>) -> Result<Vec<f64>, String> {
        note("score", pod_name());
        let sign = if IS_SECOND.load(Relaxed) { -1.0 } else { 1.0 };
        let cpus = nodes::integers("allocatable[cpu]", Scope::Batch);
        Ok(cpus.into_iter().map(|cpu| sign * cpu as f64).collect())
    }
}

impl normalize::Guest for Guest {
    /// The lowest raw score wins, so a host that left this out would choose another node.
    fn normalize(scores: Vec<f64>) -> Result<Vec<f64>, String> {
        let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
        note("normalize", lowest);
        let normal = |raw| if raw == lowest { 100.0 } else { 0.0 };
        Ok(scores.into_iter().map(normal).collect())
    }
}

impl reserve::Guest for Guest {
    fn reserve(_: u32) -> Result<reserve::Outcome, String> {
        let pod = pod_name();
        let node = node_names(Scope::Batch).remove(0);
        note("reserve", (&pod, &node));
        let mut reservation = reserve::Reservation {
            annotations: vec![("example.com/seat".into(), node.clone())],
            writes: Vec::new(),
            waits: Vec::new(),
        };
        match (IS_SECOND.load(Relaxed), &*pod, &*node) {
            (true, "refused", "medium") => return Ok(reserve::Outcome::Reject(rejection("no"))),
            (false, "writer", _) => take_seat(&mut reservation),
            _ => {}
        }
        Ok(reserve::Outcome::Accept(reservation))
    }
}

impl unreserve::Guest for Guest {
    fn unreserve(node: String) -> Result<(), String> {
        note("unreserve", (pod_name(), node));
        Ok(())
    }
}

fn take_seat(reservation: &mut reserve::Reservation) {
    let object = reserve::ObjectRef {
        kind: CONFIG_MAP.into(),
        namespace: "default".into(),
        name: "seats".into(),
    };
    let holder = |value: Option<&str>| reserve::Expectation {
        field: "data.holder".into(),
        value: value.map(String::from),
    };
    reservation.writes.push(reserve::Write {
        object: object.clone(),
        patch: r#"{"data":{"holder":"writer"}}"#.into(),
    });
    reservation.waits.push(reserve::Wait {
        object,
        until: vec![holder(Some("writer"))],
        as_long_as: vec![holder(None)],
        timeout_ms: 1000,
    });
}

/// The pod `writer` is placed first, so its annotation and its write show here too.
fn read_everything() {
    for path in ["metadata.labels", "requests[cpu]", "metadata.finalizers"] {
        note("pod.field", (path, pod::field(path)));
    }

    note("nodes.count", nodes::count());
    let cpus = nodes::integers("allocatable[cpu]", Scope::Cluster);
    note("nodes.integers", by_node(cpus));
    let zone = "metadata.labels[zone]";
    let zones = nodes::values(zone, Scope::Cluster);
    note("nodes.values", by_node(zones.iter().map(|id| *id != 0)));
    let west = nodes::id_of(zone, "west");
    note("nodes.id-of", by_node(zones.iter().map(|id| *id == west)));
    let seats = "pods:metadata.annotations[example.com/seat],metadata.name";
    note("nodes.text", by_node(texts(seats, Scope::Cluster)));

    let selection =
        r#"{"terms":[{"labelSelector":{"matchLabels":{"app":"db"}},"namespaces":["default"]}]}"#;
    note(
        "pods.count",
        by_node(pods::count(selection, Scope::Cluster)),
    );
    let names = node_names(Scope::Cluster);
    for term in pods::terms_selecting_pod() {
        let nodes: Vec<_> = term.nodes.iter().map(|id| &names[*id as usize]).collect();
        note(
            "pods.terms-selecting-pod",
            (
                term.anti,
                term.required,
                term.weight,
                term.topology_key,
                nodes,
            ),
        );
    }

    let seats = objects::get(CONFIG_MAP, "default", "seats");
    note("objects.get", seats.map(|json| json.contains("writer")));
    note("objects.get", objects::get(CONFIG_MAP, "default", "absent"));
    let matching = [("data.kind".to_owned(), "seats".to_owned())];
    note(
        "objects.find",
        objects::find(CONFIG_MAP, &matching, "data.holder"),
    );

    let years_since_1970 = host::now() / (365 * 24 * 3_600_000);
    note("host.now", (50..500).contains(&years_since_1970));
    note("host.random", host::random() != host::random());
}

fn note(function: &str, value: impl Debug) {
    host::log(Level::Info, &format!("{function} = {value:?}"));
}

fn pod_name() -> String {
    pod::field("metadata.name").unwrap_or_default()
}

fn texts(column: &str, scope: Scope) -> Vec<Option<String>> {
    let text = |id| (id != 0).then(|| nodes::text(column, id));
    nodes::values(column, scope).into_iter().map(text).collect()
}

fn node_names(scope: Scope) -> Vec<String> {
    texts("metadata.name", scope)
        .into_iter()
        .flatten()
        .collect()
}

/// The order of the nodes is no promise, so they are logged by name.
fn by_node<T>(column: impl IntoIterator<Item = T>) -> BTreeMap<String, T> {
    node_names(Scope::Cluster).into_iter().zip(column).collect()
}

fn rejection(reasons: &str) -> Rejection {
    Rejection {
        reasons: words(reasons),
        preemption_may_help: false,
        retry_at: Some(i64::from(u32::MAX) * 1000),
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}
