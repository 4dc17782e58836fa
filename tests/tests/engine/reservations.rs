//! What ends a reservation early, what does not, and where its pod goes next.

use std::fs;
use std::time::Duration;

use berth_cluster::{Kind, Unavailable};
use berth_pipeline::{Engine, Event};
use berth_tests::guests::probe;
use berth_tests::objects::{Extend, node, object, pod};
use serde_json::{Value, json};

use crate::rig::{Files, Rig};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const LEDGER: &str = "{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: P, access: {write: [v1/ConfigMap]},
    config: {usesLedger: true, writesTwice: true, reads: ['objects:v1/ConfigMap']}}]}";

fn class() -> Value {
    object(
        "storage.k8s.io/v1/StorageClass",
        "disks",
        json!({"provisioner": "disk", "volumeBindingMode": "WaitForFirstConsumer"}),
    )
}

fn claim() -> Value {
    object(
        "v1/PersistentVolumeClaim",
        "data",
        json!({"metadata": {"namespace": "default"}, "spec": {"storageClassName": "disks"}}),
    )
}

fn land_writes(rig: &mut Rig, versions: &[u64]) {
    let id = rig.writing.remove(0);
    rig.send(Event::Written(id, Ok(versions.to_vec())));
}

/// Lets the pod be attempted, and shows its claim with the node that it chose, which is returned.
fn select_node(rig: &mut Rig) -> &'static str {
    assert_eq!(
        rig.run_for(Duration::from_secs(11)).last().unwrap(),
        "write PersistentVolumeClaim default/data"
    );
    let node = if rig.cpu_on("a") > 0 { "a" } else { "b" };
    land_writes(rig, &[0]);
    assert_eq!(
        rig.apply([claim().annotation(SELECTED_NODE, node)]).run(),
        [""; 0]
    );
    node
}

/// `p` waits on `a` for its volume to be made. The node `b` scores a little less.
fn provisioning() -> Rig {
    let mut rig = Rig::new();
    rig.apply([
        node("a", 101),
        node("b", 100),
        class(),
        claim(),
        pod("p", "9").mounting("data"),
    ]);
    assert_eq!(select_node(&mut rig), "a");
    rig
}

#[test]
fn the_node_on_which_provisioning_failed_goes_last() {
    let mut rig = provisioning();
    for expected in ["b", "a", "b", "a"] {
        rig.apply([claim()]);
        assert_eq!(select_node(&mut rig), expected);
    }
}

#[test]
fn the_node_on_which_a_binding_or_a_write_failed_goes_last() {
    let mut rig = Rig::new();
    assert_eq!(
        rig.apply([node("a", 9), node("b", 8), pod("p", "1")]).run(),
        ["bind p a"]
    );
    assert_eq!(
        rig.refuse("p").run_for(Duration::from_secs(2)),
        ["fail p: refused", "bind p b"]
    );

    let mut rig = Rig::new();
    rig.apply([
        node("a", 9),
        node("b", 8),
        class(),
        claim(),
        pod("p", "1").mounting("data"),
    ])
    .run();
    let id = rig.writing.remove(0);
    rig.send(Event::Written(id, Err("denied".into())));
    assert_eq!(select_node(&mut rig), "b");
}

#[test]
fn each_change_that_dooms_a_wait_ends_it_at_once() {
    let tainted =
        node("a", 101).spec(json!({"taints": [{"key": "repair", "effect": "NoSchedule"}]}));
    let deleting = claim()
        .annotation(SELECTED_NODE, "a")
        .with(json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    let forbidden = || {
        Event::Unavailable(
            Kind::parse("v1/PersistentVolumeClaim").unwrap(),
            Unavailable::Forbidden,
        )
    };
    type Change<'a> = &'a dyn Fn(&mut Rig);
    let changes: [(Change, &str); 7] = [
        (&|rig| _ = rig.delete(node("a", 1)), "node a was deleted"),
        (
            &|rig| _ = rig.apply([tainted.clone()]),
            "node a no longer fits: node(s) had untolerated taint",
        ),
        (
            &|rig| _ = rig.apply([node("a", 8)]),
            "node a no longer fits: Insufficient cpu",
        ),
        (
            &|rig| _ = rig.apply([pod("other", "95").on("a")]),
            "node a no longer fits: Insufficient cpu",
        ),
        (
            &|rig| _ = rig.delete(class()),
            "StorageClass disks does not exist",
        ),
        (
            &|rig| _ = rig.apply([deleting.clone()]),
            "PersistentVolumeClaim default/data is being deleted",
        ),
        (
            &|rig| rig.send(forbidden()),
            "the pod waited for PersistentVolumeClaim default/data, whose kind is no longer watched",
        ),
    ];
    for (change, cause) in changes {
        let mut rig = provisioning();
        change(&mut rig);
        let commands = rig.run();
        assert!(
            commands
                .first()
                .is_some_and(|it| it.starts_with(&format!("fail p: {cause}"))),
            "{cause}: {commands:?}"
        );
        assert!(
            rig.engine
                .core()
                .cluster()
                .placements()
                .all(|it| &*it.pod.name != "p")
        );
    }
    let harmless = [node("a", 50).label("rack", "7"), pod("other", "1").on("a")];
    assert_eq!(provisioning().apply(harmless).run(), [""; 0]);
}

fn bound_claim() -> Value {
    claim()
        .annotation(SELECTED_NODE, "a")
        .annotation("pv.kubernetes.io/bind-completed", "yes")
        .spec(json!({"volumeName": "made"}))
}

#[test]
fn a_claim_that_is_seen_bound_before_its_volume_goes_on_waiting() {
    let mut rig = provisioning();
    assert_eq!(
        rig.apply([bound_claim()]).run_for(Duration::from_secs(5)),
        [""; 0]
    );
    assert_eq!(
        rig.apply([object("v1/PersistentVolume", "made", json!({}))])
            .run(),
        ["bind p a"]
    );

    let commands = provisioning()
        .apply([bound_claim()])
        .run_for(Duration::from_secs(600));
    assert!(
        commands[0].starts_with("fail p: node a no longer fits")
            && commands[0].contains("non-existent pv"),
        "{commands:?}"
    );
}

#[test]
fn a_gpu_that_another_scheduler_takes_during_a_wait_is_chosen_anew() {
    let config =
        "plugins: {extends: default, filter: [{name: GpuShare}], reserve: [{name: GpuShare}]}";
    let mut rig = Files::new(config, &[]).rig();
    let sharing = |name| pod(name, "1").annotation("berth.dev/gpu-share", "0.6");
    let gpus = json!({"status": {"allocatable": {"nvidia.com/gpu": "2"}}});
    rig.apply([
        node("a", 9).with(gpus),
        class(),
        claim(),
        sharing("p").mounting("data"),
    ]);
    select_node(&mut rig);
    rig.apply([sharing("other")
        .annotation("berth.dev/gpu-device", "0")
        .on("a")]);
    let made = object("v1/PersistentVolume", "made", json!({}));
    assert_eq!(rig.apply([made, bound_claim()]).run(), ["bind p a"]);
    assert_eq!(
        rig.bindings["p"].annotations,
        [("berth.dev/gpu-device".into(), "1".into())]
    );
}

#[test]
fn a_node_whose_binding_failed_is_tried_again_once_reserve_has_refused_the_others() {
    let config = "{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: P, config: {refuses: [b, c, d], reads: ['pod:spec']}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    rig.apply([pod("p", "1")]).run();
    rig.apply([node("a", 9), node("b", 1), node("c", 1), node("d", 1)])
        .run();
    assert_eq!(
        rig.refuse("p")
            .run_for(Duration::from_secs(20))
            .last()
            .unwrap(),
        "bind p a"
    );
}

fn ledger(version: u64, data: Value) -> Value {
    object(
        "v1/ConfigMap",
        "ledger",
        json!({"metadata": {"namespace": "default", "resourceVersion": version.to_string()}, "data": data}),
    )
}

/// The pod's two writes to the ledger are in flight.
fn writing() -> (Files, Rig) {
    let mut files = Files::new(LEDGER, &[("P", probe())]);
    let mut rig = files.rig();
    assert_eq!(
        rig.apply([node("a", 4), ledger(1, json!({})), pod("p", "1")])
            .run()
            .len(),
        1
    );
    (files, rig)
}

fn ledger_data(rig: &Rig) -> Value {
    let objects = rig.engine.core().cluster().objects();
    let ledger = objects.get("v1/ConfigMap", "default", "ledger").unwrap();
    serde_json::from_str(&ledger.field("data").unwrap()).unwrap()
}

#[test]
fn each_overlay_lasts_until_its_own_write_is_seen() {
    let both = json!({"node": "a", "second": "yes"});
    for answered_after in 0..4 {
        let (_files, mut rig) = writing();
        let echoes = [
            ledger(2, json!({"node": "a"})),
            ledger(3, both.clone()),
            ledger(4, json!({"node": "other"})),
        ];
        for (seen, echo) in echoes.into_iter().enumerate() {
            if seen == answered_after {
                land_writes(&mut rig, &[2, 3]);
            }
            assert_eq!(
                ledger_data(&rig),
                both,
                "answered after {answered_after}, with {seen} seen"
            );
            rig.apply([echo]);
        }
        if answered_after == 3 {
            land_writes(&mut rig, &[2, 3]);
        }
        assert_eq!(ledger_data(&rig), json!({"node": "other"}));
    }

    // What has landed is so, whatever becomes of the pod.
    let (_files, mut rig) = writing();
    land_writes(&mut rig, &[2, 3]);
    assert_eq!(ledger_data(rig.delete(pod("p", "1"))), both);
}

#[test]
fn a_reload_that_drops_what_a_wait_rests_on_ends_it_at_once() {
    for (config, expected) in [
        (
            "{}",
            "fail p: the pod waited for ConfigMap default/ledger, whose kind is no longer watched",
        ),
        (
            "schedulerName: other",
            "fail p: the profile berth was removed",
        ),
    ] {
        let (mut files, mut rig) = writing();
        land_writes(&mut rig, &[2, 3]);
        fs::write(files.path("berth.yaml"), config).unwrap();
        rig.send(Event::Reloaded(files.loader.reload().unwrap()));
        assert_eq!(rig.run()[0], expected);
    }
}

#[test]
fn a_pod_that_needs_a_kind_which_the_server_lacks_says_so() {
    let config = "{plugins: {autoload: true}, pluginsConfig: [{name: P, access: {read: [example.com/v1/Gate]},
        config: {gate: example.com/v1/Gate, reads: ['objects:example.com/v1/Gate']}}]}";
    let mut rig = Files::new(config, &[("P", probe())]).rig();
    rig.send(Event::Unavailable(
        Kind::parse("example.com/v1/Gate").unwrap(),
        Unavailable::Absent,
    ));
    assert_eq!(
        rig.apply([node("a", 1), pod("p", "1")]).run(),
        [
            "reject p: 0/1 nodes are available: the gate is shut. The API server has no kind example.com/v1/Gate."
        ]
    );
}
