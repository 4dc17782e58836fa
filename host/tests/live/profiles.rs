//! Several teams' policies in one scheduler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_plugin::Runtime;
use berth_tests::eventually;
use berth_tests::guests::{REJECT_ALL, handwritten};
use berth_tests::objects::{Extend, node, pod};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::site::{Site, succeed};

fn pod_of(team: &str, name: &str) -> Value {
    pod(name, "1").spec(json!({"schedulerName": team}))
}

#[test]
fn each_profile_has_its_own_source_shadow_and_rollback_under_one_name() {
    let site = Site::new();
    site.api().create(&node("a", 9));
    let [open, closed, trapping] =
        ["", REJECT_ALL, "unreachable"].map(|body| handwritten("filter", body));
    fs::write(site.path("shop.wasm"), &open).unwrap();
    fs::write(site.path("batch.wasm"), &closed).unwrap();
    site.configure(
        "profiles:
- schedulerName: shop
  plugins: {extends: default, filter: [{name: Policy}]}
  pluginsConfig: [{name: Policy, source: shop.wasm}, {name: Next, source: batch.wasm, mode: shadow, replaces: Policy}]
- schedulerName: batch
  plugins: {extends: default, filter: [{name: Policy}]}
  pluginsConfig: [{name: Policy, source: batch.wasm}]
- schedulerName: plain
  plugins: {extends: default, autoload: true}",
    );
    let berth = site.replica(&site.plane.scheduler_kubeconfig(), &["--state-dir=state"]);
    site.api().create_all([
        pod_of("shop", "cart"),
        pod_of("batch", "job"),
        pod_of("plain", "web"),
    ]);
    assert_eq!([site.bound("cart"), site.bound("web")], ["a", "a"]);
    site.pending("job", "1 closed");
    berth.wait_for_metric(
        r#"berth_shadow_decisions_total{plugin="Next@shop",result="unschedulable"}"#,
        1.0,
    );
    assert_eq!(berth.complaints(), [""; 0]);

    fs::write(site.path("shop.wasm"), &trapping).unwrap();
    berth.wait_for_module("Policy@shop", &trapping);
    site.api().create(&pod_of("shop", "till"));
    assert_eq!(site.bound("till"), "a");
    berth.wait_for_module("Policy@shop", &open);
    berth.wait_for_module("Policy@batch", &closed);
    site.pending("job", "1 closed");
}

/// Puts a named pipe where the cache keeps this module's code, and returns the pipe and the code.
/// Compiling the module then lasts until the test writes to the pipe, however fast the machine is.
fn cache_as_pipe(cache: &Path, wasm: &[u8]) -> (PathBuf, Vec<u8>) {
    Runtime::new(Some(cache)).unwrap().compile(wasm).unwrap();
    let entries = WalkDir::new(cache.join("modules")).min_depth(2);
    let mut files = entries.into_iter().flatten().map(|it| it.into_path());
    // Wasmtime's own bookkeeping has extensions.
    let file = files.find(|file| file.extension().is_none()).unwrap();
    let code = fs::read(&file).unwrap();
    fs::remove_file(&file).unwrap();
    succeed(Command::new("mkfifo").arg(&file));
    (file, code)
}

#[test]
fn a_module_that_is_being_compiled_shows_in_the_log_and_the_list_even_at_start_up() {
    let site = Site::new();
    let slow = handwritten("filter", "");
    let (pipe, code) = cache_as_pipe(&site.path("state/compiled"), &slow);
    site.install("Slow", &slow);
    let mut berth = site.spawn_replica(&site.plane.scheduler_kubeconfig(), &["--state-dir=state"]);
    berth.process.wait_for_log("still compiling a module", 1);
    let digest = berth_plugin::digest(&slow);
    let listed = site.output(&["plugin", "list", "--server", &berth.address]);
    assert!(
        listed.contains("COMPILING") && listed.contains(&digest[..19]),
        "{listed}"
    );
    assert_eq!(berth.plugin("Slow")["compiling"]["digest"], digest);
    fs::write(pipe, code).unwrap();
    berth.process.wait_for_log("finished compiling a module", 1);
    eventually("the end of it", || {
        berth.plugin("Slow")["compiling"].is_null().then_some(())
    });
}
