//! `--fail-on` turns findings into an exit status.

use berth_tests::guests;
use berth_tests::objects::{Extend, list, node, pod};

use super::simulate;
use crate::support::Folder;

#[test]
fn fail_on_gives_the_status_3_only_for_what_it_names_and_still_prints_the_result() {
    let crowded = || [node("a", 1), pod("p", "1"), pod("q", "1")];
    let failed = simulate(crowded(), &["--fail-on=plugin-failure,unschedulable"]);
    assert_eq!(failed.code, Some(3));
    assert_eq!(
        failed.stderr,
        "error: --fail-on found unschedulable pods: 1\n"
    );
    assert!(failed.stdout.contains("Insufficient cpu"));
    simulate(crowded(), &["--fail-on=plugin-failure"]).success();
    let refused = simulate(crowded(), &["--fail-on=moved"]);
    assert!(refused.failure().contains("--against"));

    let status = |other_node, finding| {
        let input = [node("a", 1), other_node, pod("p", "2").on("a")];
        simulate(input, &["--reschedule", "--fail-on", finding]).code
    };
    for (cpus, occurs, other) in [
        (2, "moved", "stopped-fitting"),
        (1, "stopped-fitting", "moved"),
    ] {
        assert_eq!(status(node("b", cpus), occurs), Some(3), "{occurs}");
        assert_eq!(status(node("b", cpus), other), Some(0), "{other}");
    }
}

#[test]
fn a_filter_that_panics_fails_the_check() {
    let folder = Folder::new();
    folder.write(
        "plugins/Broken.wasm",
        guests::handwritten("filter", "unreachable"),
    );
    folder.write("berth.yaml", "plugins: {extends: default, autoload: true}");
    folder.write("in.json", list([node("a", 4), pod("p", "1")]));
    let outcome = folder.berth(&[
        "simulate",
        "-f=in.json",
        "--config=berth.yaml",
        "--plugin-dir=plugins",
        "--fail-on=plugin-failure",
    ]);
    assert_eq!(outcome.code, Some(3), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("plugin failures: "));
}
