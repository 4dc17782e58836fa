//! Seeing what a change will do.

use berth_tests::Browser;
use berth_tests::guests::{REJECT_ALL, handwritten, probe};
use berth_tests::objects::{Extend, ZONE, list, node, pod};
use serde_json::{Value, json};

use crate::support::Folder;

const SCRIPT: &str = "<img src=x onerror=document.title=1>";

/// Two nodes, two running replicas and three pending pods. `next.yaml` allows only `b`.
fn folder() -> Folder {
    let folder = Folder::new();
    let daemon = json!({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "logs"}]}});
    let replica = |name| pod(name, "1").label("app", "web");
    let objects = [
        node("a", 4).label(ZONE, "x"),
        node("b", 3).label(ZONE, SCRIPT),
        pod("logs", "0").on("a").with(daemon),
        replica("web-1").on("a"),
        replica("web-2").on("a"),
        pod("large", "2"),
        pod("medium", "1500m"),
        pod(SCRIPT, "9"),
    ];
    folder.write("cluster.json", list(objects));
    folder.write("plugins/Rule.wasm", probe());
    folder.write("now.yaml", "{}");
    folder.write("next.yaml", "plugins: {extends: default, filter: [{name: Rule}]}\npluginsConfig: [{name: Rule, config: {only: b}}]");
    folder
}

const COMPARE: [&str; 6] = [
    "simulate",
    "-f",
    "cluster.json",
    "--plugin-dir=plugins",
    "--config=now.yaml",
    "--against=next.yaml",
];

fn changes(list: &Value) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}", it["pod"], it["from"], it["to"]).replace('"', ""))
        .collect()
}

#[test]
fn a_comparison_shows_what_moves_what_stops_fitting_and_how_usage_changes() {
    let folder = folder();
    let outcome = folder
        .berth(&[&COMPARE[..], &["-o", "json"]].concat())
        .json();
    let comparison = &outcome["comparison"];
    assert_eq!(
        changes(&comparison["stoppedFitting"]),
        ["default/medium a null"]
    );
    assert_eq!(
        (
            &outcome["stats"]["placed"],
            &outcome["against"]["stats"]["placed"]
        ),
        (&json!(2), &json!(1))
    );
    let cpu = ["before", "after"].map(|side| {
        comparison[side]["resources"][0]["percent"]
            .as_f64()
            .unwrap()
    });
    assert_eq!(cpu, [100.0 * 5.5 / 7.0, 100.0 * 4.0 / 7.0]);

    let afresh = folder.berth(&[&COMPARE[..], &["--reschedule"]].concat());
    let rows: Vec<_> = afresh
        .success()
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "default/web-1 a b",
        "replicas that share one node 50.0% 100.0%",
        "nodes in use 2 of 2 1 of 2",
    ] {
        assert!(rows.contains(&row.into()), "{rows:#?}");
    }
    let alone = folder
        .berth(&[
            "simulate",
            "-f",
            "cluster.json",
            "--reschedule",
            "-o",
            "json",
        ])
        .json();
    assert_eq!(
        changes(&alone["comparison"]["moved"]),
        ["default/web-2 a b"]
    );
}

#[test]
fn a_plugin_that_changes_no_verdict_moves_no_pod_even_among_ties() {
    let folder = Folder::new();
    let objects = (0..20).flat_map(|number| {
        [
            node(&format!("n{number}"), 4),
            pod(&format!("p{number}"), "1"),
        ]
    });
    folder.write("plugins/Rule.wasm", probe());
    let outcome = folder.berth_with_stdin(
        &[
            "simulate",
            "-f",
            "-",
            "--against-plugin-dir=plugins",
            "-o",
            "json",
        ],
        list(objects),
    );
    assert_eq!(outcome.json()["comparison"]["unchanged"], 20);
}

#[test]
fn a_simulation_says_where_a_shadow_dissents() {
    let folder = folder();
    folder.write("plugins/Rule.wasm", handwritten("filter", REJECT_ALL));
    folder.write(
        "now.yaml",
        "plugins: {extends: default, autoload: true}\npluginsConfig: [{name: Rule, mode: shadow}]",
    );
    let placement = folder
        .berth(&[&COMPARE[..5], &["-o", "json"]].concat())
        .json()["placements"][0]
        .take();
    assert_eq!(
        placement,
        json!({"pod": "default/large", "node": "b", "shadows": [{"plugin": "Rule", "node": null, "reason": "closed"}]})
    );
}

#[test]
fn the_report_shows_everything_in_a_browser_and_keeps_names_as_text() {
    let folder = folder();
    folder
        .berth(&[&COMPARE[..], &["--reschedule", "--report=report.html"]].concat())
        .success();
    let page = Browser::open(&folder.path().join("report.html"));
    assert_eq!(
        page.evaluate("[document.title, document.images.length, document.scripts.length]"),
        json!(["Berth simulation", 0, 0])
    );
    assert_eq!(
        page.evaluate("performance.getEntriesByType('resource').length"),
        0
    );
    assert_eq!(
        page.evaluate("document.documentElement.scrollWidth <= innerWidth"),
        true
    );
    assert!(page.texts("#headline")[0].starts_with("Pods that move: 1. Stop fitting: 2."));
    assert!(
        page.texts("#changes tr")
            .contains(&"default/web-1\ta\tb".into())
    );
    assert_eq!(
        page.texts(".map .cell")[..4],
        ["b\n83%", "a\n75%", "b\n67%", "a\n0%"]
    );
    let colours = "new Set([...document.querySelectorAll('.map .cell')].slice(0, 4).map(it => getComputedStyle(it).backgroundColor)).size";
    assert_eq!(page.evaluate(colours), 4);
    let pending = &page.texts("#pending section")[0];
    assert!(
        pending.contains("2 Insufficient cpu") && pending.contains(SCRIPT),
        "{pending}"
    );
    page.click(".map summary");
    assert_eq!(
        page.evaluate("document.querySelector('.map .cell').checkVisibility()"),
        false
    );
}

#[test]
fn explain_names_the_nearest_misses_and_what_would_make_the_pod_fit() {
    let taint = json!({"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}, {"key": "ok", "effect": "NoSchedule"}]});
    let objects = [
        node("far", 1).spec(taint.clone()),
        node("tainted", 4).label("disk", "ssd").spec(taint),
        node("unlabelled", 4),
        node("tight", 4).label("disk", "ssd"),
        pod("other", "2500m").on("tight"),
        pod("p", "2").spec(
            json!({"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "ok", "operator": "Exists"}]}),
        ),
    ];
    let item = Folder::new()
        .berth_with_stdin(&["explain", "-f", "-", "-o", "json"], list(objects))
        .json()[0]
        .take();
    let misses = item["nearestMisses"].as_array().unwrap().iter();
    let remedies: Vec<_> = misses
        .map(|it| format!("{}: {}", it["node"], it["obstacles"][0]["remedy"]).replace('"', ""))
        .collect();
    let expected = [
        "tight: free 500m of cpu on the node, or request at most 1500m of cpu",
        "tainted: tolerate gpu=yes:NoSchedule",
        "unlabelled: label the node disk=ssd, or change the pod's nodeSelector",
    ];
    assert_eq!(remedies, expected);
    assert_eq!(
        item["filters"][2],
        json!({"plugin": "TaintToleration", "rejects": 2, "aloneRejects": 1})
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let folder = Folder::new();
    folder.write(
        "berth.bash",
        folder.berth(&["completions", "bash"]).success(),
    );
    let script = "source berth.bash; COMP_WORDS=(berth simulate --res); COMP_CWORD=2; _berth berth --res simulate; echo $COMPREPLY";
    let output = std::process::Command::new("bash")
        .current_dir(folder.path())
        .args(["-c", script])
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"--reschedule\n");
}

#[test]
fn input_past_a_limit_is_refused_with_that_limit() {
    let folder = Folder::new();
    let laughs: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"replicas": 2_000_000}});
    let (manifest, config) = (["simulate", "-f", "input"], ["config", "check", "input"]);
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let deep_pod = pod("p", "1")
        .spec(json!({"affinity": "HERE"}))
        .to_string()
        .replace("\"HERE\"", &nested(100_000));
    for (command, input, expected) in [
        (
            manifest,
            format!("a0: &a0 x\n{laughs}"),
            "its aliases expand too far",
        ),
        (
            config,
            format!("a0: &a0 x\n{laughs}"),
            "its aliases expand too far",
        ),
        (
            manifest,
            format!("a: {}", nested(100_000)),
            "nests more than 100 deep",
        ),
        (
            config,
            format!("a: {}", nested(101)),
            "nests more than 100 deep",
        ),
        (manifest, deep_pod, "affinity"),
        (
            manifest,
            deployment.to_string(),
            "more than 1000000 new pods",
        ),
        (config, "#".repeat((4 << 20) + 1), "larger than 4 MiB"),
    ] {
        folder.write("input", input);
        let outcome = folder.berth(&command);
        assert!(
            outcome.failure().contains(expected) && outcome.stderr.contains("input"),
            "{}",
            outcome.stderr
        );
    }
    for (file, bytes, command, expected) in [
        (
            "huge.json",
            (4 << 30) + 1,
            ["simulate", "-f", "huge.json"],
            "larger than 4096 MiB",
        ),
        (
            "plugins/Huge.wasm",
            (64 << 20) + 1,
            ["plugin", "list", "--plugin-dir=plugins"],
            "larger than 64 MiB",
        ),
    ] {
        std::fs::File::create(folder.write(file, ""))
            .unwrap()
            .set_len(bytes)
            .unwrap();
        assert!(folder.berth(&command).failure().contains(expected));
    }
}
