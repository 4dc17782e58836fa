use std::process::Command;

use berth_tests::guests::{self, REJECT_ALL, handwritten};
use berth_tests::objects::{Extend, list, node, pod};

use crate::support::{BERTH, Folder, Outcome, checkout};

#[test]
fn exported_modules_are_the_stock_ones_and_a_file_replaces_its_namesake() {
    let folder = Folder::new();
    let stock = folder.berth(&["plugin", "list", "-o", "json"]).json();
    folder.berth(&["plugin", "export", "out"]).success();
    let exported = folder
        .berth(&["plugin", "list", "-o", "json", "--plugin-dir", "out"])
        .json();
    for (stock, file) in stock
        .as_array()
        .unwrap()
        .iter()
        .zip(exported.as_array().unwrap())
    {
        assert_eq!(
            (&stock["digest"], &stock["source"]),
            (&file["digest"], &"stock".into())
        );
        assert_eq!(
            file["source"],
            format!("out/{}.wasm", stock["name"].as_str().unwrap())
        );
        assert!(
            file["enabled"] == true && (stock["name"] != "GpuShare" || stock["enabled"] == false)
        );
    }

    folder.write(
        "mine/TaintToleration.wasm",
        handwritten("filter", REJECT_ALL),
    );
    folder.write("in.json", list([node("a", 1), pod("p", "1")]));
    let explained = folder
        .berth(&[
            "explain",
            "-o",
            "json",
            "-f",
            "in.json",
            "--plugin-dir",
            "mine",
        ])
        .json();
    assert_eq!(explained[0]["nodes"][0]["rejectedBy"], "TaintToleration");
}

#[test]
fn at_start_up_a_bad_module_or_a_missing_grant_is_fatal() {
    let folder = Folder::new();
    let start = || {
        let mut run = folder.command(&[
            "run",
            "--plugin-dir=plugins",
            "--config=berth.yaml",
            "--kubeconfig=none",
        ]);
        // On a busy machine, a slow compile would log its progress before the error.
        Outcome::of(run.env("BERTH_LOG", "warn"))
    };
    folder.write(
        "berth.yaml",
        "plugins: {autoload: true}\npluginsConfig: [{name: Rule, config: {reads: ['objects:v1/Secret']}}]",
    );
    assert!(
        start()
            .failure()
            .starts_with("error: cannot read the plugin directory plugins")
    );
    folder.write("plugins/Rule.wasm", "text");
    assert_eq!(
        start().failure(),
        "error: plugins/Rule.wasm: it is not a wasm file; `berth plugin build` makes one from source"
    );
    folder.write("plugins/Rule.wasm", guests::probe());
    assert!(start().failure().starts_with(
        "error: plugins/Rule.wasm: it reads v1/Secret, which the configuration does not grant"
    ));
}

#[test]
fn the_demo_swaps_a_policy_in_and_out() {
    let outcome = Outcome::of(
        Command::new(checkout("config/demo/run.sh"))
            .arg(BERTH)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")),
    );
    let on_large: Vec<_> = outcome
        .success()
        .split("\n== ")
        .skip(1)
        .map(|step| step.contains(" large"))
        .collect();
    assert_eq!(on_large, [true, false, false, true], "{}", outcome.stdout);
}

#[test]
fn failed_scores_are_counted_in_the_summary_and_the_json() {
    let folder = Folder::new();
    folder.write("plugins/W.wasm", guests::warden());
    folder.write("berth.yaml", "{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: W, access: {read: [v1/ConfigMap]}}]}");
    let failing = ["p", "q"].map(|name| pod(name, "1").label("panic", "score"));
    folder.write(
        "in.json",
        list([node("a", 4), node("b", 4)].into_iter().chain(failing)),
    );
    let run = |command, format| {
        folder.berth(&[
            command,
            "-f=in.json",
            "--config=berth.yaml",
            "--plugin-dir=plugins",
            format,
        ])
    };
    let simulated = run("simulate", "-o=json").json();

    assert_eq!(simulated["stats"]["pluginFailures"]["W"], 2);
    assert_eq!(
        run("explain", "-o=json").json()[1]["pluginFailures"]["W"],
        1
    );
    for command in ["simulate", "explain"] {
        assert!(
            run(command, "-o=table").success().contains("told to panic"),
            "{command}"
        );
    }
}

#[test]
fn check_warns_of_unknown_paths_and_of_objects_that_it_lacked() {
    let folder = Folder::new();
    folder.write("P.wasm", guests::probe());
    let warnings = |reads: &str| {
        let config = format!("--plugin-config={{reads: [{reads}]}}");
        folder
            .berth(&["plugin", "check", "P.wasm", "--nodes=3", &config, "-o=json"])
            .json()["warnings"]
            .to_string()
    };
    assert_eq!(
        warnings("'pod:spec.priorityClassName', 'pod:requests', 'node:metadata.labels[a.b]'"),
        "[]"
    );
    assert!(
        warnings("'pod:spec.priorityclassName'")
            .contains("spec.priorityclassName is always absent")
    );
    assert!(warnings("'objects:v1/ConfigMap'").contains("without any v1/ConfigMap"));
}
