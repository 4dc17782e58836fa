//! The whole path of a policy change, while pods keep coming.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use berth_tests::eventually;
use berth_tests::guests::{handwritten, probe};
use berth_tests::objects::{node, pod};

use crate::election::{ELECTION, LEADING};
use crate::site::{Site, by_node};

const NODES: usize = 12;
const SLOTS: usize = 100;

/// Ends the load even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn config(settings: &str) -> String {
    format!(
        "{ELECTION}\nplugins: {{extends: default, score: [{{name: Rule, weight: 99}}]}}\npluginsConfig: [{settings}]"
    )
}

#[test]
fn snapshot_compare_shadow_enforce_roll_back_and_fail_over_under_load() {
    let site = Site::new();
    site.api()
        .create_all((0..NODES).map(|number| node(&format!("n{number}"), 10)));
    let (old, bad) = (
        handwritten("score", ""),
        handwritten("score", "unreachable"),
    );
    site.install("Rule", &old);
    site.configure(&config(""));
    let start =
        |name: &str| site.replica(&site.plane.scheduler_kubeconfig(), &["--state-dir", name]);
    let mut leader = start("first");
    leader.process.wait_for_log("leading", 1);
    let standby = start("second");

    let (api, is_done) = (site.api(), AtomicBool::new(false));
    let made = std::thread::scope(|scope| {
        let stop = Stop(&is_done);
        let load = scope.spawn(|| {
            let numbers = (0..).take_while(|_| !is_done.load(SeqCst));
            numbers
                .inspect(|number| api.create(&pod(&format!("p{number}"), "100m")))
                .inspect(|_| std::thread::sleep(Duration::from_millis(60)))
                .count()
        });
        site.bound("p20");
        site.output(&["snapshot", "--out=cluster.json"]);
        fs::write(site.path("Next.wasm"), probe()).unwrap();
        let next = "source: Next.wasm, config: {favourite: n0}";
        fs::write(
            site.path("next.yaml"),
            config(&format!("{{name: Rule, {next}}}")),
        )
        .unwrap();
        let flags = [
            "-f",
            "cluster.json",
            "--plugin-dir=plugins",
            "--config=berth.yaml",
            "--against=next.yaml",
            "--reschedule",
        ];
        let comparison = site.json(&[&["simulate"], &flags[..]].concat())["comparison"].take();
        assert!(
            comparison["moved"][0]["to"] == "n0" && comparison["stoppedFitting"][0].is_null(),
            "{comparison}"
        );

        site.configure(&config(&format!(
            "{{name: Next, mode: shadow, replaces: Rule, {next}}}"
        )));
        leader
            .process
            .wait_for_log("would have changed the decision", 3);
        assert!(
            leader.metric("berth_shadow_decisions_total{plugin=\"Next\",result=\"moved\"}")
                >= Some(3.0)
        );
        assert!(
            leader.process.log().contains("shadow=\"n0\"")
                && leader.plugin("Next")["mode"] == "shadow"
        );

        site.configure(&config(&format!(
            "{{name: Rule, onFailure: reject, {next}}}"
        )));
        let on_n0 = || {
            site.api()
                .list("/api/v1/pods?fieldSelector=spec.nodeName=n0")
                .len()
        };
        eventually("the favourite to fill", || (on_n0() == SLOTS).then_some(()));
        standby.wait_for_module("Rule", probe());

        fs::write(site.path("Next.wasm"), &bad).unwrap();
        leader.wait_for_metric("berth_plugin_rollbacks_total{plugin=\"Rule\"}", 1.0);
        leader.wait_for_metric("berth_load_errors", 1.0);
        assert!(
            leader.metric(r#"berth_plugin_failures_total{extension_point="Score",plugin="Rule"}"#)
                >= Some(3.0)
        );
        assert!(
            leader.metric(r#"berth_plugin_reloads_total{plugin="Rule",result="success"}"#)
                >= Some(2.0)
        );
        leader.wait_for_module("Rule", probe());
        let event = eventually("the event", || site.events("PluginRolledBack").pop());
        assert!(
            event["note"]
                .as_str()
                .unwrap()
                .contains(&berth_plugin::digest(&bad))
        );
        let listed = site.output(&["plugin", "list", "--server", &leader.address]);
        let row = listed.lines().find(|row| row.starts_with("Rule")).unwrap();
        assert!(
            row.contains(&berth_plugin::digest(probe())[..19]) && row.contains("was rolled back"),
            "{listed}"
        );

        drop(leader);
        standby.wait_for_metric(LEADING, 1.0);
        let restarted = start("first");
        restarted.wait_for_module("Rule", probe());
        standby.wait_for_metric("berth_plugin_rollbacks_total{plugin=\"Rule\"}", 1.0);
        drop(stop);
        load.join().unwrap()
    });

    let all = made.max(NODES * SLOTS) + 5;
    site.api()
        .create_all((made..all).map(|number| pod(&format!("p{number}"), "100m")));
    assert!(
        by_node(&site.drained(NODES * SLOTS))
            .values()
            .all(|pods| pods.len() == SLOTS)
    );
    assert_eq!(site.api().list("/api/v1/pods").len(), all);
}
