//! The cases of gangs in which timing, restarts or the API server's own rules matter.
//!
//! They use Kubernetes' own PodGroup on 1.37, and that of scheduler-plugins before it.

use berth_tests::devices::{allocated_to, claim, class, slice, using};
use berth_tests::gangs::{Flavour, install_definitions, quota};
use berth_tests::objects::{Extend, condition, name_of, node, object, pod};
use berth_tests::{Action, Gate, Process, Proxy, Signal, eventually};
use serde_json::{Value, json};

use crate::site::Site;
use crate::volumes;

fn site(cpus: &[u32]) -> (Site, Flavour) {
    let (plane, api) = Flavour::start_plane();
    let nodes = cpus
        .iter()
        .enumerate()
        .map(|(number, cpus)| node(&format!("n{number}"), *cpus));
    plane.api.create_all(nodes);
    (Site::on(plane), api)
}

/// kube-scheduler's rights do not cover custom resources. The chart's test covers those of the chart.
fn start(site: &Site) -> (Proxy, Process) {
    let proxy = Proxy::before(&site.plane.admin_kubeconfig());
    let berth = site.start_as(&proxy.kubeconfig);
    (proxy, berth)
}

/// The group goes first, since Kubernetes checks a pod against it.
fn create_gang(site: &Site, objects: Vec<Value>) {
    site.api().create(&objects[0]);
    site.api().create_all(objects[1..].to_vec());
}

fn names(pods: &[Value]) -> Vec<&str> {
    pods.iter().map(name_of).collect()
}

#[test]
fn an_api_that_is_installed_later_is_used_and_the_log_says_which_there_are() {
    let site = Site::new();
    let api = Flavour::Volcano;
    site.api()
        .create_all([node("a", 3), api.member("plain", 0)]);
    let (_proxy, mut berth) = start(&site);
    berth.wait_for_log("the server has no PodGroup API", 1);
    assert_eq!(site.bound("plain-0"), "a");

    install_definitions(site.api());
    let group = api
        .group("job", 2)
        .spec(json!({"priorityClassName": "high"}));
    let wait_for = |phase: &str| {
        eventually(phase, || {
            site.api()
                .current(&group)
                .filter(|it| it["status"]["phase"] == phase)
        })
    };
    site.api().create(&group);
    wait_for("Inqueue");
    site.api().create(&api.member("job", 0));
    assert_eq!(
        site.pending("job-0", "1 of 2 pods exist")["reason"],
        "SchedulingGated"
    );
    assert_eq!(
        site.event("IgnoredFields", "job")["note"],
        "Berth does not honour spec.priorityClassName"
    );
    site.api().create(&api.member("job", 1));
    assert_eq!(
        wait_for("Running")["status"]["conditions"][0]["type"],
        "Scheduled"
    );

    for number in 0..2 {
        site.api().patch(
            &api.member("job", number),
            json!({"status": {"phase": "Succeeded"}}),
        );
    }
    wait_for("Completed");
}

#[test]
fn interleaved_gangs_start_whole_in_turn() {
    let (site, api) = site(&[3, 3]);
    let (_proxy, _berth) = start(&site);
    let gangs = ["a", "b", "c"];
    site.api().create_all(gangs.map(|name| api.group(name, 4)));
    site.api()
        .create_all((0..4).flat_map(|number| gangs.map(|name| api.member(name, number))));
    for _ in gangs {
        let running = site.drained(4);
        let gang = &name_of(&running[0])[..1];
        assert!(
            names(&running).iter().all(|name| name.starts_with(gang)),
            "{:?}",
            names(&running)
        );
        if api == Flavour::Kubernetes {
            let is_scheduled = |group: &Value| {
                condition(group, "PodGroupInitiallyScheduled")
                    .is_some_and(|it| it["status"] == "True")
            };
            eventually("its condition", || {
                site.api().current(&api.group(gang, 4)).filter(is_scheduled)
            });
        }
        site.api().delete_all(&Vec::from_iter(
            (0..4).map(|number| api.member(gang, number)),
        ));
    }
}

#[test]
fn room_is_held_for_a_gang_that_small_pods_starve() {
    let (site, api) = site(&[2]);
    site.configure("gangs: {holdRoomAfterSeconds: 1}");
    site.api()
        .create_all([pod("x", "1").on("n0"), pod("y", "1").on("n0")]);
    let (_proxy, _berth) = start(&site);
    create_gang(&site, api.gang("big", 2));
    assert_eq!(
        site.pending("big-1", "Room that is freed is held for it")["reason"],
        "Unschedulable"
    );

    site.api().delete(&pod("x", "1"));
    site.api().create(&pod("small", "1"));
    site.pending("small", "Insufficient cpu");
    site.api().delete(&pod("y", "1"));
    assert_eq!(names(&site.drained(2)), ["big-0", "big-1"]);
}

#[test]
fn a_scheduler_that_dies_after_3_of_8_bindings_finishes_that_gang_first() {
    let (site, api) = site(&[8]);
    let (proxy, berth) = start(&site);
    let mut bindings = 0;
    proxy.set_rule(move |request| {
        bindings += usize::from(request.is_binding());
        match request.is_binding() && bindings > 3 {
            true => Action::Hold(Gate::default()),
            false => Action::Pass,
        }
    });
    create_gang(&site, api.gang("job", 8));
    eventually("three bound pods", || {
        (site
            .api()
            .list("/api/v1/pods?fieldSelector=spec.nodeName=n0")
            .len()
            == 3)
            .then_some(())
    });
    berth.signal(Signal::KILL);

    // A list is in order of name.
    site.api().create(&pod("a-newcomer", "1"));
    let (_proxy, _berth) = start(&site);
    assert!(
        names(&site.drained(8))
            .iter()
            .all(|name| name.starts_with("job-"))
    );
}

#[test]
fn no_member_is_bound_until_all_volumes_and_devices_are_ready() {
    let (site, api) = site(&[4]);
    let disks = json!({"provisioner": "disk", "volumeBindingMode": "WaitForFirstConsumer"});
    site.api().create_all([
        object("storage.k8s.io/v1/StorageClass", "disks", disks),
        volumes::claim("data"),
    ]);
    site.api()
        .create_all([class(), slice("n0", 2), claim("shared", 2)]);
    let (proxy, _berth) = start(&site);
    let sharing = |number| api.member("job", number).spec(using("shared"));
    create_gang(
        &site,
        vec![
            api.group("job", 3),
            sharing(0),
            sharing(1),
            api.member("job", 2).mounting("data"),
        ],
    );
    let shared = eventually("both users", || {
        site.api()
            .current(&claim("shared", 2))
            .filter(|it| it["status"]["reservedFor"][1].is_object())
    });
    assert_eq!(allocated_to(&shared), ["n0/gpu-0", "n0/gpu-1"]);
    site.settle();
    assert_eq!(proxy.seen("/binding").len(), 0);

    let mut is_first = true;
    proxy.set_rule(
        move |request| match request.is_binding() && std::mem::take(&mut is_first) {
            true => Action::Answer(403),
            false => Action::Pass,
        },
    );
    site.api().create(&volumes::volume("made", "1Gi", "n0"));
    volumes::complete(&site, "data", "made");
    site.drained(3);
}

#[test]
fn after_a_restart_a_replacement_counts_the_members_that_have_succeeded() {
    let (site, api) = site(&[4]);
    let (_proxy, berth) = start(&site);
    create_gang(&site, api.gang("job", 3));
    site.drained(3);
    drop(berth);
    for (number, phase) in [(0, "Succeeded"), (1, "Failed"), (2, "Failed")] {
        site.api().patch(
            &api.member("job", number),
            json!({"status": {"phase": phase}}),
        );
    }
    let (_proxy, _berth) = start(&site);
    site.api().create(&api.member("job", 3));
    site.pending("job-3", "1 of 2 pods exist");
    site.api().create(&api.member("job", 4));
    assert_eq!([site.bound("job-3"), site.bound("job-4")], ["n0"; 2]);
}

#[test]
fn a_team_reclaims_its_quota_from_a_whole_gang_which_then_waits_as_over_quota() {
    let (site, api) = site(&[2, 2]);
    site.configure(include_str!("../../../config/quotas.yaml"));
    site.api()
        .create(&object("v1/Namespace", "owner", json!({})));
    site.api()
        .create_all([quota("default", 2, 4), quota("owner", 2, 4)]);
    let (_proxy, _berth) = start(&site);
    create_gang(&site, api.gang("big", 4));
    site.drained(4);

    let owned = |object: Value| object.with(json!({"metadata": {"namespace": "owner"}}));
    create_gang(&site, api.gang("owed", 2).into_iter().map(owned).collect());
    for number in 0..4 {
        site.event("Preempted", &format!("big-{number}"));
    }
    for number in 0..4 {
        site.api().delete(&api.member("big", number));
        site.api().create(&api.member("big", number + 4));
    }
    assert_eq!(
        site.pending("big-7", "2 of 4 are within quota")["reason"],
        "QuotaExceeded"
    );
    assert_eq!(names(&site.drained(2)), ["owed-0", "owed-1"]);
}

#[test]
fn a_group_that_is_replaced_while_the_watch_is_down_starts_afresh() {
    let (site, api) = site(&[9]);
    let (proxy, _berth) = start(&site);
    create_gang(&site, api.gang("job", 2));
    site.drained(2);
    site.settle();

    proxy.freeze_watches();
    site.api().patch(
        &api.group("job", 2),
        json!({"metadata": {"finalizers": null}}),
    );
    site.api().delete(&api.group("job", 2));
    site.api().create(&api.group("job", 4));
    proxy.forget_requests();
    proxy.force_relist();
    eventually("a new watch", || {
        proxy.seen("podgroups?watch").into_iter().find(|it| {
            it.path
                .contains(api.group("", 0)["apiVersion"].as_str().unwrap())
        })
    });
    site.api().create(&api.member("job", 2));
    site.pending("job-2", "3 of 4 pods exist");

    let explained = site.json(&["explain", "job-2"]);
    assert_eq!(
        explained[0]["message"],
        "Gang default/job: 3 of 4 pods exist."
    );
    std::fs::write(site.path("snapshot.json"), site.output(&["snapshot"])).unwrap();
    assert!(
        site.output(&["simulate", "-f", "snapshot.json"])
            .contains("3 of 4 pods exist")
    );
}
