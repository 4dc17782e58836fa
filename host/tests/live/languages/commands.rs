//! `plugin new`, `build` and `check`, beyond the tutorial.

use std::fs;

use berth_tests::guests::{assemble, handwritten};
use berth_tests::{Process, eventually};

use super::Desk;
use crate::site::succeed;

fn scoring(body: &str) -> String {
    format!(
        "#define _DEFAULT_SOURCE\n#include <stdio.h>\n#include <stdlib.h>\n#include <time.h>\n#include <unistd.h>\n#include \"berth/berth.h\"
        static const char *configure(void) {{ berth_reads(\"node:metadata.name\"); return NULL; }}
        static double score(berth_node node) {{ {body} }}
        const berth_plugin berth_this_plugin = {{.configure = configure, .score = score}};"
    )
}

#[test]
fn a_watch_builds_at_each_save_and_a_broken_save_leaves_the_last_module() {
    let desk = Desk::new();
    succeed(&mut desk.berth(&["plugin", "new", "My.Rule", "--lang=c"]));
    // On a new machine zig first compiles its C library, which can outlast any wait for the log.
    succeed(&mut desk.berth(&["plugin", "build", "My.Rule"]));
    let mut watch = Process::start(
        &mut desk.berth(&["plugin", "build", "My.Rule", "--out=My.Rule/out", "--watch"]),
        &desk.path("log"),
    );
    watch.wait_for_log("Wrote", 1);
    let module = || fs::read(desk.path("My.Rule/out/My.Rule.wasm")).unwrap();
    let first = module();
    fs::write(desk.path("My.Rule/plugin.c"), "broken").unwrap();
    watch.wait_for_log("the last module stays", 1);
    assert_eq!(module(), first);

    let check = || desk.berth(&["plugin", "check", "My.Rule/out/My.Rule.wasm", "--nodes=4"]);
    let save = |body| {
        let before = module();
        fs::write(desk.path("My.Rule/plugin.c"), scoring(body)).unwrap();
        eventually("the build", || (module() != before).then_some(()));
    };
    save("static int calls; return calls++ % 100;");
    assert!(
        Desk::failure(&mut check()).contains("changes with a fresh instance and split batches")
    );
    save("return berth_node_label(node, \"zone\") != NULL;");
    assert!(
        Desk::failure(&mut check())
            .contains("it read node:metadata.labels[zone], which it does not declare")
    );
    save("return time(0) > 0;");
    assert!(succeed(&mut check()).contains("it reads the system's clock"));
    save(
        "long start = time(0); sleep(3600); printf(\"%d %d %ld\", !fopen(\"plugin.c\", \"r\"), !getenv(\"PATH\"), (long)time(0) - start); exit(3);",
    );
    let output = check().output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(
        log.contains("text=\"1 1 3600\"") && log.contains("exited with status 3"),
        "{log}"
    );
}

#[test]
fn each_kind_of_misfit_is_told_what_to_do() {
    let desk = Desk::new();
    let filter = |imports: &str, version: &str| {
        assemble(&format!(
            r#"(module {imports} (memory (export "memory") 1)
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 8))
            (func (export "berth:plugin/filter@{version}#filter") (param i32 i32) (result i32) (i32.const 0)))"#
        ))
    };
    let command = r#"(component (core module $m (func (export "f"))) (core instance $i (instantiate $m))
        (func $f (canon lift (core func $i "f"))) (instance $run (export "run" (func $f))) (export "wasi:cli/run@0.2.0" (instance $run)))"#;
    for (wasm, advice) in [
        (
            b"#!/bin/sh".to_vec(),
            "it is not a wasm file; `berth plugin build` makes one",
        ),
        (
            assemble(command),
            "but wasi:cli/run@0.2.0; it is built for another world. `berth plugin new`",
        ),
        (
            assemble(r#"(module (func (export "_start")))"#),
            "but _start; it is built for another world",
        ),
        (
            filter("", "0.2.0"),
            "built for berth:plugin@0.2.0, and this Berth has 0.1.0; upgrade Berth",
        ),
        (
            filter(
                r#"(import "berth:plugin/nodes@0.1.3" "future" (func))"#,
                "0.1.0",
            ),
            "berth:plugin@0.1.3",
        ),
        (
            filter(r#"(import "env" "curl" (func))"#, "0.1.0"),
            "does not provide: env.curl. A plugin may import",
        ),
        (
            filter(
                r#"(import "berth:plugin/nodes@0.1.0" "labels" (func))"#,
                "0.1.0",
            ),
            "labels",
        ),
        (
            assemble(
                r#"(module (import "k8s.io/scheduler" "currentPod" (func)) (func (export "filter")))"#,
            ),
            "docs/porting.md",
        ),
        (handwritten("filter", "unreachable"), "failed in filter"),
    ] {
        fs::write(desk.path("Rule.wasm"), wasm).unwrap();
        let message =
            Desk::failure(&mut desk.berth(&["plugin", "check", "Rule.wasm", "--nodes=3"]));
        assert!(
            message.starts_with("error: Rule.wasm: ") && message.contains(advice),
            "{message}"
        );
    }
}

#[test]
fn with_no_tools_a_build_says_what_to_install() {
    let desk = Desk::new();
    for (language, advice) in [
        ("rust", "rustup target add wasm32-unknown-unknown"),
        ("go", "Go 1.25 or later"),
        ("python", "pip install componentize-py==0.25.1"),
        ("js", "npm install --global componentize-qjs@0.5.0"),
        ("c", "Zig 0.15 or later"),
    ] {
        succeed(&mut desk.berth(&["plugin", "new", language, "--lang", language]));
        let message = Desk::failure(
            desk.berth(&["plugin", "build", language])
                .env("PATH", "")
                .env("BERTH_CACHE", "empty"),
        );
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn on_a_terminal_it_asks_before_it_installs() {
    let desk = Desk::new();
    succeed(&mut desk.berth(&["plugin", "new", "rule", "--lang=js"]));
    let refuse = "import os, pty, subprocess
user, terminal = pty.openpty()
os.write(user, b'n\\n')
subprocess.run(['berth', 'plugin', 'build', 'rule'], stdin=terminal, stderr=subprocess.STDOUT)";
    let output = succeed(
        desk.command("python3", &["-c", refuse])
            .env("BERTH_CACHE", "empty"),
    );
    assert!(
        output.contains("? [Y/n]")
            && output.contains("you chose not to")
            && !desk.path("empty").exists(),
        "{output}"
    );
}

#[test]
fn an_authors_files_are_never_overwritten() {
    let desk = Desk::new();
    fs::create_dir_all(desk.path("rule/berth")).unwrap();
    fs::write(desk.path("rule/plugin.c"), "mine").unwrap();
    assert!(
        Desk::failure(&mut desk.berth(&["plugin", "new", "rule", "--lang=c"]))
            .contains("is not empty")
    );
    assert!(
        Desk::failure(&mut desk.berth(&["plugin", "build", "rule"]))
            .contains("holds something else")
    );
    assert!(
        Desk::failure(&mut desk.berth(&["plugin", "new", "a\"b", "--lang=c"]))
            .contains("only letters")
    );
    assert!(
        Desk::failure(&mut desk.berth(&["plugin", "build", "."]))
            .contains("`berth plugin new` starts a plugin")
    );
}
