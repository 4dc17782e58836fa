//! Misbehaving guests.

use std::time::Duration;

use berth_pipeline::Engine;
use berth_tests::guests::{REJECT_ALL, assemble, handwritten, probe};
use berth_tests::objects::{Extend, node, pod};

use crate::rig::{Files, Rig, take_calls, take_log};

const LOOP: &str = "(loop $ever (br $ever))";

/// Each with its extension point, its body, and a part of the failure's cause.
const GUESTS: [(&str, &str, &str); 19] = [
    ("filter", LOOP, "ran past its time limit"),
    ("filter", "(unreachable)", "unreachable"),
    ("filter", "(call $recurse)", "call stack exhausted"),
    (
        "filter",
        "(drop (i32.load (i32.const -4)))",
        "out of bounds",
    ),
    (
        "filter",
        "(loop $more (drop (memory.grow (i32.const 100))) (br $more))",
        "memory limit of 64 MiB",
    ),
    (
        "filter",
        "(drop (table.grow $table (ref.null func) (i32.const 5000000)))",
        "memory limit of 64 MiB",
    ),
    (
        "filter",
        "(call $reply (i32.const 1) (i32.const 0))",
        "1 verdicts for 2 nodes",
    ),
    (
        "filter",
        "(call $reply (i32.const 8000000) (i32.const 0))",
        "too much data",
    ),
    (
        "filter",
        "(call $reply (i32.const -1) (i32.const 0))",
        "out of bounds",
    ),
    (
        "filter",
        "(i32.store (i32.const 1024) (i32.const 7))",
        "names none of its 0 rejections",
    ),
    (
        "filter",
        "(i32.store (i32.const 0) (i32.const 9))",
        "discriminant",
    ),
    (
        "filter",
        "(call $reply (local.get $nodes) (i32.const 1)) (i32.store (i32.const 132) (i32.const 7))",
        "utf-8",
    ),
    (
        "filter",
        "(call $reply (local.get $nodes) (i32.const 1)) (i32.store (i32.const 68) (i32.const 0))",
        "0 reasons",
    ),
    (
        "filter",
        "(call $text (i32.const 256) (i32.const 6) (i32.const 99) (i32.const 512))",
        "has no value 99",
    ),
    ("score", LOOP, "ran past its time limit"),
    (
        "score",
        "(f64.store (i32.const 1024) (f64.const nan))",
        "the score NaN",
    ),
    (
        "score",
        "(f64.store (i32.const 1032) (f64.const inf))",
        "the score inf",
    ),
    (
        "score",
        "(f64.store (i32.const 1024) (f64.const 100.5))",
        "outside 0 to 100",
    ),
    (
        "score",
        "(call $reply (i32.const 3) (i32.const 0))",
        "3 scores for 2 nodes",
    ),
];

fn rig(wasm: &[u8], settings: &str) -> Rig {
    let config =
        format!("{{plugins: {{autoload: true}}, pluginsConfig: [{{name: Bad, {settings}}}]}}");
    let mut rig = Files::new(&config, &[("Bad", wasm)]).rig();
    rig.apply([node("a", 4), node("b", 4)]);
    rig
}

#[test]
fn every_kind_of_misbehaviour_is_a_failure_that_on_failure_settles() {
    for (point, body, cause) in GUESTS {
        for (on_failure, is_rejected) in [
            ("", point == "filter"),
            ("onFailure: reject", true),
            ("onFailure: skip", false),
        ] {
            let commands = rig(&handwritten(point, body), on_failure)
                .apply([pod("p", "1")])
                .run();
            let expected = if is_rejected {
                format!("fail p: plugin Bad failed in {point}: ")
            } else {
                "bind p".into()
            };
            assert!(
                commands.len() == 1 && commands[0].starts_with(&expected),
                "{body} {on_failure}: {commands:?}"
            );
            let log = take_log();
            assert!(
                log.contains(cause) && (!is_rejected || commands[0].contains(cause)),
                "{body}: {log}"
            );
        }
    }
}

#[test]
fn wasi_opens_no_file_and_no_socket() {
    let imports = r#"(module
        (import "wasi_snapshot_preview1" "fd_prestat_get" (func $folder (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "sock_accept" (func $accept (param i32 i32 i32) (result i32)))"#;
    for call in [
        "(call $folder (i32.const 3) (i32.const 512))",
        "(call $open (i32.const 3) (i32.const 0) (i32.const 256) (i32.const 6) (i32.const 1) (i64.const -1) (i64.const -1) (i32.const 0) (i32.const 512))",
        "(call $accept (i32.const 3) (i32.const 0) (i32.const 512))",
    ] {
        let frame = include_str!("../../guests/frame.wat")
            .replace("(module", imports)
            .replace("POINT", "filter");
        let wasm = assemble(&frame.replace("BODY", &format!("(if {call} (then {REJECT_ALL}))")));
        let commands = rig(&wasm, "").apply([pod("p", "1")]).run();
        assert!(
            commands[0].contains("2 closed"),
            "{call} gave no error: {commands:?}"
        );
    }
}

#[test]
fn a_module_without_a_type_section_is_a_plugin_like_any_other() {
    let commands = rig(&handwritten("filter", REJECT_ALL), "")
        .apply([pod("p", "1")])
        .run();
    assert_eq!(commands, ["reject p: 0/2 nodes are available: 2 closed."]);
}

#[test]
fn a_panic_costs_only_its_pod_which_is_retried_until_it_works() {
    let mut rig = rig(probe(), "config: {panicsOn: poison, only: a}");
    let commands = rig
        .apply([pod("bad", "1").label("poison", "yes"), pod("good", "1")])
        .run();
    assert!(
        commands[0].starts_with("fail bad: plugin Bad failed in pre-filter")
            && commands[1] == "bind good a"
    );
    assert!(
        take_log().contains("poisoned"),
        "the panic's message is logged"
    );

    rig.run_for(Duration::from_secs(26));
    let retries = take_calls()
        .iter()
        .filter(|call| *call == "Bad: pre-filter bad")
        .count();
    assert_eq!(retries, 5, "after 1, 3, 7, 15 and 25 seconds");
    assert_eq!(rig.apply([pod("bad", "1")]).run(), ["bind bad a"]);
}

#[test]
fn after_three_timeouts_a_plugin_is_only_probed() {
    let logs_then_loops = format!("(call $log (i32.const 1) (i32.const 256) (i32.const 6)) {LOOP}");
    let mut rig = rig(
        &handwritten("score", &logs_then_loops),
        "limits: {timeoutMs: 20}",
    );
    let mut calls_for_ten_pods = |round: u32| {
        let commands = rig
            .apply((0..10).map(|number| pod(&format!("p{round}-{number}"), "0")))
            .run_for(Duration::from_secs(1));
        assert_eq!(
            commands
                .iter()
                .filter(|command| command.starts_with("bind"))
                .count(),
            10
        );
        take_calls().len()
    };
    assert_eq!([0, 1, 2, 3].map(&mut calls_for_ten_pods), [3, 1, 0, 1]);
}

#[test]
fn a_flood_of_log_lines_is_cut_short() {
    let flood = "(loop $more (call $log (i32.const 1) (i32.const 1024) (i32.const 5000))
        (br_if $more (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000))))";
    let mut rig = rig(&handwritten("filter", flood), "limits: {timeoutMs: 60000}");
    take_log();
    assert_eq!(rig.apply([pod("p", "1")]).run().len(), 1);
    let log = take_log();
    assert_eq!(log.lines().count(), 201);
    assert!(log.lines().all(|line| line.len() < 2200) && log.contains("dropping log lines"));
}

#[test]
fn an_undeclared_read_is_refused() {
    for (config, read) in [
        ("panicsOn: x", "pod:metadata.labels[x]"),
        ("opensAt: 1", "time"),
        ("gate: v1/Secret", "objects:v1/Secret"),
    ] {
        let commands = rig(
            probe(),
            &format!("config: {{{config}, reads: ['node:spec']}}"),
        )
        .apply([pod("p", "1")])
        .run();
        assert_eq!(
            commands,
            [format!(
                "fail p: plugin Bad failed in pre-filter: it read {read}, which it does not declare"
            )]
        );
    }
}

#[test]
fn a_write_without_a_grant_is_refused() {
    let mut rig = rig(
        probe(),
        "config: {usesLedger: true, reads: ['objects:v1/ConfigMap']}, access: {read: [v1/ConfigMap]}",
    );
    assert_eq!(
        rig.apply([pod("p", "1")]).run(),
        ["fail p: plugin Bad failed in reserve: it may not write v1/ConfigMap"]
    );
}

#[test]
fn a_plugin_that_hoards_columns_fails_alone() {
    let hoard = "(loop $more
        (i32.store (i32.const 512) (i32.add (i32.const 0x61616161)
          (i32.and (i32.mul (local.get $i) (i32.const 0x9e3779b1)) (i32.const 0x0f0f0f0f))))
        (call $values (i32.const 512) (i32.const 4) (i32.const 0) (i32.const 520))
        (local.set $i (i32.add (local.get $i) (i32.const 1)))
        (br $more))";
    let config = "{plugins: {filter: [{name: Bad}, {name: NodeResourcesFit}]},
        pluginsConfig: [{name: Bad, onFailure: skip, limits: {timeoutMs: 60000}}]}";
    let mut rig = Files::new(config, &[("Bad", &handwritten("filter", hoard))]).rig();
    let commands = rig
        .apply([node("a", 9)])
        .apply((0..9).map(|number| pod(&format!("p{number}"), "1")))
        .run();
    assert!(
        commands.len() == 9 && commands.iter().all(|command| command.starts_with("bind")),
        "{commands:?}"
    );
    assert!(
        take_log().contains("too many new columns")
            && rig.engine.core().cluster().column_count() < 1000
    );
}
