//! The `pods.redb` that a release's multi-cluster scheduler left behind when it was killed.

use std::path::Path;
use std::process::Command;

use berth_tests::fleet::{Binary, Member};
use berth_tests::objects::{Extend, name_of, node, pod};
use berth_tests::{Action, Proxy, eventually};
use serde_json::{Value, json};

use crate::release::Release;
use crate::{TODAY, guest};

const DATABASE: &str = "pods/pods.redb.gz";
const RECORD: &str = "pods/expected.json";
const COMMIT: &str = "/agent/scheduling-decision";
const SETTLE: &str = "/agent/settle";

#[test]
fn every_stored_pod_is_found_in_its_state_and_carries_on() {
    for release in Release::all() {
        let recorded = release.json(RECORD);
        let agent = agent(TODAY, 100);
        let proxy = agent.proxy();
        proxy.set_rule(|_| Action::Answer(503));
        let scheduler = TODAY
            .prepare_scheduler(&[("edge", &proxy.url)], json!({}))
            .file("state/pods.redb", gzip("-d", &release.path(DATABASE)))
            .started();

        for state in ["placed", "waiting", "committing"] {
            assert_eq!(status(&scheduler, state), recorded["statuses"][state]);
        }
        assert_eq!(scheduler.get("/pods/default/cancelled").status, 404);
        let unplaced = scheduler.get("/pods").json()["pods"].take();
        assert_eq!(unplaced.as_array().unwrap().len(), 2, "{unplaced}");

        // Of a placed pod only a digest is stored, by which a repeated submission is known.
        let placed = &recorded["submitted"]["placed"];
        scheduler.submit(placed);
        let different = placed.clone().label("version", "2");
        assert_eq!(scheduler.call("POST", "/pods", &different).status, 409);

        // The open commit is settled with its own ticket, node and annotations.
        let settlement = request_about(&proxy, SETTLE, "committing");
        assert_eq!(settlement, recorded["commit"]);

        proxy.set_rule(|_| Action::Pass);
        assert_eq!(scheduler.placed("committing"), "edge/n0");
        assert_eq!(scheduler.placed("waiting"), "edge/n0");
        let commit = request_about(&proxy, COMMIT, "waiting");
        assert_eq!(commit["pod"], recorded["submitted"]["waiting"]);
    }
}

/// Leaves a pod in each state, named after it.
pub fn record(release: &Release, binary: Binary) {
    let agent = agent(binary, 2);
    let proxy = agent.proxy();
    // A Reserve plugin gives the open commit an annotation to store.
    let config = json!({
        "plugins": {"reserve": [{"name": "Second"}]},
        "pluginsConfig": [{"name": "Second", "config": {"role": "second"}}],
    });
    let mut scheduler = binary
        .prepare_scheduler(&[("edge", &proxy.url)], config)
        .file("plugins/Second.wasm", guest::module(release))
        .started();
    let submitted = json!({
        "placed": pod("placed", "1"),
        "waiting": pod("waiting", "50").label("app", "web"),
        "committing": pod("committing", "1"),
    });

    scheduler.submit(&submitted["placed"]);
    scheduler.placed("placed");
    scheduler.submit(&submitted["waiting"]);
    scheduler.submit(&pod("cancelled", "50"));
    let reply = scheduler.call("DELETE", "/pods/default/cancelled", &Value::Null);
    assert_eq!(reply.status, 200, "{}", reply.text);
    proxy.set_rule(|request| match &*request.path {
        COMMIT | SETTLE => Action::Answer(502),
        _ => Action::Pass,
    });
    scheduler.submit(&submitted["committing"]);
    scheduler.held("committing", "committing", "unknown");

    let mut statuses = json!({});
    for state in ["placed", "waiting", "committing"] {
        statuses[state] = status(&scheduler, state);
        assert_eq!(statuses[state]["state"], state);
    }
    let commit = request_about(&proxy, COMMIT, "committing");
    scheduler.kill();
    release.write(DATABASE, gzip("-9n", &scheduler.path("state/pods.redb")));
    release.write_json(
        RECORD,
        &json!({"submitted": submitted, "statuses": statuses, "commit": commit}),
    );
}

/// An agent with one node and no plugins.
fn agent(binary: Binary, cpus: u32) -> Member {
    let strategies = json!([{"name": "RandomSamplingStrategy"}]);
    let config = json!({"samplingPlugins": {"samplingStrategies": strategies}});
    binary.simulated_agent([node("n0", cpus)], config)
}

/// The parts of a pod's status that come from the database.
fn status(scheduler: &Member, name: &str) -> Value {
    let status = scheduler.status(name);
    let keys = [
        "namespace",
        "name",
        "state",
        "cluster",
        "node",
        "acceptedAt",
    ];
    keys.into_iter()
        .map(|key| (key, status[key].clone()))
        .collect()
}

/// Waits for a request about this pod, and returns its body.
fn request_about(proxy: &Proxy, route: &str, pod: &str) -> Value {
    eventually(&format!("{route} for {pod}"), || {
        let mut bodies = proxy.seen(route).into_iter().map(|request| request.body);
        bodies.find(|body| name_of(&body["pod"]) == pod)
    })
}

fn gzip(flag: &str, file: &Path) -> Vec<u8> {
    let output = Command::new("gzip").args(["-c", flag]).arg(file).output();
    let output = output.expect("this test needs gzip");
    assert!(output.status.success(), "{output:?}");
    output.stdout
}
