//! The live page in a real browser, and who may see it.

use std::fs;
use std::process::Command;

use berth_tests::gangs::{self, Flavour};
use berth_tests::guests::{REJECT_ALL, handwritten, probe};
use berth_tests::objects::{Extend, ZONE, node, pod};
use berth_tests::{Browser, Process, free_port, web};
use serde_json::json;

use crate::site::Site;

const MARKUP: &str = "<img src=x onerror=document.title=1>";

#[test]
fn the_page_follows_a_scheduler_and_keeps_messages_as_text() {
    let site = Site::new();
    gangs::install_definitions(site.api());
    site.install("Next", &handwritten("filter", REJECT_ALL));
    site.configure(
        "plugins: {extends: default, autoload: true, filter: [{name: CapacityScheduling}]}
pluginsConfig: [{name: Next, mode: shadow}]",
    );
    site.api().create_all([
        node("a", 4).label(ZONE, "east"),
        node("b", 2).label(ZONE, "west"),
        gangs::quota("default", 40, 50),
    ]);
    let (berth, server) = site.with_dashboard(&[]);
    let page = Browser::visit(&format!("http://{server}/"), false);
    page.wait_for("#pending", "No pod is pending.");
    page.evaluate("window.isFirstLoad = true");

    site.api().create_all([
        pod("web", "3"),
        pod("big-1", "9"),
        pod("big-2", "9"),
        pod("db", "1").mounting(MARKUP),
    ]);
    site.api().create_all(Flavour::Plugins.gang("job", 9));
    page.wait_for("#totals", "2 nodes, 1 pod placed, 12 pending");
    let cause = page.wait_for(".cause", "2\n0/2 nodes are available: 2 Insufficient cpu");
    assert!(
        cause.contains("default/big-1") && cause.contains("default/big-2"),
        "{cause}"
    );
    page.wait_for(".cause", MARKUP);
    page.wait_for("#gangs tr", "3 of 9 fit");
    page.wait_for("#quotas tr", "default\tcpu\t3\t40\t50");
    page.wait_for("#plugins tr", "Disagrees with 1 of");
    let cells = "[...document.querySelectorAll('#nodes .cell')]";
    assert_eq!(
        page.evaluate(&format!("{cells}.map(it => it.title)")),
        json!(["a: 3 of 4 cpu", "b: 0 of 2 cpu"])
    );
    assert_eq!(
        page.evaluate(&format!(
            "new Set({cells}.map(it => getComputedStyle(it).backgroundColor)).size"
        )),
        2
    );

    page.type_in("#search", "db");
    page.wait_for("#decisions", MARKUP);
    page.type_in("#search", "\u{e003}\u{e003}web");
    let decision = page.wait_for("#decisions article", "Placed on a");
    assert!(
        decision.contains("Insufficient cpu")
            && decision.contains("The shadow Next would choose no node"),
        "{decision}"
    );

    site.install("Rule", probe());
    page.wait_for(
        "#plugins tr:nth-child(2)",
        &berth_plugin::digest(probe())[7..19],
    );
    site.install("Rule", b"not wasm");
    page.wait_for("#plugins tr", "it is not a wasm file");
    assert_eq!(
        page.evaluate("[window.isFirstLoad, document.title, document.images.length]"),
        json!([true, "Berth", 0])
    );
    assert_eq!(
        page.evaluate("document.documentElement.scrollWidth <= innerWidth"),
        true
    );
    drop(berth);
    page.wait_for("#alerts", "this page is out of date");
}

#[test]
fn it_only_reads_and_needs_tokens_unless_it_is_on_loopback() {
    let site = Site::new();
    let client = web::client().build().unwrap();
    let status = |request| web::send(request).unwrap().status;
    let refused = site
        .berth(&["run", "--dashboard=0.0.0.0:0"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("give --token-file"));

    let (berth, server) = site.with_dashboard(&[]);
    let url = format!("http://{server}/");
    assert_eq!(status(client.get(&url)), 200);
    assert_eq!(status(client.post(format!("{url}plugins"))), 404);
    assert_eq!(
        status(client.get(&url).header("host", "shop.example.com")),
        403
    );
    assert_eq!(berth.get("/decisions?pod=a/b").status, 404);

    fs::write(site.path("tokens"), "secret\n").unwrap();
    let (_berth, server) = site.with_dashboard(&["--token-file=tokens"]);
    for route in [
        "",
        "page/status",
        "page/overview",
        "plugins",
        "decisions?pod=a/b",
        "explain/pods",
    ] {
        let get = || client.get(format!("http://{server}/{route}"));
        let requests = [
            get(),
            get().bearer_auth("wrong"),
            get().bearer_auth("secret"),
            get().basic_auth("me", Some("secret")),
        ];
        assert_eq!(requests.map(status), [401, 401, 200, 200], "{route}");
    }
    let list = ["plugin", "list", "--server", &server];
    assert!(
        String::from_utf8_lossy(&site.berth(&list).output().unwrap().stderr)
            .contains("give --token-file")
    );
    assert!(
        site.output(&[&list[..], &["--token-file=tokens"]].concat())
            .contains("NodeResourcesFit")
    );
}

#[test]
fn the_demo_shows_a_module_taking_over_in_the_dark() {
    let folder = tempfile::tempdir().unwrap();
    let server = format!("127.0.0.1:{}", free_port());
    let mut script = Command::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../config/demo/dashboard.sh"
    ));
    script
        .args([env!("CARGO_BIN_EXE_berth"), &server])
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let mut demo = Demo(Process::start(&mut script, &folder.path().join("log")));
    demo.0.wait_for_log("Ctrl-C ends the demo", 1);
    let page = Browser::visit(&format!("http://{server}/"), true);
    page.wait_for("#gangs", "running");
    assert_eq!(
        page.evaluate("getComputedStyle(document.body).backgroundColor"),
        "rgb(18, 22, 27)"
    );
    let map = "[...document.querySelectorAll('#nodes .cell')].map(it => it.title)";
    let before = page.evaluate(map);

    let log = demo.0.log();
    let copy = log
        .lines()
        .find(|line| line.trim_start().starts_with("cp "))
        .unwrap();
    assert!(
        Command::new("sh")
            .args(["-c", copy])
            .status()
            .unwrap()
            .success()
    );
    page.wait_for("#plugins tr", "NodePrice");
    berth_tests::eventually("the pods to move", || {
        (page.evaluate(map) != before).then_some(())
    });
}

/// Killing the script would leave its simulator running.
struct Demo(Process);

impl Drop for Demo {
    fn drop(&mut self) {
        self.0.terminate();
        self.0.wait();
    }
}
