//! A plugin that is built against a release's WIT sees and decides what it did in that release.

use berth_tests::fleet::Binary;
use berth_tests::guests;
use serde_json::Value;

use crate::TODAY;
use crate::release::{Facts, Release, command};
use crate::support::{Folder, Outcome};

const RECORD: &str = "guest/expected.txt";

#[test]
fn a_released_plugin_gets_the_same_answers_and_places_pods_alike() {
    for release in Release::all() {
        release.assert_kept(&release.facts(RECORD), &simulate(&release, TODAY));
    }
}

/// Otherwise a release's guest could leave a function out, and nothing would guard it.
#[test]
fn a_released_plugin_uses_every_function_of_its_wit() {
    for release in Release::all() {
        let mut resolve = wit_parser::Resolve::default();
        resolve.push_file(release.path("plugin.wit")).unwrap();
        let record = release.text(RECORD);
        for (_, interface) in &resolve.interfaces {
            let prefix = interface.name.as_deref().unwrap();
            // The host calls `implemented` at each load, on an instance whose log it drops.
            for name in interface.functions.keys().filter(|it| *it != "implemented") {
                let spellings = [format!(": {prefix}.{name} = "), format!(": {name} = ")];
                assert!(
                    spellings.iter().any(|it| record.contains(it)),
                    "the guest of {} does not use {prefix}.{name}",
                    release.name
                );
            }
        }
    }
}

pub fn record(release: &Release, binary: Binary) {
    release.write_facts(RECORD, &simulate(release, binary));
}

pub fn module(release: &Release) -> Vec<u8> {
    let package = format!("guest-{}", release.name);
    let file = format!("{}.wasm", package.replace('-', "_"));
    guests::build(&["--package", &package], &file)
}

/// What the guest logged, and where each pod went.
fn simulate(release: &Release, binary: Binary) -> Facts {
    let folder = Folder::new();
    let module = module(release);
    folder.write("First.wasm", &module);
    folder.write("Second.wasm", &module);
    let outcome = Outcome::of(
        command(binary, &["simulate", "-o", "json", "--plugin-dir"])
            .arg(folder.path())
            .args(["--config", "berth.yaml", "-f", "cluster.yaml"])
            .current_dir(release.path("guest"))
            .env("BERTH_LOG", "guest=debug")
            .env("BERTH_LOG_FORMAT", "json"),
    );

    let mut facts: Facts = crate::support::placements(&outcome).into_iter().collect();
    for line in outcome.stderr.lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let field = |key: &str| record[key].as_str().unwrap();
        let (plugin, level, text) = (field("plugin"), field("level"), field("text"));
        facts.insert(format!("{plugin} {level}: {text}"));
    }
    facts
}
