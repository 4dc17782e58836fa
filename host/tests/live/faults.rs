//! Lost replies, late events, relists and a dying API server.

use berth_tests::objects::{Extend, HOSTNAME, node, pod};
use berth_tests::{Action, Gate, Proxy, eventually};
use serde_json::json;

use crate::site::{Site, by_node, pods};

/// Treats the bindings of `p` in turn, and repeats the last way.
fn on_bindings_of_p(proxy: &Proxy, action: impl Fn(usize) -> Action + Send + 'static) {
    let mut turns = 0..;
    proxy.set_rule(move |request| {
        if request.path.ends_with("/p/binding") {
            action(turns.next().unwrap())
        } else {
            Action::Pass
        }
    });
}

fn wait_for_bindings(proxy: &Proxy, count: usize) {
    eventually("a binding", || {
        (proxy.seen("/p/binding").len() >= count).then_some(())
    });
}

#[test]
fn killing_the_api_server_during_a_burst_overcommits_no_node() {
    let mut site = Site::new();
    site.api()
        .create_all((0..150).map(|number| node(&format!("n{number}"), 10)));
    site.api().create_all(pods(1600, "1"));
    let _berth = site.start();
    eventually("some bindings", || {
        site.api()
            .list("/api/v1/pods?fieldSelector=spec.nodeName!=&limit=1")
            .pop()
    });
    site.plane.kill_server();
    site.plane.start_server();
    assert!(
        by_node(&site.drained(1500))
            .values()
            .all(|pods| pods.len() == 10)
    );
}

#[test]
fn a_binding_with_an_unknown_outcome_keeps_its_room_until_it_lands() {
    let site = Site::new();
    site.api().create(&node("a", 1));
    let (proxy, _berth) = site.start_behind_proxy();
    let gate = Gate::default();
    let late = gate.clone();
    on_bindings_of_p(&proxy, move |turn| {
        if turn == 0 {
            Action::LandLate(late.clone())
        } else {
            Action::Answer(503)
        }
    });
    site.api().create(&pod("p", "1"));
    wait_for_bindings(&proxy, 4);
    site.api().create(&pod("q", "1"));
    site.pending("q", "Insufficient cpu");
    gate.open();
    assert_eq!(site.bound("p"), "a");
    site.settle();
    site.pending("q", "Insufficient cpu");
}

#[test]
fn a_refusal_after_a_lost_request_voids_that_request_before_the_room_is_freed() {
    let site = Site::new();
    site.api().create(&node("a", 1));
    let (proxy, _berth) = site.start_behind_proxy();
    on_bindings_of_p(&proxy, |turn| {
        Action::Answer(if turn == 0 { 504 } else { 403 })
    });
    site.api().create(&pod("p", "1"));
    site.pending("p", "injected (403)");
    site.api().create(&pod("q", "1"));
    assert_eq!(site.bound("q"), "a");

    let lost = proxy.seen("/p/binding").remove(0);
    assert!(
        site.api()
            .try_post(&lost.path, &lost.body)
            .unwrap_err()
            .contains("Precondition failed")
    );
}

#[test]
fn a_conflict_after_our_own_success_is_a_success_even_if_the_watch_is_late() {
    let site = Site::new();
    site.api().create_all([node("a", 1), pod("p", "1")]);
    site.api().create(&pod("q", "1"));
    let proxy = Proxy::start(&site.plane);
    proxy.freeze_watches();
    on_bindings_of_p(&proxy, |turn| {
        if turn == 0 {
            Action::PassAndAnswer(500)
        } else {
            Action::Pass
        }
    });
    let _berth = site.start_as(&proxy.kubeconfig);
    site.event("Scheduled", "p");
    site.pending("q", "Insufficient cpu");
    proxy.force_relist();
    site.settle();
    site.pending("q", "Insufficient cpu");
}

#[test]
fn a_refused_binding_moves_the_pod_and_frees_the_first_node() {
    let site = Site::new();
    site.api().create(&node("a", 1));
    let (proxy, _berth) = site.start_behind_proxy();
    proxy.set_rule(|request| {
        let is_refused =
            request.path.ends_with("/p/binding") && request.body["target"]["name"] == "a";
        if is_refused {
            Action::Answer(403)
        } else {
            Action::Pass
        }
    });
    site.api().create(&pod("p", "1"));
    assert_eq!(
        site.pending("p", "binding to node a failed")["reason"],
        "SchedulerError"
    );
    site.api()
        .patch(&node("a", 1), json!({"spec": {"unschedulable": true}}));
    site.api().create(&node("b", 1));
    assert_eq!(site.bound("p"), "b");
    site.api()
        .create(&pod("q", "1").spec(json!({"tolerations": [{"operator": "Exists"}]})));
    assert_eq!(site.bound("q"), "a");
}

#[test]
fn a_stalled_binding_neither_holds_a_deleted_pods_room_nor_binds_its_namesake() {
    let site = Site::new();
    site.api().create(&node("a", 1));
    let (proxy, _berth) = site.start_behind_proxy();
    let gate = Gate::default();
    let held = gate.clone();
    on_bindings_of_p(&proxy, move |turn| {
        if turn == 0 {
            Action::Hold(held.clone())
        } else {
            Action::Pass
        }
    });
    site.api().create(&pod("p", "1"));
    wait_for_bindings(&proxy, 1);
    site.api().delete(&pod("p", "1"));
    site.api().create_all([
        pod("p", "1").spec(json!({"nodeSelector": {HOSTNAME: "b"}})),
        pod("q", "1"),
    ]);
    assert_eq!(site.bound("q"), "a");
    gate.open();
    eventually("the read after the conflict", || {
        proxy
            .seen("/pods/p")
            .into_iter()
            .find(|request| request.method == "GET")
    });
    site.api().create(&node("b", 1));
    assert_eq!(site.bound("p"), "b");
}

#[test]
fn a_relist_finds_deletions_and_replacements() {
    let site = Site::new();
    site.api()
        .create_all([node("a", 1), node("b", 1), node("c", 1), node("gone", 1)]);
    site.api()
        .create_all([pod("moved", "1").on("a"), pod("deleted", "1").on("c")]);
    let (proxy, _berth) = site.start_behind_proxy();
    eventually("the watches", || {
        (proxy.seen("/pods?watch").len() + proxy.seen("/nodes?watch").len() == 2).then_some(())
    });
    proxy.freeze_watches();
    for object in [pod("moved", "1"), pod("deleted", "1"), node("gone", 1)] {
        site.api().delete(&object);
    }
    site.api().create(&pod("moved", "1").on("b"));
    proxy.force_relist();
    eventually("the relists", || {
        (proxy.seen("/pods?watch").len() + proxy.seen("/nodes?watch").len() == 4).then_some(())
    });
    site.api().create_all(pods(3, "1"));
    let bound = site.drained(3);
    assert!(by_node(&bound).keys().eq(&["a", "b", "c"]));
}

#[test]
fn nothing_binds_before_the_last_page_of_the_first_list() {
    let site = Site::new();
    site.api().create_all([
        node("a", 1),
        pod("a-first", "1"),
        pod("z-last", "1").on("a"),
    ]);
    site.api()
        .create_all(pods(500, "0").map(|pod| pod.spec(json!({"schedulerName": "other"}))));
    let (proxy, gate) = (Proxy::start(&site.plane), Gate::default());
    let held = gate.clone();
    proxy.set_rule(move |request| {
        if request.path.contains("continue=e") {
            Action::Hold(held.clone())
        } else {
            Action::Pass
        }
    });
    let _berth = site.spawn(&proxy.kubeconfig);
    eventually("the second page", || proxy.seen("continue=e").pop());
    assert!(site.probe("/healthz").contains(" 200 ") && site.probe("/readyz").contains(" 503 "));
    gate.open();
    site.pending("a-first", "Insufficient cpu");
    assert!(site.probe("/readyz").contains(" 200 ") && proxy.seen("/binding").is_empty());
}

#[test]
fn an_undecodable_pod_is_reported_and_still_holds_its_room() {
    let site = Site::new();
    site.api().create_all([
        node("a", 2),
        pod("odd", "1").on("a").label("marker", "here"),
    ]);
    let proxy = Proxy::start(&site.plane);
    proxy.set_rule(|_| Action::Rewrite("\"marker\":\"here\"", "\"marker\":[]"));
    let mut berth = site.start_as(&proxy.kubeconfig);
    berth.wait_for_log("name=\"odd\" cause=\"metadata.labels.marker", 1);
    site.api().create_all(pods(2, "1"));
    assert_eq!(by_node(&site.drained(2))["a"].len(), 2);
}

#[test]
fn events_that_cannot_be_written_hold_up_no_condition_and_arrive_later() {
    let site = Site::new();
    site.api().create(&node("a", 1));
    let (proxy, _berth) = site.start_behind_proxy();
    proxy.set_rule(|request| {
        if request.path.ends_with("/events") {
            Action::Answer(503)
        } else {
            Action::Pass
        }
    });
    site.api().create_all(pods(40, "2"));
    site.drained(0);
    proxy.set_rule(|_| Action::Pass);
    eventually("the events", || {
        (site.events("FailedScheduling").len() == 40).then_some(())
    });
}
