//! The queue, the order of calls, the result cache and reservations.

use std::time::Duration;

use berth_pipeline::{Engine, Event, Options};
use berth_tests::guests::probe;
use berth_tests::objects::{Extend, node, object, pod};
use serde_json::{Value, json};

use crate::rig::{Files, Rig, take_calls};

fn nodes() -> [Value; 3] {
    ["a", "b", "c"].map(|name| node(name, 4))
}

/// A profile of one probe at every point, with further settings.
fn probed(settings: &str) -> Files {
    Files::new(
        &format!("{{plugins: {{autoload: true}}, pluginsConfig: [{{name: P, {settings}}}]}}"),
        &[("P", probe())],
    )
}

fn calls_of(word: &str) -> Vec<String> {
    take_calls()
        .into_iter()
        .filter(|call| call.contains(word))
        .collect()
}

#[test]
fn pods_go_by_priority_then_by_arrival_and_gated_or_foreign_ones_wait() {
    let mut rig = Rig::new();
    let gated = pod("gated", "1").spec(json!({"schedulingGates": [{"name": "wait"}]}));
    let foreign = pod("foreign", "1").spec(json!({"schedulerName": "other"}));
    rig.apply([
        node("a", 4),
        gated,
        foreign,
        pod("z", "1"),
        pod("y", "1"),
        pod("urgent", "1").spec(json!({"priority": 9})),
    ]);
    assert_eq!(rig.run(), ["bind urgent a", "bind z a", "bind y a"]);
    assert_eq!(rig.apply([pod("gated", "1")]).run(), ["bind gated a"]);
}

#[test]
fn each_preparation_runs_once_and_each_batch_is_one_call() {
    let mut rig = probed("config: {favourite: b}").rig();
    assert_eq!(
        rig.apply(nodes()).apply([pod("p", "1")]).run(),
        ["bind p b"]
    );
    assert_eq!(
        take_calls(),
        [
            "P: pre-filter p",
            "P: filter 3",
            "P: pre-score p",
            "P: score 3",
            "P: reserve p b"
        ]
    );
    assert_eq!(
        rig.bindings["p"].annotations,
        [("example.com/probe".to_owned(), "b".to_owned())]
    );
}

#[test]
fn weights_decide_between_plugins() {
    for (weight, expected) in [(3, "bind p a"), (1, "bind p b"), (-1, "bind p b")] {
        let config = format!(
            "{{plugins: {{score: [{{name: A, weight: {weight}}}, {{name: B, weight: 2}}]}},
              pluginsConfig: [{{name: A, config: {{favourite: a}}}}, {{name: B, config: {{favourite: b}}}}]}}"
        );
        let mut rig = Files::new(&config, &[("A", probe()), ("B", probe())]).rig();
        assert_eq!(rig.apply(nodes()).apply([pod("p", "1")]).run(), [expected]);
    }
}

#[test]
fn a_plugin_is_asked_again_only_about_nodes_whose_declared_parts_changed() {
    for (reads, result_cache, expected) in [
        (
            "['node:requested']",
            true,
            &["P: filter 3", "P: filter 1"][..],
        ),
        ("['node:requested']", false, &["P: filter 3", "P: filter 3"]),
        ("[]", true, &["P: filter 3", "P: filter 3"]),
    ] {
        let options = Options {
            seed: 1,
            result_cache,
        };
        let mut rig = probed(&format!("config: {{reads: {reads}}}")).rig_with(options);
        // The probe reads the pod's name, so a namesake is of the same class.
        let namesake = |uid: &str| pod("p", "1").with(json!({"metadata": {"uid": uid}}));
        rig.apply(nodes()).apply([namesake("1")]).run();
        rig.delete(node("c", 4))
            .apply([node("c", 4), namesake("2")])
            .run();
        assert_eq!(calls_of(": filter"), expected, "{reads} {result_cache}");
    }
}

#[test]
fn a_refusal_unreserves_in_reverse_order_and_the_next_best_node_is_tried() {
    let config = "{plugins: {score: [{name: A}], reserve: [{name: A}, {name: B}, {name: C}]},
        pluginsConfig: [{name: A, config: {favourite: a}}, {name: C, config: {refuses: [a]}}]}";
    let mut rig = Files::new(config, &[("A", probe()), ("B", probe()), ("C", probe())]).rig();
    assert_eq!(
        rig.apply([node("a", 4), node("b", 4), pod("p", "1")]).run(),
        ["bind p b"]
    );
    let on_a = [
        "A: reserve p a",
        "B: reserve p a",
        "B: unreserve p a",
        "A: unreserve p a",
    ];
    assert_eq!(
        calls_of("reserve"),
        [
            &on_a[..],
            &["A: reserve p b", "B: reserve p b", "C: reserve p b"]
        ]
        .concat()
    );
    assert_eq!((rig.cpu_on("a"), rig.cpu_on("b")), (0, 1000));
}

#[test]
fn nodes_beyond_the_candidates_get_their_turn_after_a_backoff() {
    let config = "{commitCandidateNodes: 1, plugins: {autoload: true}, pluginsConfig: [{name: P, config: {favourite: a, refuses: [a]}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    rig.apply([node("a", 4), node("b", 4), pod("p", "1")]);
    assert_eq!(
        rig.run(),
        ["reject p: 0/2 nodes are available: 1 node(s) were refused."]
    );
    assert_eq!(rig.run_for(Duration::from_secs(1)), ["bind p b"]);
}

#[test]
fn a_pod_that_every_node_refuses_comes_to_rest() {
    let mut rig = probed("config: {refuses: [a, b, c], reads: ['node:spec']}").rig();
    let commands = rig
        .apply(nodes())
        .apply([pod("p", "1")])
        .run_for(Duration::from_secs(60));
    assert_eq!(
        commands,
        ["reject p: 0/3 nodes are available: 3 node(s) were refused."]
    );
    assert_eq!(rig.engine.stats().queues.unschedulable, 1);
}

#[test]
fn a_reservation_ends_once_however_many_things_end_it() {
    let mut rig = probed("config: {}").rig();
    assert_eq!(rig.apply([node("a", 4), pod("p", "1")]).run(), ["bind p a"]);
    rig.delete(pod("p", "1")).refuse("p").relist_pods([]);
    assert!(rig.run_for(Duration::from_secs(20)).is_empty());
    assert_eq!(
        (calls_of("unreserve"), rig.cpu_on("a")),
        (vec!["P: unreserve p a".to_owned()], 0)
    );

    rig.apply([pod("q", "1")]).run();
    let bound = rig.confirm("q");
    rig.delete(bound);
    assert!(calls_of("unreserve").is_empty());
}

#[test]
fn a_pod_that_someone_else_binds_moves_there() {
    let mut rig = probed("config: {favourite: a}").rig();
    rig.apply(nodes()).apply([pod("p", "1")]).run();
    rig.apply([pod("p", "1").on("b")]);
    assert_eq!(
        (
            rig.cpu_on("a"),
            rig.cpu_on("b"),
            calls_of("unreserve").len()
        ),
        (0, 1000, 1)
    );
}

#[test]
fn an_assumed_pod_keeps_its_room_through_any_wait_and_any_relist() {
    let mut rig = Rig::new();
    assert_eq!(rig.apply([node("a", 1), pod("p", "1")]).run(), ["bind p a"]);
    rig.apply([pod("q", "1")])
        .relist_pods([pod("p", "1").label("edited", "yes"), pod("q", "1")]);
    assert!(
        rig.run_for(Duration::from_secs(3600))
            .iter()
            .all(|command| command.starts_with("reject q"))
    );
}

#[test]
fn a_refused_binding_frees_its_node_for_others_and_the_pod_goes_elsewhere() {
    let mut rig = Rig::new();
    let only_a = pod("q", "1").spec(json!({"nodeSelector": {"kubernetes.io/hostname": "a"}}));
    assert_eq!(
        rig.apply([node("a", 1), pod("p", "1"), only_a]).run()[0],
        "bind p a"
    );
    assert_eq!(
        rig.apply([node("b", 1)]).refuse("p").run(),
        ["fail p: refused", "bind q a"]
    );
    assert_eq!(rig.run_for(Duration::from_secs(1)), ["bind p b"]);
    assert_eq!((rig.cpu_on("a"), rig.cpu_on("b")), (1000, 1000));
}

fn ledger(data: Value) -> Value {
    object(
        "v1/ConfigMap",
        "ledger",
        json!({"metadata": {"namespace": "default"}, "data": data}),
    )
}

/// The pod has reserved, and its write is in flight.
fn writing() -> (Files, Rig) {
    let mut files = probed(
        "config: {usesLedger: true, reads: ['objects:v1/ConfigMap']}, access: {write: [v1/ConfigMap]}",
    );
    let mut rig = files.rig();
    assert_eq!(
        rig.apply([node("a", 4), ledger(json!({})), pod("p", "1")])
            .run(),
        ["write ConfigMap default/ledger"]
    );
    (files, rig)
}

fn ledger_node(rig: &Rig) -> Option<String> {
    rig.engine
        .core()
        .cluster()
        .objects()
        .get("v1/ConfigMap", "default", "ledger")?
        .field("data.node")
        .map(String::from)
}

#[test]
fn a_binding_follows_its_writes_and_waits_even_across_a_reload() {
    let (mut files, mut rig) = writing();
    assert_eq!(
        ledger_node(&rig).as_deref(),
        Some("a"),
        "others see the write at once"
    );
    let reservation_id = rig.writing.remove(0);
    rig.send(Event::Written(reservation_id, Ok(Vec::new())));
    rig.send(Event::Reloaded(files.loader.policy().unwrap()));
    assert!(rig.run_for(Duration::from_secs(30)).is_empty());
    assert_eq!(
        rig.apply([ledger(json!({"ready": "yes"}))]).run(),
        ["bind p a"]
    );
}

#[test]
fn a_failed_write_or_a_timed_out_wait_drops_the_reservation() {
    for (written, expected) in [
        (Err("conflict".into()), "fail p: conflict"),
        (
            Ok(Vec::new()),
            "fail p: timed out waiting for data.ready of ConfigMap default/ledger",
        ),
    ] {
        let (_files, mut rig) = writing();
        let (reservation_id, wait) = (
            rig.writing.remove(0),
            Duration::from_secs(if written.is_ok() { 60 } else { 0 }),
        );
        rig.send(Event::Written(reservation_id, written));
        assert_eq!(rig.run_for(wait), [expected]);
        assert_eq!(
            (
                ledger_node(&rig),
                rig.cpu_on("a"),
                calls_of("unreserve").len()
            ),
            (None, 0, 1)
        );
    }
}

#[test]
fn sampling_scores_a_rotating_share_of_the_feasible_nodes() {
    let config = "{nodesToSampleBp: 5000, plugins: {autoload: true}, pluginsConfig: [{name: P, config: {favourite: d}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    let commands = rig
        .apply(nodes())
        .apply([node("d", 4), pod("p", "1"), pod("q", "1")])
        .run();
    assert!(
        ["bind p a", "bind p b"].contains(&&*commands[0]) && commands[1] == "bind q d",
        "{commands:?}"
    );
    assert_eq!(calls_of(": score"), ["P: score 2", "P: score 2"]);
}

#[test]
fn a_pod_that_is_resized_before_its_binding_is_judged_again() {
    let (_files, mut rig) = writing();
    assert_eq!(
        rig.apply([pod("p", "8")]).run(),
        ["fail p: the pod was resized before it was bound"]
    );
    assert_eq!(rig.cpu_on("a"), 0);
}

#[test]
fn each_wake_of_a_refused_pod_tries_every_node_again() {
    let names: Vec<_> = (0..20).map(|number| format!("n{number}")).collect();
    let mut files = probed(&format!(
        "config: {{refuses: {names:?}, reads: ['node:spec']}}"
    ));
    let mut rig = files.rig();
    rig.apply(names.iter().map(|name| node(name, 4)))
        .apply([pod("p", "1")])
        .run_for(Duration::from_secs(90));
    let config = format!(
        "{{plugins: {{autoload: true}}, pluginsConfig: [{{name: P, config: {{refuses: {:?}}}}}]}}",
        &names[1..]
    );
    std::fs::write(files.path("berth.yaml"), config).unwrap();
    rig.send(Event::Reloaded(files.loader.reload().unwrap()));
    assert_eq!(
        rig.run_for(Duration::from_secs(90)).last().unwrap(),
        "bind p n0"
    );
}
