//! What `simulate` and `explain` say of gangs, and the configurations that name them.

use std::process::Command;

use berth_tests::gangs::Flavour;
use berth_tests::objects::{Extend, node, pod};
use serde_json::json;

use crate::config::checked;
use crate::decisions::run;
use crate::support::{BERTH, Outcome, checkout, placements};

const API: Flavour = Flavour::Plugins;

#[test]
fn the_demo_starts_one_job_whole_in_one_rack() {
    let mut demo = Command::new(checkout("config/demo/gang.sh"));
    let outcome = Outcome::of(
        demo.arg(BERTH)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")),
    );
    let steps: Vec<_> = outcome.success().split("\n== ").skip(1).collect();
    assert!(steps[0].contains("12 placed"), "{}", steps[0]);
    assert!(
        steps[1].contains("6 placed") && !steps[1].contains("gpu-1"),
        "{}",
        steps[1]
    );
    assert!(
        steps[1].contains("of 16 fit; ") && steps[1].contains(" lack nvidia.com/gpu"),
        "{}",
        steps[1]
    );
}

#[test]
fn both_commands_speak_of_the_whole_gang() {
    let message = "Gang default/job: 2 of 3 fit; 1 lack cpu. For the next pod, 0/1 nodes are available: 1 Insufficient cpu.";
    for api in [Flavour::Kubernetes, Flavour::Plugins, Flavour::Volcano] {
        let objects = [vec![node("a", 2)], api.gang("job", 3)].concat();
        let expected =
            Vec::from_iter((0..3).map(|number| format!("default/job-{number}: {message}")));
        assert_eq!(
            placements(&run(&["simulate", "-o", "json"], objects.clone())),
            expected
        );
        let explained = run(&["explain", "-o", "json"], objects).json();
        assert_eq!(
            (
                &explained[0]["message"],
                &explained[0]["nodes"][0]["feasible"]
            ),
            (&json!(message), &json!(true))
        );
    }
    let explained = run(
        &["explain", "-o", "json"],
        [vec![node("a", 1), node("b", 1)], API.gang("job", 2)].concat(),
    )
    .json();
    assert!(explained[0]["node"].is_string() && explained[0]["node"] != explained[1]["node"]);
}

#[test]
fn a_simulated_gang_preempts_and_is_placed() {
    let urgent = API
        .gang("job", 2)
        .into_iter()
        .map(|it| it.spec(json!({"priority": 1})));
    let cluster = [node("a", 2), pod("low", "2").on("a")];
    let simulated = run(
        &["simulate", "-o", "json"],
        cluster.into_iter().chain(urgent),
    );
    assert_eq!(
        placements(&simulated),
        ["default/job-0 a", "default/job-1 a"]
    );
    assert_eq!(
        simulated.json()["placements"][0]["victims"],
        json!(["default/low"])
    );
}

#[test]
fn a_group_that_cannot_be_read_says_where() {
    let objects = [
        node("a", 2),
        API.group("job", 1).spec(json!({"minMember": "two"})),
        API.member("job", 0),
    ];
    let placed = placements(&run(&["simulate", "-o", "json"], objects));
    assert!(
        placed[0].contains("its PodGroup cannot be read: spec.minMember: invalid type"),
        "{placed:?}"
    );
}

#[test]
fn the_configurations_of_scheduler_plugins_load() {
    let start = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nleaderElection: {leaderElect: false}\nprofiles:\n- plugins:\n";
    let both = "{enabled: [{name: Coscheduling}, {name: CapacityScheduling}]}";
    let alone = "{enabled: [{name: Coscheduling}], disabled: [{name: '*'}]}";
    let chooser = "{enabled: [{name: CapacityScheduling}], disabled: [{name: '*'}]}";
    for plugins in [
        format!("    multiPoint: {both}\n    queueSort: {alone}\n    postFilter: {chooser}"),
        format!(
            "    preFilter: {both}\n    postFilter: {both}\n    reserve: {both}\n    permit: {alone}"
        ),
    ] {
        let (rows, warnings) = checked(&format!("{start}{plugins}"));
        assert_eq!(warnings, "");
        for point in [" filter ", " postFilter DefaultPreemption, "] {
            assert!(
                rows.iter()
                    .any(|row| row.contains(point) && row.contains("CapacityScheduling")),
                "{rows:?}"
            );
        }
    }
}
