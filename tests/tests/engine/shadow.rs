use std::time::Duration;

use berth_pipeline::Engine;
use berth_pipeline::Event;
use berth_tests::guests::{REJECT_ALL, handwritten, probe};
use berth_tests::objects::{Extend, node, object, pod};
use serde_json::json;

use crate::rig::{Files, Rig, take_calls};

fn rig_of(config: &str, modules: &[(&str, &[u8])]) -> Rig {
    let mut rig = Files::new(config, modules).rig();
    rig.apply([node("a", 4), node("b", 4)]);
    rig
}

/// `Old` is enforced, and `New` is its shadow.
fn beside(old: &str, new: &str) -> Rig {
    let config = format!(
        "plugins: {{filter: [{{name: Old}}], score: [{{name: Old}}], reserve: [{{name: Old}}]}}
pluginsConfig: [{{name: Old, config: {old}}}, {{name: New, mode: shadow, replaces: Old, {new}}}]"
    );
    rig_of(&config, &[("Old", probe()), ("New", probe())])
}

#[test]
fn a_new_version_is_judged_in_the_old_ones_place() {
    let differs =
        |node: &str, reason: &str| format!("Differs {{ node: {node}, reason: {reason:?} }}");
    for (old, new, decision, opinion) in [
        ("{only: a}", "", "bind p a", "Agrees".into()),
        ("{only: a}", "config: {}", "bind p a", "Agrees".into()),
        (
            "{only: a}",
            "config: {only: b}",
            "bind p a",
            differs("Some(\"b\")", "node(s) were not the chosen one"),
        ),
        (
            "{only: a}",
            "config: {only: c}",
            "bind p a",
            differs("None", "node(s) were not the chosen one"),
        ),
        (
            "{favourite: a}",
            "config: {favourite: b}",
            "bind p a",
            differs("Some(\"b\")", "another node scores higher"),
        ),
        (
            "{only: a}",
            "config: {refuses: [a]}",
            "bind p a",
            differs("Some(\"b\")", "node(s) were refused"),
        ),
        (
            "{only: c}",
            "config: {only: b}",
            "reject p",
            differs("Some(\"b\")", "the pod fits"),
        ),
    ] {
        let commands = beside(old, new).apply([pod("p", "1")]).run();
        assert!(commands[1].starts_with(decision), "{commands:?}");
        assert_eq!(
            commands[0],
            format!("shadow New on p: {opinion}"),
            "{old} against {new}"
        );
    }
}

#[test]
fn no_shadow_changes_a_decision_whatever_it_does() {
    let decisions = |shadow: Option<Vec<u8>>| {
        let settings = if shadow.is_some() {
            "[{name: Rule, mode: shadow, limits: {timeoutMs: 1}}]"
        } else {
            "[]"
        };
        let config =
            format!("plugins: {{extends: default, autoload: true}}\npluginsConfig: {settings}");
        let modules: Vec<_> = shadow.iter().map(|wasm| ("Rule", &**wasm)).collect();
        let pods = (0..20).map(|number| pod(&format!("p{number}"), "500m"));
        let commands = rig_of(&config, &modules).apply(pods).run();
        commands
            .into_iter()
            .partition::<Vec<_>, _>(|command| !command.starts_with("shadow"))
    };
    let (alone, _) = decisions(None);
    for (body, opinion) in [
        (REJECT_ALL, "Differs"),
        ("unreachable", "Fails"),
        ("(loop (br 0))", "Fails"),
    ] {
        let (beside, opinions) = decisions(Some(handwritten("filter", body)));
        assert_eq!(beside, alone, "{body}");
        assert!(opinions[0].contains(opinion), "{opinions:?}");
    }
}

#[test]
fn a_shadows_annotations_and_writes_are_discarded() {
    let config = "plugins: {autoload: true}
pluginsConfig:
- {name: Rule, mode: shadow, config: {usesLedger: true, reads: ['objects:v1/ConfigMap']}, access: {write: [v1/ConfigMap]}}";
    let mut rig = rig_of(config, &[("Rule", probe())]);
    rig.apply([
        object(
            "v1/ConfigMap",
            "ledger",
            json!({"metadata": {"namespace": "default"}}),
        ),
        pod("p", "1"),
    ]);
    take_calls();
    let commands = rig.run();
    assert!(
        commands[0].ends_with("Agrees") && commands[1].starts_with("bind p"),
        "{commands:?}"
    );
    assert!(rig.bindings["p"].annotations.is_empty());
    assert_eq!(
        rig.engine
            .core()
            .cluster()
            .objects()
            .get("v1/ConfigMap", "default", "ledger")
            .unwrap()
            .field("data"),
        None
    );
    assert_eq!(
        take_calls()
            .iter()
            .filter(|call| call.contains("reserve p"))
            .count(),
        2,
        "one Reserve, one Unreserve"
    );
}

#[test]
fn a_shadow_that_has_spent_its_time_is_skipped_until_it_has_earned_more() {
    // One percent saves up 50 ms, and a timeout spends twice that.
    let config = "plugins: {autoload: true}\npluginsConfig: [{name: Rule, mode: shadow, limits: {shadowPercent: 1}}]";
    let mut rig = rig_of(config, &[("Rule", &handwritten("filter", "(loop (br 0))"))]);
    let commands = rig.apply([pod("p", "1"), pod("q", "1")]).run();
    assert!(
        commands[0].contains("time limit") && commands[2].ends_with("Skipped"),
        "{commands:?}"
    );
    rig.run_for(Duration::from_secs(600));
    assert!(rig.apply([pod("r", "1")]).run()[0].contains("time limit"));
}

#[test]
fn a_kind_that_only_a_shadow_reads_holds_up_nothing() {
    let config = "plugins: {autoload: true}
pluginsConfig: [{name: Rule, mode: shadow, config: {reads: ['objects:a.b/v1/Gate']}, access: {read: [a.b/v1/Gate]}}]";
    let mut rig = rig_of("plugins: {autoload: true}", &[]);
    rig.send(Event::Reloaded(
        Files::new(config, &[("Rule", probe())])
            .loader
            .policy()
            .unwrap(),
    ));
    assert_eq!(
        rig.apply([pod("p", "1")]).run()[0],
        "shadow Rule on p: Skipped"
    );
    rig.list_new_kinds();
    assert_eq!(
        rig.apply([pod("q", "1")]).run()[0],
        "shadow Rule on q: Agrees"
    );
}

#[test]
fn a_pod_counts_as_blocked_by_a_custom_plugin_only_if_the_standard_ones_would_place_it() {
    let config =
        "plugins: {filter: [{name: Rule}, {name: NodeResourcesFit}, {name: NodeAffinity}]}";
    let mut rig = rig_of(config, &[("Rule", &handwritten("filter", REJECT_ALL))]);
    rig.apply([
        pod("small", "1"),
        pod("huge", "9"),
        pod("picky", "1").spec(json!({"nodeSelector": {"a": "b"}})),
    ])
    .run();
    let stats = rig.engine.stats();
    let rule = ("Rule".into(), "berth".into());
    assert_eq!(
        (stats.rejected[&rule], stats.blocked_by_custom[&rule]),
        (3, 1)
    );
}
