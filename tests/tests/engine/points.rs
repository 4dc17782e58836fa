//! The points around Filter and Score, and the facts that a quota or a device needs.

use std::fs;
use std::time::Duration;

use berth_pipeline::{Event, WriteFailure};
use berth_tests::guests::warden;
use berth_tests::objects::{Extend, ZONE, node, object, pod};
use serde_json::{Value, json};

use crate::rig::{Files, Rig};

const ALL_GRANTS: &str =
    "access: {write: [v1/ConfigMap], create: [v1/ConfigMap], delete: [v1/ConfigMap]}";
const NOTHING: [&str; 0] = [];

fn config(settings: &str) -> String {
    format!(
        "{{plugins: {{extends: default, autoload: true}}, pluginsConfig: [{{name: W, {settings}}}]}}"
    )
}

fn files(settings: &str) -> Files {
    Files::new(
        &config(&format!("{ALL_GRANTS}, {settings}")),
        &[("W", warden())],
    )
}

fn rig(settings: &str) -> Rig {
    files(settings).rig()
}

fn map(name: &str, rest: Value) -> Value {
    object(
        "v1/ConfigMap",
        name,
        json!({"metadata": {"namespace": "default", "resourceVersion": "1"}}),
    )
    .with(rest)
}

fn ranked(name: &str, cpu: &str, priority: i32) -> Value {
    pod(name, cpu).spec(json!({"priority": priority}))
}

fn of_team(team: &str, name: &str) -> Value {
    pod(name, "1").with(json!({"metadata": {"namespace": team}}))
}

#[test]
fn the_lowest_key_goes_first_and_priority_breaks_ties() {
    let mut rig = rig("");
    rig.apply([
        node("n", 9),
        ranked("last", "1", 9).label("rank", "2"),
        pod("second", "1").label("rank", "1"),
        ranked("first", "1", 1).label("rank", "1"),
    ]);
    assert_eq!(rig.run(), ["bind first n", "bind second n", "bind last n"]);
}

#[test]
fn a_key_follows_what_it_was_worked_out_from() {
    let mut rig = rig("config: {isFair: true}");
    rig.apply([node("n", 9)])
        .apply(["a1", "a2", "a3"].map(|name| of_team("a", name)))
        .apply(["b1", "b2"].map(|name| of_team("b", name)));
    assert_eq!(
        rig.run(),
        ["a1", "b1", "a2", "b2", "a3"].map(|name| format!("bind {name} n"))
    );
}

#[test]
fn a_reload_sorts_the_waiting_pods_again() {
    let mut files = files("");
    let mut rig = files.rig();
    rig.apply([
        pod("b", "1").label("rank", "2"),
        pod("a", "1").label("rank", "1"),
    ]);
    fs::remove_file(files.path("W.wasm")).unwrap();
    fs::write(files.path("berth.yaml"), "{}").unwrap();
    rig.send(Event::Reloaded(files.loader.reload().unwrap()));
    assert_eq!(rig.apply([node("n", 9)]).run(), ["bind b n", "bind a n"]);
}

#[test]
fn a_pod_whose_key_fails_goes_last_unless_on_failure_rejects_it() {
    let pods = || {
        [
            node("n", 9),
            pod("bad", "1").label("panic", "queue-sort"),
            pod("good", "1").label("rank", "5"),
        ]
    };
    assert_eq!(rig("").apply(pods()).run(), ["bind good n", "bind bad n"]);
    let commands = rig("onFailure: reject").apply(pods()).run();
    assert!(
        commands[0].starts_with("fail bad: plugin W failed in queue-sort: "),
        "{commands:?}"
    );
    assert_eq!(commands[1..], ["bind good n"]);
}

#[test]
fn a_held_pod_says_why_once_and_goes_on_when_its_read_changes() {
    let mut rig = rig("");
    rig.apply([node("n", 9), pod("p", "1").label("needs", "ticket")]);
    assert_eq!(
        rig.run(),
        ["hold p: Scheduling is blocked by W: ticket is missing"]
    );
    assert_eq!(
        rig.apply([map("other", json!({}))])
            .run_for(Duration::from_secs(2)),
        NOTHING
    );
    assert_eq!(
        rig.apply([map("ticket", json!({}))])
            .run_for(Duration::from_secs(2)),
        ["bind p n"]
    );
}

#[test]
fn a_panic_reaches_the_pod_with_its_message_and_line() {
    let pods = || [node("n", 9), pod("p", "1").label("panic", "pre-enqueue")];
    let commands = rig("").apply(pods()).run();
    let message = &commands[0];
    assert!(
        message.starts_with("fail p: plugin W failed in pre-enqueue: "),
        "{message}"
    );
    assert!(
        message.contains("told to panic") && message.contains("warden/src/lib.rs:"),
        "{message}"
    );
    assert!(!message.contains("unreachable"), "{message}");
    assert_eq!(rig("onFailure: skip").apply(pods()).run(), ["bind p n"]);
}

#[test]
fn score_and_reserve_see_the_state_of_their_own_pods_pre_filter() {
    let mut rig = rig("");
    rig.apply([node("a", 99), node("b", 99), node("c", 99)]);
    // Each class comes often enough for the cache to answer in PreFilter's place.
    for number in 0..12 {
        let (name, favourite) = (format!("p{number}"), ["a", "b", "c"][number % 3]);
        rig.apply([pod(&name, "1").label("favourite", favourite)]);
        assert_eq!(rig.run(), [format!("bind {name} {favourite}")]);
        assert_eq!(
            rig.confirm(&name)["metadata"]["annotations"]["example.com/favourite"],
            favourite
        );
    }
}

fn preemption_among(residents: impl IntoIterator<Item = Value>, preemptor: Value) -> String {
    let mut rig = rig("");
    rig.apply([node("a", 2), node("b", 2)])
        .apply(residents)
        .apply([preemptor]);
    let commands = rig.run();
    let preemption = commands.iter().find(|it| it.starts_with("preempt"));
    preemption.unwrap_or(&commands[0]).clone()
}

#[test]
fn a_plugin_protects_pods_and_gives_up_others_whatever_their_priority() {
    let protected = || ranked("low", "2", 0).label("eviction", "forbidden").on("a");
    let preemptor = || ranked("p", "2", 5);
    assert_eq!(
        preemption_among([protected(), ranked("mid", "2", 4).on("b")], preemptor()),
        "preempt mid on b for p"
    );
    let borrower = ranked("high", "2", 9).label("eviction", "allowed").on("b");
    assert_eq!(
        preemption_among([protected(), borrower], preemptor()),
        "preempt high on b for p"
    );
    let outcome = preemption_among([protected(), ranked("high", "2", 9).on("b")], preemptor());
    assert!(outcome.starts_with("reject p: "), "{outcome}");
}

#[test]
fn costs_choose_the_victims_and_the_node() {
    let costing = |name, priority, cost| ranked(name, "1", priority).label("cost", cost);
    let residents = [
        costing("dear", 0, "9").on("a"),
        costing("cheap", 3, "1").on("a"),
        costing("b1", 0, "2").on("b"),
        costing("b2", 0, "2").on("b"),
    ];
    assert_eq!(
        preemption_among(residents, ranked("p", "1", 5)),
        "preempt cheap on a for p"
    );
}

#[test]
fn nobody_is_evicted_while_the_plugin_that_chooses_victims_fails() {
    let outcome = preemption_among(
        [pod("x", "2").on("a"), pod("y", "2").on("b")],
        ranked("p", "2", 5).label("panic", "victims"),
    );
    assert!(
        outcome.contains("plugin W failed in victims: "),
        "{outcome}"
    );
}

#[test]
fn a_quota_counts_placed_and_nominated_pods_and_follows_them() {
    let mut rig = rig("config: {quota: 3000}");
    let (resident, own) = (
        of_team("other", "resident").on("n"),
        pod("own", "1").on("n"),
    );
    rig.apply([
        node("n", 3),
        resident,
        own.clone(),
        ranked("nominee", "2", 5),
    ]);
    assert!(rig.run().iter().any(|it| it.starts_with("preempt")));
    let commands = rig
        .apply([
            node("big", 99).spec(json!({"unschedulable": true})),
            pod("p", "500m"),
        ])
        .run();
    assert!(
        commands
            .iter()
            .any(|it| it.starts_with("reject p: ") && it.contains("over quota")),
        "{commands:?}"
    );
    let commands = rig
        .delete(ranked("nominee", "2", 5))
        .run_for(Duration::from_secs(2));
    assert_eq!(commands, ["bind p n"]);
}

#[test]
fn objects_belong_to_nodes_by_name_or_by_selector() {
    let mut rig = rig("config: {hasClosures: true}");
    let by_name = |node| map("by-name", json!({"data": {"node": node}}));
    let by_zone = map(
        "by-zone",
        json!({"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["west"]}]}]}}),
    );
    rig.apply([
        node("a", 1),
        node("b", 1).label(ZONE, "west"),
        by_name("a"),
        by_zone,
        pod("p", "1"),
        pod("q", "1"),
    ]);
    let closed = ["p", "q"]
        .map(|name| format!("reject {name}: 0/2 nodes are available: 2 node(s) were closed."));
    assert_eq!(rig.run(), closed);
    let mut bindings_after = |change| {
        let commands = rig.apply([change]).run_for(Duration::from_secs(5));
        commands
            .into_iter()
            .filter(|it| it.starts_with("bind"))
            .collect::<Vec<_>>()
    };
    assert_eq!(bindings_after(by_name("b")), ["bind p a"]);
    assert_eq!(bindings_after(node("b", 1).label(ZONE, "east")), NOTHING);
    assert_eq!(bindings_after(by_name("a")), ["bind q b"]);
}

/// PostFilter's deletion of what closes node `n` is on its way, and `p` has been assumed there.
fn reopening() -> Rig {
    let mut rig = rig("config: {hasClosures: true, writes: true}");
    rig.apply([
        node("n", 2),
        map("closure", json!({"data": {"node": "n"}})),
        pod("p", "1"),
    ]);
    assert_eq!(
        rig.run_for(Duration::from_secs(2)),
        [
            "reject p: 0/1 nodes are available: 1 node(s) were closed. Reopening 1 node(s).",
            "delete ConfigMap default/closure",
        ]
    );
    assert_eq!(rig.cpu_on("n"), 1000);
    rig
}

fn refuse_first_write(rig: &mut Rig) {
    let failure = WriteFailure {
        landed: Vec::new(),
        read_back: None,
        cause: "forbidden".into(),
    };
    let id = rig.writing.remove(0);
    rig.send(Event::Written(id, Err(failure)));
}

#[test]
fn post_filter_may_remove_what_blocks_the_pod() {
    let mut rig = reopening();
    assert_eq!(rig.apply([pod("q", "1")]).run(), NOTHING);
    let id = rig.writing.remove(0);
    rig.send(Event::Written(id, Ok(vec![2])));
    assert_eq!(rig.run(), ["bind p n", "bind q n"]);
}

#[test]
fn a_refused_write_costs_only_the_pods_that_counted_on_it() {
    let mut rig = reopening();
    let elsewhere = pod("q", "1").spec(json!({"nodeSelector": {ZONE: "west"}}));
    rig.apply([node("m", 1).label(ZONE, "west"), elsewhere]);
    assert_eq!(rig.run(), NOTHING);
    refuse_first_write(&mut rig);
    assert_eq!(
        rig.run(),
        [
            "bind q m",
            "fail p: node n no longer fits: node(s) were closed",
            "create ConfigMap default/left-n",
        ]
    );
    assert_eq!(rig.cpu_on("n"), 0);
}

#[test]
fn a_refused_write_costs_a_pod_whose_annotations_may_rest_on_it() {
    let mut rig = reopening();
    let annotated = pod("q", "1").label("favourite", "m");
    assert_eq!(rig.apply([node("m", 1), annotated]).run(), NOTHING);
    refuse_first_write(&mut rig);
    let failure = "fail q: plugin W may have chosen something that a failed write was to free";
    assert!(rig.run().contains(&failure.into()));
    assert_eq!(rig.cpu_on("m"), 0);
}

/// Either of two deletions would open the node for `p`. The first has been refused.
fn reopening_twice() -> Rig {
    let mut rig = rig("config: {hasClosures: true, spare: 1, writes: true}");
    let closure = |name| map(name, json!({"data": {"node": "n"}}));
    rig.apply([node("n", 2), closure("closure"), closure("other")]);
    rig.apply([pod("p", "1")]).run_for(Duration::from_secs(2));
    rig.apply([pod("large", "9").label("reopens", "other")])
        .run();
    assert_eq!((rig.cpu_on("n"), rig.writing.len()), (1000, 2));
    refuse_first_write(&mut rig);
    assert_eq!(rig.run(), NOTHING);
    rig
}

#[test]
fn a_later_write_does_not_hide_that_an_earlier_one_was_refused() {
    let mut rig = reopening_twice();
    refuse_first_write(&mut rig);
    let failure = "fail p: node n no longer fits: node(s) were closed";
    assert!(rig.run().contains(&failure.into()));
    assert!(rig.bindings.is_empty());
}

#[test]
fn attempts_pause_while_a_pod_that_was_judged_again_is_held() {
    let mut rig = reopening_twice();
    rig.apply([pod("q", "1")]).run();
    assert_eq!(rig.cpu_on("n"), 1000);
    let id = rig.writing.remove(0);
    rig.send(Event::Written(id, Ok(vec![2])));
    assert_eq!(rig.run(), ["bind p n", "bind q n"]);
}

#[test]
fn a_slow_write_holds_a_bounded_number_of_pods_and_loses_none() {
    let mut rig = reopening();
    let backlog = (0..300).map(|number| pod(&format!("q{number}"), "1m"));
    let room = json!({"status": {"allocatable": {"pods": "400"}}});
    rig.apply([node("n", 2).with(room)]).apply(backlog);
    assert_eq!(rig.run(), NOTHING);
    assert_eq!(rig.cpu_on("n"), 1255);
    let id = rig.writing.remove(0);
    rig.send(Event::Written(id, Ok(vec![2])));
    rig.run();
    assert_eq!(rig.bindings.len(), 301);
}

#[test]
fn a_held_pod_that_is_deleted_no_longer_pauses_attempts() {
    let mut rig = reopening_twice();
    rig.delete(pod("p", "1"));
    rig.apply([pod("q", "2")]).run();
    assert_eq!(rig.cpu_on("n"), 2000);
}

#[test]
fn a_binding_waits_for_earlier_writes_of_unreserve() {
    let mut rig = rig("config: {writes: true}");
    rig.apply([node("n", 1), pod("p", "1")]).run();
    rig.refuse("p").run();
    assert_eq!(rig.run_for(Duration::from_secs(5)), NOTHING);
    refuse_first_write(&mut rig);
    assert_eq!(rig.run(), ["bind p n"]);
}

#[test]
fn a_binding_does_not_wait_for_post_bind() {
    let mut rig = counting();
    assert_eq!(rig.apply([node("m", 1), pod("r", "1")]).run(), ["bind r m"]);
}

#[test]
fn unreserve_writes_only_with_its_grant() {
    let after_refusal = |access: &str| {
        let config = config(&format!(
            "config: {{writes: true}}, access: {{{access}: [v1/ConfigMap]}}"
        ));
        let mut rig = Files::new(&config, &[("W", warden())]).rig();
        rig.apply([node("n", 1), pod("p", "1")]).run();
        rig.refuse("p")
            .run()
            .contains(&"create ConfigMap default/left-n".into())
    };
    assert!(after_refusal("create"));
    assert!(!after_refusal("write"));
}

/// Two pods are bound, and the first of their writes to the tally is on its way.
fn counting() -> Rig {
    let mut rig = rig("config: {writes: true}");
    rig.apply([
        node("n", 2),
        map("tally", json!({})),
        pod("p", "1"),
        pod("q", "1"),
    ])
    .run();
    rig.confirm("p");
    rig.confirm("q");
    assert_eq!(rig.run(), ["write ConfigMap default/tally"]);
    rig
}

#[test]
fn writes_to_one_object_take_turns_and_pass_their_versions_on() {
    let mut rig = counting();
    let id = rig.writing.remove(0);
    rig.send(Event::Written(id, Ok(vec![7])));
    assert_eq!(rig.run(), ["write ConfigMap default/tally"]);
    assert_eq!(rig.versions_named, ["1", "7"].map(|it| Some(it.into())));
}

#[test]
fn post_bind_is_called_again_after_a_conflict_and_not_for_ever() {
    let mut rig = counting();
    let mut failures = 0;
    while let Some(id) = rig.writing.pop() {
        failures += 1;
        assert!(failures <= 12, "it never gives up");
        rig.send(Event::Written(
            id,
            Err(WriteFailure {
                landed: Vec::new(),
                read_back: None,
                cause: "conflict".into(),
            }),
        ));
        rig.run_for(Duration::from_secs(60));
    }
    assert_eq!(failures, 12, "each of the two calls is tried six times");
}
