//! What a reload takes and what it refuses. The live tests show that changes are noticed.

use std::fs;

use berth_pipeline::{Change, Event};
use berth_tests::guests::{REJECT_ALL, handwritten, probe};
use berth_tests::objects::{node, pod};

use crate::rig::{Files, take_log};

const AUTOLOAD: &str = "plugins: {autoload: true}";

impl Files {
    fn write(&mut self, name: &str, contents: impl AsRef<[u8]>) -> &mut Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    fn remove(&mut self, name: &str) -> &mut Self {
        fs::remove_file(self.path(name)).unwrap();
        self
    }

    /// Reloads, and says what then becomes of a pod on one node.
    fn outcome(&mut self) -> String {
        self.loader.reload();
        let command = self
            .rig()
            .apply([node("a", 1), pod("p", "1")])
            .run()
            .remove(0);
        command
            .trim_start_matches("reject p: 0/1 nodes are available: ")
            .to_owned()
    }
}

fn closed() -> Vec<u8> {
    handwritten("filter", REJECT_ALL)
}

#[test]
fn a_bad_module_leaves_the_last_good_one_and_is_logged_once() {
    let mut files = Files::new(AUTOLOAD, &[("Rule", &closed())]);
    let good = handwritten("filter", "");
    let no_exports = b"\0asm\x01\0\0\0";
    for (bad, cause) in [
        (&good[..good.len() / 2], "incomplete"),
        (&probe()[..probe().len() / 2], "incomplete"),
        (b"", "the file is empty"),
        (b"hello", "not a wasm file"),
        (no_exports, "exports no filter"),
    ] {
        take_log();
        assert!(files.write("Rule.wasm", bad).loader.reload().is_none());
        assert_eq!(files.outcome(), "1 closed.");
        assert!(take_log().matches(cause).count() <= 1);
        files.write("Rule.wasm", closed()).loader.reload();
        files.write("Rule.wasm", bad).loader.reload();
        let log = take_log();
        assert!(log.contains("Rule.wasm") && log.contains(cause), "{log}");
    }
    assert_eq!(files.write("Rule.wasm", good).outcome(), "bind p a");
}

#[test]
fn one_bad_file_holds_back_no_other_change() {
    let mut files = Files::new(AUTOLOAD, &[]);
    assert_eq!(
        files
            .write("Bad.wasm", "junk")
            .write("berth.yaml", "plugin: {}")
            .write("Rule.wasm", closed())
            .outcome(),
        "1 closed."
    );
    assert!(take_log().contains("did you mean `plugins`"));
}

#[test]
fn a_configuration_may_come_before_the_module_that_it_names() {
    let mut files = Files::new("plugins: {}", &[]);
    assert_eq!(
        files
            .write("berth.yaml", "plugins: {filter: [{name: Rule}]}")
            .outcome(),
        "bind p a"
    );
    assert_eq!(files.write("Rule.wasm", closed()).outcome(), "1 closed.");
}

#[test]
fn settings_that_the_plugin_refuses_and_an_emptied_file_change_nothing() {
    let config =
        |settings: &str| format!("{AUTOLOAD}\npluginsConfig: [{{name: P, config: {settings}}}]");
    let mut files = Files::new(&config("{only: b}"), &[("P", probe())]);
    for bad in [config("{only: [1]}"), String::new()] {
        assert_eq!(
            files.write("berth.yaml", bad).outcome(),
            "1 node(s) were not the chosen one."
        );
    }
    assert_eq!(
        files.write("berth.yaml", config("{only: a}")).outcome(),
        "bind p a"
    );
}

#[test]
fn removing_a_file_disables_it_or_restores_the_stock_one_unless_it_is_named() {
    for (config, name, after) in [
        (AUTOLOAD, "Rule", "bind p a"),
        (
            "plugins: {filter: [{name: NodeName}]}",
            "NodeName",
            "bind p a",
        ),
        ("plugins: {filter: [{name: Rule}]}", "Rule", "1 closed."),
    ] {
        let mut files = Files::new(config, &[(name, &closed())]);
        assert_eq!(files.outcome(), "1 closed.");
        assert_eq!(
            files.remove(&format!("{name}.wasm")).outcome(),
            after,
            "{config}"
        );
    }
}

#[test]
fn a_reload_wakes_parked_pods_once_what_the_new_policy_reads_is_listed() {
    let mut files = Files::new(AUTOLOAD, &[("Rule", &closed())]);
    let mut rig = files.rig();
    assert_eq!(rig.apply([node("a", 1), pod("p", "1")]).run().len(), 1);
    let config = "pluginsConfig: [{name: Rule, config: {reads: ['objects:v1/Service']}, access: {read: [v1/Service]}}]";
    let policy = files
        .write("Rule.wasm", probe())
        .write("berth.yaml", format!("{AUTOLOAD}\n{config}"))
        .loader
        .reload();
    rig.send(Event::Reloaded(policy.unwrap()));
    assert!(rig.run().is_empty());
    rig.send(Event::Object(
        berth_cluster::Kind::parse("v1/Service").unwrap(),
        Change::Listed(Vec::new()),
    ));
    assert_eq!(rig.run(), ["bind p a"]);
}

#[test]
fn settings_left_behind_by_a_removed_module_are_no_typo() {
    let config = format!("{AUTOLOAD}\npluginsConfig: [{{name: RuleA}}]");
    let mut files = Files::new(
        &config,
        &[("RuleA", &closed()), ("RuleB", &handwritten("filter", ""))],
    );
    assert_eq!(files.remove("RuleA.wasm").outcome(), "bind p a");
}
