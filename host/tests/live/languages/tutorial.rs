//! Does what the docs say, as a new user would.

use std::fs;

use berth_tests::guests::assemble;

use super::{Desk, checkout};
use crate::site::succeed;

fn code_blocks(section: &str) -> Vec<String> {
    let page = fs::read_to_string(checkout("docs/writing-a-plugin.md")).unwrap();
    let section = page
        .split("\n## ")
        .find(|it| it.starts_with(&format!("{section}\n")))
        .unwrap();
    section
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap().1.into())
        .collect()
}

fn follow(section: &str, source: &str) {
    let (desk, blocks) = (Desk::new(), code_blocks(section));
    let script = format!("{}{}", blocks[0], code_blocks("Build and run it")[0]);
    let output = succeed(&mut desk.command("bash", &["-euc", &script]));
    assert_eq!(
        fs::read_to_string(desk.path("spot").join(source)).unwrap(),
        blocks[1]
    );
    let nodes: Vec<_> = output
        .lines()
        .filter_map(|line| line.strip_prefix("default/web"))
        .map(str::trim)
        .collect();
    assert_eq!(nodes, ["on-demand", "spot", "on-demand"], "{output}");
    assert!(
        output.contains("5000 nodes and 6 pods; 30000 of 30000 pairs passed"),
        "{output}"
    );

    let mistyped = [
        "plugin",
        "check",
        "spot/plugins/spot.wasm",
        "--plugin-config={requires: a}",
    ];
    assert!(Desk::failure(&mut desk.berth(&mistyped)).contains("unknown field"));
}

fn example(name: &str, language: &str, expected: [&str; 3]) {
    let (desk, folder) = (Desk::new(), format!("sdk/examples/{name}"));
    desk.build(name, language, &folder);
    let config = checkout(&format!("{folder}/berth.yaml"));
    assert_eq!(
        desk.simulate(&[
            "-f",
            &checkout("sdk/examples/cluster.yaml"),
            "--config",
            &config
        ]),
        expected
    );
}

#[test]
fn rust() {
    follow("Rust", "src/lib.rs");
    example("tenant-pool", "rust", ["small"; 3]);
}

#[test]
fn go() {
    follow("Go", "plugin.go");
    example(
        "licences",
        "go",
        [
            "large",
            "large",
            "0/2 nodes are available: no licence for solver is free.",
        ],
    );
}

#[test]
fn python() {
    follow("Python", "plugin.py");
    example("measured-load", "python", ["small"; 3]);
}

#[test]
fn javascript() {
    follow("JavaScript", "plugin.js");
    example("maintenance-window", "js", ["small"; 3]);
}

#[test]
fn c() {
    follow("C", "plugin.c");
    example("spot-nodes", "c", ["small"; 3]);
}

#[test]
fn no_sdk() {
    let (desk, cluster) = (Desk::new(), checkout("sdk/examples/cluster.yaml"));
    let (plugins, module) = (desk.path("plugins"), desk.path("plugins/smallest.wasm"));
    fs::create_dir(&plugins).unwrap();
    assert_eq!(desk.simulate(&["-f", &cluster]), ["large"; 3]);

    let source = fs::read_to_string(checkout("sdk/examples/raw/smallest.zig")).unwrap();
    fs::write(plugins.join("smallest.zig"), &source).unwrap();
    let command = source
        .lines()
        .find_map(|line| line.strip_prefix("//! zig "))
        .unwrap();
    succeed(
        desk.command("zig", &command.split(' ').collect::<Vec<_>>())
            .current_dir(&plugins),
    );
    assert_eq!(desk.simulate(&["-f", &cluster])[0], "small");
    assert_eq!(
        desk.json(&["plugin", "check", "plugins/smallest.wasm"])["reads"][0],
        "node:allocatable"
    );

    fs::write(
        module,
        assemble(&fs::read_to_string(checkout("sdk/examples/raw/spot-only.wat")).unwrap()),
    )
    .unwrap();
    assert_eq!(desk.simulate(&["-f", &cluster]), ["small"; 3]);
    assert_eq!(
        desk.json(&["plugin", "check", "plugins/smallest.wasm"])["passed"],
        30_000
    );
}
