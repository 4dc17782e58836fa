//! Pins, rollbacks and the state folder.

use std::fs;
use std::time::Duration;

use berth_pipeline::Engine;
use berth_pipeline::Event;
use berth_plugin::digest;
use berth_tests::guests::{REJECT_ALL, handwritten, probe};
use berth_tests::objects::{Extend, node, pod};

use crate::rig::{Files, Rig, take_log};

const AUTOLOAD: &str = "plugins: {autoload: true}";

/// A version that rejects every node, and differs from the others in its bytes.
fn closed(version: usize) -> Vec<u8> {
    handwritten(
        "filter",
        &(REJECT_ALL.to_owned() + &"(nop)".repeat(version)),
    )
}

fn trapping(version: usize) -> Vec<u8> {
    handwritten("filter", &("(nop)".repeat(version) + "unreachable"))
}

struct Scheduler {
    files: Files,
    rig: Rig,
}

impl Scheduler {
    fn start(config: &str, modules: &[(&str, &[u8])]) -> Self {
        Self::restart(Files::new(config, modules)).unwrap()
    }

    fn restart(mut files: Files) -> Result<Self, String> {
        let mut rig = files.restart()?;
        rig.apply([node("a", 1), pod("p", "2").label("poison", "yes")]);
        Ok(Self { files, rig })
    }

    fn reload(&mut self) -> &mut Self {
        self.files
            .loader
            .reload()
            .into_iter()
            .for_each(|policy| self.rig.send(Event::Reloaded(policy)));
        self
    }

    fn write(&mut self, name: &str, contents: impl AsRef<[u8]>) -> &mut Self {
        fs::write(self.files.path(name), contents).unwrap();
        self.reload()
    }

    /// Gives the pod time for three attempts.
    fn work(&mut self) -> &mut Self {
        self.rig.run_for(Duration::from_secs(30));
        self.reload()
    }

    #[track_caller]
    fn assert_runs(&mut self, wasm: &[u8]) -> &mut Self {
        assert_eq!(
            self.rig
                .engine
                .core()
                .profiles()
                .plugins()
                .next()
                .unwrap()
                .0
                .module()
                .digest(),
            digest(wasm)
        );
        self
    }
}

#[test]
fn a_version_that_keeps_failing_gives_way_to_the_last_that_did_not() {
    let mut it = Scheduler::start(AUTOLOAD, &[("Rule", &closed(1))]);
    it.write("Rule.wasm", closed(2))
        .work()
        .assert_runs(&closed(2));
    it.write("Rule.wasm", trapping(3))
        .write("Rule.wasm", trapping(4))
        .assert_runs(&trapping(4));
    it.work()
        .assert_runs(&trapping(3))
        .work()
        .assert_runs(&closed(2));
    let rollbacks = it.files.loader.take_rollbacks();
    assert!(
        rollbacks.len() == 2
            && rollbacks[0].message.contains(&digest(&trapping(4)))
            && rollbacks[0].message.contains("unreachable")
    );

    it.write("Other.txt", "")
        .write("berth.yaml", format!("{AUTOLOAD}\ncommitCandidateNodes: 9"))
        .assert_runs(&closed(2));
    it.write("Rule.wasm", closed(5))
        .work()
        .assert_runs(&closed(5));
}

#[test]
fn the_old_version_gets_its_old_configuration_and_new_settings_give_the_new_one_another_chance() {
    let configured =
        |config| format!("{AUTOLOAD}\npluginsConfig: [{{name: Rule, config: {config}}}]");
    let mut it = Scheduler::start(&configured("{only: b}"), &[("Rule", probe())]);
    fs::write(
        it.files.path("berth.yaml"),
        configured("{unknownToProbe: 1}"),
    )
    .unwrap();
    it.write("Rule.wasm", trapping(1))
        .work()
        .assert_runs(probe());
    assert!(it.rig.run()[0].contains("not the chosen one"));
    it.write("berth.yaml", configured("{unknownToProbe: 2}"))
        .assert_runs(&trapping(1));
}

#[test]
fn with_nothing_to_go_back_to_the_rule_stays_and_a_replaced_stock_plugin_comes_back() {
    let mut it = Scheduler::start(AUTOLOAD, &[("Rule", &trapping(1))]);
    it.work().assert_runs(&trapping(1));
    it.write("Rule.wasm", trapping(2))
        .work()
        .assert_runs(&trapping(2));
    assert!(it.files.loader.take_rollbacks().is_empty());

    let mut it = Scheduler::start("plugins: {filter: [{name: NodeResourcesFit}]}", &[]);
    it.write("NodeResourcesFit.wasm", trapping(1)).work();
    assert!(it.rig.run()[0].contains("Insufficient cpu"));
}

#[test]
fn a_shadow_is_never_rolled_back_and_a_scheduler_starts_without_a_broken_one() {
    let config = format!("{AUTOLOAD}\npluginsConfig: [{{name: Shadow, mode: shadow}}]");
    let mut it = Scheduler::start(&config, &[("Rule", &closed(0)), ("Shadow", &closed(1))]);
    it.write("Shadow.wasm", trapping(1));
    it.rig
        .apply((0..9).map(|number| pod(&format!("q{number}"), "1")));
    assert!(it.work().files.loader.take_rollbacks().is_empty());

    fs::write(it.files.path("Shadow.wasm"), "broken").unwrap();
    fs::remove_dir_all(it.files.path("state")).unwrap();
    assert_eq!(
        Scheduler::restart(it.files)
            .unwrap()
            .rig
            .engine
            .core()
            .profiles()
            .plugins()
            .count(),
        1
    );
}

#[test]
fn a_restart_that_finds_a_bad_module_runs_the_last_good_one() {
    let named = "plugins: {filter: [{name: Rule}]}";
    let mut it = Scheduler::start(named, &[("Rule", &closed(1))]);
    it.write("Rule.wasm", closed(2))
        .write("Rule.wasm", trapping(3))
        .work();
    let mut it = Scheduler::restart(it.files).unwrap();
    it.assert_runs(&closed(2)).write("Rule.wasm", "broken");
    let mut it = Scheduler::restart(it.files).unwrap();
    fs::remove_file(it.assert_runs(&closed(2)).files.path("Rule.wasm")).unwrap();
    let mut it = Scheduler::restart(it.files).unwrap();

    // One that fails only when it is called has to show that first.
    fs::write(
        it.assert_runs(&closed(2)).files.path("Rule.wasm"),
        trapping(4),
    )
    .unwrap();
    let mut it = Scheduler::restart(it.files).unwrap();
    it.assert_runs(&trapping(4))
        .work()
        .assert_runs(&closed(2))
        .write("Rule.wasm", "broken");

    let stored = it
        .files
        .path("state/versions")
        .join(digest(&closed(2)).replace("sha256:", "") + ".wasm");
    fs::write(stored, trapping(5)).unwrap();
    let mut it = Scheduler::restart(it.files).unwrap();
    fs::write(
        it.assert_runs(&closed(1))
            .files
            .path("state/versions/index.json"),
        "{",
    )
    .unwrap();
    assert!(
        it.files
            .restart()
            .err()
            .unwrap()
            .contains("not a wasm file")
    );
    fs::write(
        it.files.path("state/versions/index.json"),
        r#"{"format": 2}"#,
    )
    .unwrap();
    assert!(
        it.files
            .restart()
            .err()
            .unwrap()
            .contains("a later Berth wrote it")
    );
}

#[test]
fn a_pin_and_its_module_may_arrive_in_either_order() {
    let pinning = |wasm: &[u8]| {
        format!(
            "{AUTOLOAD}\npluginsConfig: [{{name: Rule, sha256: '{}'}}]",
            digest(wasm)
        )
    };
    let mut it = Scheduler::start(&pinning(&closed(1)), &[("Rule", &closed(1))]);
    take_log();
    it.write("Rule.wasm", closed(2)).assert_runs(&closed(1));
    assert!(take_log().contains(&format!("its digest is {}", digest(&closed(2)))));
    it.write("berth.yaml", pinning(&closed(2)))
        .assert_runs(&closed(2));
    it.write("berth.yaml", pinning(&closed(3)))
        .assert_runs(&closed(2));
    it.write("Rule.wasm", closed(3)).assert_runs(&closed(3));

    it.write("Rule.wasm", closed(4));
    fs::remove_dir_all(it.files.path("state")).unwrap();
    assert!(
        it.files
            .restart()
            .err()
            .unwrap()
            .contains("the configuration pins")
    );
}

#[test]
fn a_shadow_is_not_enforced_in_the_place_of_a_version_that_is_missing_or_failing() {
    let config =
        |settings: &str| format!("{AUTOLOAD}\npluginsConfig: [{{name: Rule, {settings}}}]");
    let mut it = Scheduler::start(&config("mode: shadow"), &[("Rule", &closed(1))]);
    it.write(
        "berth.yaml",
        config(&format!("sha256: '{}'", digest(&trapping(2)))),
    );
    assert!(it.files.loader.config().plugin("Rule").unwrap().is_shadow);

    it.write("Rule.wasm", trapping(2))
        .rig
        .apply([pod("q", "1")]);
    assert!(!it.files.loader.config().plugin("Rule").unwrap().is_shadow);
    it.work().assert_runs(&trapping(2));
    assert!(it.files.loader.take_rollbacks().is_empty());
}

#[test]
fn a_restart_puts_no_proven_version_on_probation() {
    let mut it = Scheduler::start(AUTOLOAD, &[("Rule", &closed(1))]);
    let index = it
        .write("Rule.wasm", trapping(2))
        .files
        .path("state/versions/index.json");
    fs::write(
        &index,
        fs::read_to_string(&index)
            .unwrap()
            .replace(r#""proven": false"#, r#""proven": true"#),
    )
    .unwrap();
    Scheduler::restart(it.files)
        .unwrap()
        .work()
        .assert_runs(&trapping(2));
}

const TWO_TEAMS: &str = "profiles:
- {schedulerName: berth, plugins: {autoload: true}, pluginsConfig: [OWN]}
- {schedulerName: other, plugins: {autoload: true}}";

#[test]
fn a_profiles_shadow_that_cannot_load_is_not_enforced_in_its_place() {
    let mut scheduler = Scheduler::start(AUTOLOAD, &[("Rule", probe())]);
    scheduler.write(
        "berth.yaml",
        TWO_TEAMS.replace("OWN", "{name: Rule, mode: shadow, config: {typo: 1}}"),
    );
    let policy = scheduler.files.loader.policy().unwrap();
    assert_eq!(
        policy
            .profiles
            .iter()
            .map(|it| it.plugins.len())
            .collect::<Vec<_>>(),
        [0, 1]
    );
}

#[test]
fn a_plugin_keeps_its_good_versions_when_a_second_profile_renames_it() {
    let own = "{name: Rule, source: Own.wasm}";
    let config = format!("{{plugins: {{filter: [{{name: Rule}}]}}, pluginsConfig: [{own}]}}");
    let mut scheduler = Scheduler::start(&config, &[("Own", &closed(1))]);
    scheduler.write("Own.wasm", trapping(1));
    let two_teams =
        format!("profiles: [{config}, {{schedulerName: other, plugins: {{autoload: true}}}}]");
    scheduler.write("berth.yaml", two_teams).work();
    scheduler.reload();
    let policy = scheduler.files.loader.policy().unwrap();
    let plugin = &policy.profiles[0].plugins[0].plugin;
    assert_eq!(
        (&**plugin.name(), plugin.module().digest()),
        ("Rule@berth", &*digest(&closed(1)))
    );
}
