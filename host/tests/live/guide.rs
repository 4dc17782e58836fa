//! Runs the commands with which the operator's guide answers its questions, and compares their output with its own.

use std::process::Command;
use std::{env, fs};

use berth_tests::guests::handwritten;
use berth_tests::objects::{Extend, ZONE, node, object, pod};
use serde_json::{Value, json};

use crate::site::Site;

const GUIDE: &str = include_str!("../../../docs/operating.md");

fn in_shop(object: Value) -> Value {
    object.with(json!({"metadata": {"namespace": "shop"}}))
}

fn replica(app: &str, suffix: &str, cpu: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-5d9"), "uid": app, "controller": true});
    let pod = pod(&format!("{app}-5d9-{suffix}"), cpu)
        .label("app", app)
        .label("pod-template-hash", "5d9");
    in_shop(pod.with(json!({"metadata": {"ownerReferences": [owner]}})))
}

fn set_up(site: &Site) {
    let api = site.api();
    api.create(&object("v1/Namespace", "shop", json!({})));
    api.create_all(
        [("a1", "a"), ("a2", "a"), ("b1", "b")].map(|(name, zone)| node(name, 4).label(ZONE, zone)),
    );
    let budget = json!({"spec": {"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}}});
    api.create_all([
        in_shop(object("policy/v1/PodDisruptionBudget", "web", budget)),
        replica("web", "a", "1").on("a1"),
        replica("web", "b", "1").on("a2"),
        replica("web", "c", "1").on("b1"),
        in_shop(pod("debug", "2")).on("a1"),
        in_shop(pod("db", "1")).on("a2"),
    ]);

    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod("", "4")["spec"]});
    let spec =
        json!({"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    fs::create_dir_all(site.path("chart/templates")).unwrap();
    fs::write(
        site.path("chart/Chart.yaml"),
        "{apiVersion: v2, name: web, version: 1.0.0}",
    )
    .unwrap();
    let web = object("apps/v1/Deployment", "web", json!({"spec": spec}));
    fs::write(
        site.path("chart/templates/web.yaml"),
        serde_saphyr::to_string(&web).unwrap(),
    )
    .unwrap();
    fs::create_dir(site.path("proposed")).unwrap();
    fs::write(
        site.path("proposed/Policy.wasm"),
        handwritten("filter", "unreachable"),
    )
    .unwrap();
}

/// Without what differs from run to run or from build to build: times, digests and the widths of columns.
fn stable(line: &str) -> String {
    let varies =
        |word: &&str| word.starts_with("sha256:") || word.starts_with("0.") || word.ends_with('Z');
    Vec::from_iter(line.split_whitespace().filter(|word| !varies(word))).join(" ")
}

#[test]
fn each_question_is_answered_as_the_guide_says() {
    let site = Site::new();
    set_up(&site);
    let (_berth, server) = site.with_dashboard(&[]);
    site.api().create(&replica("cart", "x", "1500m"));
    site.drained(6);
    site.api()
        .create_all(["a", "b", "c"].map(|suffix| replica("reports", suffix, "2500m")));
    site.drained(6);

    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_berth"));
    let path = format!(
        "{}:{}",
        binary.parent().unwrap().display(),
        env::var("PATH").unwrap()
    );
    let section = GUIDE
        .split("\n## ")
        .find(|it| it.starts_with("Questions\n"))
        .unwrap();
    let mut output = String::new();
    let mut commands = 0;
    for block in section.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "text" {
            let found: Vec<_> = output.lines().map(stable).collect();
            assert!(
                text.lines().all(|line| found.contains(&stable(line))),
                "{text}\nis not in\n{output}"
            );
            continue;
        }
        let mut shell = Command::new("bash");
        shell.args([
            "-euo",
            "pipefail",
            "-c",
            &text.replace("127.0.0.1:8080", &server),
        ]);
        shell
            .current_dir(site.path(""))
            .env("PATH", &path)
            .env("KUBECONFIG", site.plane.admin_kubeconfig());
        let ran = shell
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .output()
            .unwrap();
        output = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
        let status = if text.contains("--fail-on") { 3 } else { 0 };
        assert_eq!(ran.status.code(), Some(status), "{text}{output}");
        println!("{text}{output}");
        commands += 1;
    }
    assert!(commands >= 8, "{commands}");
}
