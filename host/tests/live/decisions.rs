//! `berth why`, and `berth explain` with a running scheduler.

use std::fs;
use std::process::Command;

use berth_tests::gangs::Flavour;
use berth_tests::guests::{REJECT_ALL, handwritten, probe};
use berth_tests::objects::{Extend, node, object, pod};
use berth_tests::{Process, eventually, free_port};
use serde_json::{Value, json};

use crate::site::{Site, pods};

fn why(site: &Site, server: &str, pod: &str) -> Value {
    site.json(&["why", pod, "--server", server])
}

fn failure(site: &Site, args: &[&str]) -> String {
    let output = site.berth(args).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_decision_has_its_scores_rejections_shadows_and_modules_and_outlasts_a_restart() {
    let site = Site::new();
    site.install("Rule", probe());
    site.install("Next", &handwritten("filter", REJECT_ALL));
    site.configure(
        "plugins: {extends: default, autoload: true, score: [{name: Rule, weight: 7}]}
pluginsConfig: [{name: Rule, config: {favourite: c}}, {name: Next, mode: shadow}]",
    );
    site.api()
        .create_all([node("a", 1), node("b", 8), node("c", 4)]);
    let (mut berth, server) = site.with_dashboard(&["--state-dir=state"]);
    let expected = {
        site.api()
            .create(&pod("p", "2").spec(json!({"schedulingGates": [{"name": "a.b/hold"}]})));
        site.settle();
        site.json(&["explain", "p", "--server", &server])[0].take()
    };
    assert_eq!(expected["gates"], json!(["a.b/hold"]));
    site.api()
        .patch(&pod("p", "2"), json!({"spec": {"schedulingGates": null}}));
    assert_eq!(site.bound("p"), "c");

    let decisions = why(&site, &server, "p");
    let decision = &decisions[0];
    assert_eq!(
        json!([decision["node"], decision["message"], decision["feasible"]]),
        json!(["c", null, 2])
    );
    assert_eq!(decision["policy"]["Rule"], berth_plugin::digest(probe()));
    assert_eq!(decision["weights"]["Rule"], 7);
    assert_eq!(
        decision["rejections"],
        json!([{"plugin": "NodeResourcesFit", "reason": "Insufficient cpu", "nodes": 1, "examples": ["a"]}])
    );
    assert_eq!(
        decision["shadows"],
        json!([{"plugin": "Next", "agrees": false, "node": null, "reason": "closed"}])
    );
    for (rank, name) in ["c", "b"].into_iter().enumerate() {
        let candidate = &decision["candidates"][rank];
        let verdict = expected["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap();
        assert_eq!(candidate["name"], name);
        let is_close =
            |a: &Value, b: &Value| (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 0.001;
        assert!(
            is_close(&candidate["total"], &verdict["total"]),
            "{candidate} {verdict}"
        );
        let mut scores = verdict["scores"].as_object().unwrap().clone();
        // Like a newer kube-scheduler, `explain` shows a 0 where this plugin has skipped the pod.
        assert!(scores.remove("DynamicResources").is_none_or(|it| it == 0.0));
        let recorded = candidate["scores"].as_object().unwrap();
        assert!(scores.keys().eq(recorded.keys()), "{candidate} {verdict}");
        assert!(
            scores
                .iter()
                .all(|(plugin, score)| is_close(score, &recorded[plugin]))
        );
    }

    berth.process.terminate();
    assert!(berth.process.wait().success());
    let (_berth, server) = site.with_dashboard(&["--state-dir=state"]);
    assert_eq!(why(&site, &server, "default/p"), decisions);
    let missing = failure(&site, &["why", "p", "-n=shop", "--server", &server]);
    assert!(
        missing.contains("no decision on shop/p, but it has on default/p"),
        "{missing}"
    );
}

#[test]
fn victims_and_gangs_are_recorded_with_the_newest_decision_first() {
    let (plane, api) = Flavour::start_plane();
    let site = Site::on(plane);
    let class = object(
        "scheduling.k8s.io/v1/PriorityClass",
        "high",
        json!({"value": 9}),
    );
    let low = pod("low", "2")
        .on("a")
        .spec(json!({"terminationGracePeriodSeconds": 0}));
    site.api().create_all([node("a", 2), class, low]);
    let (_berth, server) = site.with_dashboard(&[]);
    site.api()
        .create(&pod("urgent", "2").spec(json!({"priorityClassName": "high"})));
    site.bound("urgent");
    let decisions = why(&site, &server, "urgent");
    let first = decisions.as_array().unwrap().last().unwrap();
    assert_eq!(decisions[0]["node"], "a");
    assert_eq!(
        json!([first["node"], first["nominatedNode"], first["victims"]]),
        json!([null, "a", ["default/low"]])
    );
    assert_eq!(
        why(&site, &server, "low")[0]["message"],
        "chosen as a victim of default/urgent on a"
    );

    site.api().create_all(api.gang("job", 2));
    site.pending("job-1", "0 of 2 fit");
    site.api().create_all([node("b", 4), node("c", 4)]);
    let nodes = ["job-0", "job-1"].map(|pod| site.bound(pod));
    for (pod, node) in ["job-0", "job-1"].into_iter().zip(nodes) {
        let decisions = why(&site, &server, pod);
        assert_eq!(
            [
                &decisions[0]["node"],
                &decisions[0]["candidates"][0]["name"]
            ],
            [&json!(node); 2]
        );
        assert!(
            decisions[1]["message"]
                .as_str()
                .unwrap()
                .contains("Gang default/job")
        );
    }
}

#[test]
fn a_disk_that_takes_no_more_stops_no_scheduling() {
    let site = Site::new();
    site.api().create(&node("a", 9));
    let server = format!("127.0.0.1:{}", free_port());
    let script = r#"trap '' XFSZ; exec "$0" run --state-dir=state --dashboard "$1""#;
    let mut limited = Command::new("bash");
    limited
        .args(["-c", script, env!("CARGO_BIN_EXE_berth"), &server])
        .current_dir(site.path(""));
    let mut berth = Process::start(
        limited.env("KUBECONFIG", site.plane.scheduler_kubeconfig()),
        &site.path("limited.log"),
    );
    berth.wait_for_log("the cache is whole", 1);

    berth.limit_files(Some(4 << 10));
    site.api().create_all(pods(60, "100m"));
    site.drained(60);
    berth.wait_for_log("cannot save decisions", 1);
    site.api().create(&pod("last", "1"));
    assert_eq!(site.bound("last"), "a");
    assert_eq!(why(&site, &server, "last")[0]["node"], "a");

    berth.limit_files(None);
    berth.wait_for_log("decisions are being saved again", 1);
    drop(berth);
    let (_berth, server) = site.with_dashboard(&["--state-dir=state"]);
    assert_eq!(why(&site, &server, "last")[0]["node"], "a");
}

#[test]
fn the_running_scheduler_explains_with_its_own_policy_and_changes_nothing() {
    let site = Site::new();
    site.install("Rule", probe());
    site.configure("plugins: {extends: default, autoload: true}\npluginsConfig: [{name: Rule, config: {only: a}}]");
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-x", "uid": "1", "controller": true});
    let replica = |name| {
        pod(name, "2")
            .label("pod-template-hash", "x")
            .with(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    site.api()
        .create_all([node("a", 2), node("b", 9), pod("running", "2").on("a")]);
    site.api()
        .create_all([replica("web-x-1"), replica("web-x-2"), pod("big", "99")]);
    let (berth, server) = site.with_dashboard(&[]);
    site.drained(1);

    let asked = |target: &[&str]| site.json(&[&["explain", "--server", &server], target].concat());
    assert_eq!(asked(&[]).as_array().unwrap().len(), 3);
    let web = asked(&["deploy/web"]);
    assert_eq!(
        json!([web[0]["pod"], web[1]["pod"], web[0]["node"]]),
        json!(["default/web-x-1", "default/web-x-2", null])
    );
    assert_eq!(
        web,
        site.json(&[
            "explain",
            "deploy/web",
            "--config=berth.yaml",
            "--plugin-dir=plugins"
        ])
    );
    let running = asked(&["running"]);
    assert_eq!([&running[0]["boundTo"], &running[0]["node"]], ["a", "a"]);
    assert!(
        failure(&site, &["explain", "nobody", "--server", &server])
            .contains("no unfinished pod nobody")
    );
    assert!(
        failure(&site, &["explain", "--server", &berth.address]).contains("--dashboard address")
    );
    // The pod that was judged as if it were pending still has its room.
    site.settle();
    site.drained(1);

    let by_default = site.output(&["explain", "deploy/web"]);
    assert!(
        by_default.contains("goes to b.") && by_default.contains("This is the default policy."),
        "{by_default}"
    );
    let mut config: Value =
        serde_json::from_slice(&fs::read(site.plane.admin_kubeconfig()).unwrap()).unwrap();
    config["current-context"] = "elsewhere".into();
    fs::write(site.path("two.kubeconfig"), config.to_string()).unwrap();
    assert_eq!(
        site.json(&["explain", "--kubeconfig=two.kubeconfig", "--context=test"])
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert!(failure(&site, &["explain", "--context=nowhere"]).contains("nowhere"));
    eventually("the plugin's calls", || {
        let plugins = site.json(&["plugin", "list", "--server", &server]);
        plugins
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "Rule" && it["calls"] != 0)
            .then_some(())
    });
}
