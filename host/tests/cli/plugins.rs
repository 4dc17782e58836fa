use std::process::Command;

use berth_tests::guests::{self, REJECT_ALL, handwritten};
use berth_tests::objects::{list, node, pod};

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
        folder.berth(&[
            "run",
            "--plugin-dir",
            "plugins",
            "--config",
            "berth.yaml",
            "--kubeconfig",
            "none",
        ])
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
