use berth_tests::objects::{Extend, node, pod};
use berth_tests::{Action, Gate, Proxy, Request, Signal, eventually};
use serde_json::{Value, json};

use crate::site::{Replica, Site, by_node, pods};

/// kube-scheduler's rights cover only a Lease of this name.
pub const ELECTION: &str = "leaderElection: {leaderElect: true, resourceName: kube-scheduler, leaseDuration: 5s, renewDeadline: 3s, retryPeriod: 300ms}";
pub const LEADING: &str = "leader_election_master_status{name=\"kube-scheduler\"}";

fn site(config: &str) -> Site {
    let site = Site::new();
    site.configure(config);
    site
}

fn lease(site: &Site) -> Value {
    site.api()
        .try_get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler")
        .unwrap()["spec"]
        .take()
}

fn behind_proxy(site: &Site, identity: &str) -> (Proxy, Replica) {
    let proxy = Proxy::start(&site.plane);
    let replica = site.replica(&proxy.kubeconfig, &["--identity", identity]);
    (proxy, replica)
}

/// A leader and a standby.
fn pair(site: &Site) -> [(Proxy, Replica); 2] {
    let mut first = behind_proxy(site, "first");
    first.1.process.wait_for_log("leading", 1);
    let mut second = behind_proxy(site, "second");
    second.1.process.wait_for_log("standing by", 1);
    [first, second]
}

fn is_about_the_lease(request: &Request) -> bool {
    request.path.contains("/leases")
}

#[test]
fn a_standby_is_warm_writes_nothing_and_leads_as_soon_as_the_leader_resigns() {
    // Far longer than the test's patience, so only a released lease will do.
    let site = site(&ELECTION.replace("5s", "1h").replace("3s", "30m"));
    site.api().create(&node("a", 10));
    let [(_first_proxy, mut first), (proxy, second)] = pair(&site);
    site.api().create_all(pods(11, "1"));
    site.drained(10);
    second.wait_for_metric("scheduler_cache_size{type=\"pods\"}", 10.0);
    assert_eq!(
        (
            second.get("/readyz").status,
            first.metric(LEADING),
            second.metric(LEADING)
        ),
        (200, Some(1.0), Some(0.0))
    );
    assert!(
        proxy
            .seen("/")
            .iter()
            .all(|request| request.method == "GET")
    );

    first.process.terminate();
    assert!(first.process.wait().success());
    site.api().create(&node("b", 1));
    assert_eq!(by_node(&site.drained(11))["b"].len(), 1);
    assert_eq!(
        (
            &lease(&site)["holderIdentity"],
            &lease(&site)["leaseTransitions"]
        ),
        (&json!("second"), &json!(1))
    );
}

#[test]
fn a_leader_whose_renewals_are_blocked_stops_binding_before_another_leads() {
    let site = site(ELECTION);
    site.api().create(&node("a", 100));
    let [(proxy, mut first), (second_proxy, second)] = pair(&site);
    // Until the first has stopped, the second is kept from finding out that it may lead.
    let gate = Gate::default();
    let held = gate.clone();
    second_proxy.set_rule(move |it| {
        if is_about_the_lease(it) && it.method == "PUT" {
            Action::Hold(held.clone())
        } else {
            Action::Pass
        }
    });
    proxy.set_rule(|request| {
        if is_about_the_lease(request) {
            Action::Answer(503)
        } else {
            Action::Pass
        }
    });
    eventually("the claim", || {
        second_proxy
            .seen("/leases")
            .into_iter()
            .find(|it| it.method == "PUT")
    });
    assert_eq!(first.metric(LEADING), Some(0.0));
    site.api().create_all(pods(20, "1"));
    first.wait_for_metric("scheduler_cache_size{type=\"assumed_pods\"}", 20.0);

    gate.open();
    site.drained(20);
    assert!(proxy.seen("/binding").is_empty() && second.metric(LEADING) == Some(1.0));
    proxy.set_rule(|_| Action::Pass);
    assert!(
        !first.process.wait().success() && first.process.log().contains("lost the lease to second")
    );
    assert!(proxy.seen("/binding").is_empty());
}

#[test]
fn a_leader_that_was_frozen_binds_nothing_when_it_thaws() {
    let site = site(ELECTION);
    site.api().create(&node("a", 100));
    let [(proxy, mut first), (_proxy, mut second)] = pair(&site);
    first.process.signal(Signal::STOP);
    site.api().create_all(pods(5, "1"));
    second.process.wait_for_log("leading", 1);
    first.process.signal(Signal::CONT);
    assert!(!first.process.wait().success() && proxy.seen("/binding").is_empty());
    site.drained(5);
}

#[test]
fn a_dead_leaders_binding_cannot_land_on_room_that_its_successor_gave_away() {
    let site = site(ELECTION);
    site.api().create_all([
        node("a", 1),
        berth_tests::objects::object(
            "scheduling.k8s.io/v1/PriorityClass",
            "high",
            json!({"value": 9}),
        ),
    ]);
    let [(proxy, first), (second_proxy, _second)] = pair(&site);
    proxy.set_rule(|request| {
        if request.is_binding() {
            Action::Answer(504)
        } else {
            Action::Pass
        }
    });
    // A condition on p would void its Binding too, but only by luck of timing.
    second_proxy.set_rule(|it| {
        if it.body["status"]["conditions"].is_array() {
            Action::Answer(403)
        } else {
            Action::Pass
        }
    });
    site.api().create(&pod("p", "1"));
    let late = eventually("a binding", || proxy.seen("/p/binding").pop());
    drop(first);
    site.api()
        .create(&pod("q", "1").spec(json!({"priorityClassName": "high"})));
    assert_eq!(site.bound("q"), "a");
    assert!(
        site.api()
            .try_post(&late.path, &late.body)
            .unwrap_err()
            .contains("Precondition failed")
    );
}

#[test]
fn a_lone_leader_outlasts_an_outage_and_leads_at_once_after_a_restart_under_its_name() {
    let mut site = site(ELECTION);
    site.api().create(&node("a", 9));
    let start =
        |site: &Site| site.replica(&site.plane.scheduler_kubeconfig(), &["--identity=only"]);
    let mut berth = start(&site);
    berth.process.wait_for_log("leading", 1);
    site.plane.kill_server();
    berth.wait_for_metric(LEADING, 0.0);
    site.plane.start_server();
    site.api().create(&pod("p", "1"));
    site.bound("p");

    drop(berth);
    site.configure(&ELECTION.replace("5s", "1h"));
    let berth = start(&site);
    eventually("the longer lease", || {
        (lease(&site)["leaseDurationSeconds"] == 3600).then_some(())
    });
    drop(berth);
    let _berth = start(&site);
    site.api().create(&pod("q", "1"));
    site.bound("q");
}
