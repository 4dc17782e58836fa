//! The `versions/` folder of a release that ran three versions of a plugin, and rolled the last back.
//!
//! Each version accepts only its own configuration, so one that runs shows that both were restored.

use std::fs;

use berth_plugin::digest;
use berth_tests::eventually;
use berth_tests::fleet::{Binary, Member};
use berth_tests::guests::assemble;
use berth_tests::objects::{node, pod};
use serde_json::json;

use crate::TODAY;
use crate::release::{Release, copy_files};

const STATE: &str = "versions/state";
const ROLLED_BACK: &str = "versions/rolled-back.wasm";
const RECORD: &str = "versions/expected.json";

#[test]
fn a_rollback_still_holds_and_the_version_before_is_kept_too() {
    for release in Release::all() {
        let recorded = release.json(RECORD);
        let mut agent = restored(&release)
            .file(
                "plugins/Rule.wasm",
                fs::read(release.path(ROLLED_BACK)).unwrap(),
            )
            .started();
        wait_for_version(&agent, recorded["second"].as_str().unwrap());
        let cause = recorded["cause"].as_str().unwrap();
        agent.process().wait_for_log(cause, 1);

        sample_until(&agent, recorded["first"].as_str().unwrap());
    }
}

#[test]
fn the_last_good_version_stands_in_for_a_broken_module() {
    for release in Release::all() {
        let agent = restored(&release)
            .file("plugins/Rule.wasm", "not wasm")
            .started();
        wait_for_version(&agent, release.json(RECORD)["second"].as_str().unwrap());
    }
}

pub fn record(release: &Release, binary: Binary) {
    let [first, second, third] = [module(1, 3), module(2, 2), module(3, 1)];
    let mut agent = prepare(binary, 1, 1)
        .file("plugins/Rule.wasm", &first)
        .started();
    wait_for_version(&agent, &digest(&first));
    for (version, module) in [(2, &second), (3, &third)] {
        agent.kill();
        let setting = |version| format!(r#""version":{version}"#);
        agent.edit_config(&setting(version - 1), &setting(version));
        agent.write("plugins/Rule.wasm", module);
        agent.restart();
        wait_for_version(&agent, &digest(module));
    }
    sample_until(&agent, &digest(&second));
    let cause = "it kept failing in filter";
    agent.process().wait_for_log(cause, 1);
    agent.kill();

    copy_files(&agent.path("state/versions"), &release.path(STATE));
    release.write(ROLLED_BACK, third);
    release.write_json(
        RECORD,
        &json!({"first": digest(&first), "second": digest(&second), "cause": cause}),
    );
}

/// Today's agent on the release's folder. With two nodes, a sample makes the second version fail.
fn restored(release: &Release) -> Member {
    let agent = prepare(TODAY, 3, 2);
    copy_files(&release.path(STATE), &agent.path("state/versions"));
    agent
}

fn prepare(binary: Binary, version: u8, nodes: u8) -> Member {
    let config = json!({
        "samplingPlugins": {
            "samplingStrategies": [{"name": "RandomSamplingStrategy"}],
            "filter": [{"name": "Rule"}],
        },
        "pluginsConfig": [{"name": "Rule", "config": {"version": version}}],
    });
    binary
        .prepare_agent(config)
        .simulating((0..nodes).map(|number| node(&format!("n{number}"), 1)))
        .flags(&["--state-dir=state"])
}

fn is_running(agent: &Member, digest: &str) -> bool {
    let series = format!(r#"berth_plugin_info{{digest="{digest}",mode="enforce",plugin="Rule"}}"#);
    agent.metric(&series) == 1.0
}

#[track_caller]
fn wait_for_version(agent: &Member, digest: &str) {
    eventually(digest, || is_running(agent, digest).then_some(()));
}

/// Has the running version called until it is rolled back to this one.
#[track_caller]
fn sample_until(agent: &Member, digest: &str) {
    let request = json!({"podInfo": {"pod": pod("p", "1")}, "nodesToSampleBp": 10_000});
    eventually(digest, || {
        agent.call("POST", "/samples/random", &request);
        is_running(agent, digest).then_some(())
    });
}

/// A Filter that needs the configuration `{"version":N}`, and traps on a batch of so many nodes.
fn module(version: u8, fatal_nodes: u8) -> Vec<u8> {
    let digit = b'0' + version;
    assemble(&format!(
        r#"(module
          (memory (export "memory") 1)
          (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 4096))
          (func (export "berth:plugin/configure@0.1.0#configure") (param $text i32) (param i32) (result i32)
            (if (i32.ne (i32.load8_u offset=11 (local.get $text)) (i32.const {digit})) (then unreachable))
            (i32.const 64))
          (func (export "berth:plugin/filter@0.1.0#filter") (param i32) (param $nodes i32) (result i32)
            (if (i32.eq (local.get $nodes) (i32.const {fatal_nodes})) (then unreachable))
            (i32.store (i32.const 4) (i32.const 1024))
            (i32.store (i32.const 8) (local.get $nodes))
            (i32.const 0)))"#
    ))
}
