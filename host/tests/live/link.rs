//! Proxies, dead connections, a busy server and missing rights.

use std::time::Duration;

use berth_tests::objects::{Extend, node, object, pod};
use berth_tests::{Action, Greeting, Process, Proxy, Relay, eventually};
use serde_json::{Value, json};

use crate::site::{Site, pods};
use crate::volumes::claim;

const REACHABLE: &str = "berth_api_server_reachable";

#[test]
fn the_server_is_reached_through_each_kind_of_proxy_or_past_it() {
    let site = Site::new();
    site.api().create(&node("a", 9));
    let http = Relay::start(site.plane.port(), Greeting::HttpConnect);
    let socks = Relay::start(site.plane.port(), Greeting::Socks5);
    let http_url = format!("http://me:secret@{}", http.address);
    let socks_url = format!("socks5://me:secret@{}", socks.address);
    // Only the proxies know this name, and nothing resolves it.
    let remote = json!({"server": "https://api.invalid"});
    let cases = [
        (remote.clone(), &*http_url, "other.invalid,", [true, false]),
        (remote, &*socks_url, "", [false, true]),
        (json!({"proxy-url": http_url}), "", "*", [true, false]),
        (
            json!({"proxy-url": socks_url}),
            &*http_url,
            "",
            [false, true],
        ),
        (json!({}), &*http_url, "127.0.0.1", [false, false]),
    ];
    for (number, (cluster, proxy, no_proxy, expected)) in cases.into_iter().enumerate() {
        let before = [http.connections(), socks.connections()];
        let mut command = site.berth(&["run"]);
        command.env("KUBECONFIG", site.kubeconfig(cluster, Value::Null));
        command.envs([
            ("HTTPS_PROXY", proxy),
            ("https_proxy", ""),
            ("NO_PROXY", no_proxy),
            ("no_proxy", ""),
        ]);
        let berth = Process::start(&mut command, &site.path(&format!("{number}.log")));
        let name = format!("p{number}");
        site.api().create(&pod(&name, "1"));
        site.event("Scheduled", &name);
        let used = [
            http.connections() > before[0],
            socks.connections() > before[1],
        ];
        assert_eq!(used, expected, "case {number}");
        assert!(!berth.log().contains("secret"), "{}", berth.log());
    }
}

/// A relay before the server, with a pool of connections to it that have all been used.
fn behind_load_balancer(site: &Site) -> (Relay, crate::site::Replica) {
    site.api().create(&node("a", 99));
    site.api().create_all(pods(30, "1"));
    let relay = Relay::start(site.plane.port(), Greeting::None);
    let cluster = json!({"server": format!("https://{}", relay.address)});
    let berth = site.replica(&site.kubeconfig(cluster, Value::Null), &[]);
    site.drained(30);
    (relay, berth)
}

#[test]
fn scheduling_goes_on_when_every_open_connection_goes_silent() {
    let site = Site::new();
    let (relay, berth) = behind_load_balancer(&site);
    relay.fail_over();
    site.api().create(&pod("late", "1"));
    assert_eq!(site.bound("late"), "a");
    berth.wait_for_metric(REACHABLE, 1.0);
}

#[test]
fn the_lease_is_kept_when_every_open_connection_goes_silent() {
    let site = Site::new();
    site.configure("leaderElection: {leaderElect: true, resourceName: kube-scheduler, leaseDuration: 30s, renewDeadline: 20s}");
    let (relay, berth) = behind_load_balancer(&site);
    relay.fail_over();
    site.api().create(&pod("late", "1"));
    assert_eq!(site.bound("late"), "a");
    assert!(!berth.process.log().contains("not renewed in time"));
}

#[test]
fn an_idle_cluster_gets_no_warning_and_a_lost_one_gets_one() {
    let mut site = Site::new();
    let proxy = Proxy::start(&site.plane);
    let berth = site.replica(&proxy.kubeconfig, &[]);
    eventually("each watch to be renewed", || {
        let renewed = |kind| proxy.seen(&format!("/{kind}?watch")).len() > 1;
        ["nodes", "pods", "services"]
            .into_iter()
            .all(renewed)
            .then_some(())
    });
    assert_eq!(berth.complaints(), [""; 0]);
    assert_eq!(proxy.seen("/pods?limit").len(), 1);
    assert_eq!(berth.metric(REACHABLE), Some(1.0));

    site.plane.kill_server();
    berth.wait_for_metric(REACHABLE, 0.0);
    let ready = berth.get("/readyz");
    assert!(
        ready.status == 503 && ready.text.starts_with("cannot reach the API server: "),
        "{ready:?}"
    );
    assert_eq!(berth.get("/healthz").status, 200);
    let complaints = berth.complaints();
    assert!(
        complaints.len() == 1 && complaints[0].contains("cannot reach the API server"),
        "{complaints:?}"
    );

    site.plane.start_server();
    berth.wait_for_metric(REACHABLE, 1.0);
    assert_eq!(berth.get("/readyz").status, 200);
    site.api().create_all([node("a", 1), pod("p", "1")]);
    assert_eq!(site.bound("p"), "a");
}

#[test]
fn retry_after_is_obeyed_and_summed_up() {
    let site = Site::new();
    site.api().create(&node("a", 99));
    let proxy = Proxy::start(&site.plane);
    let mut refused = Vec::new();
    proxy.set_rule(move |request| {
        if !request.is_binding() || refused.contains(&request.path) {
            return Action::Pass;
        }
        refused.push(request.path.clone());
        Action::Reply(
            429,
            vec![("retry-after", "2".into())],
            json!({"message": "busy"}),
        )
    });
    let berth = site.replica(&proxy.kubeconfig, &[]);
    site.api().create_all(pods(20, "1"));
    site.drained(20);
    let tries = proxy.seen("/p0/binding");
    assert!(tries[1].time >= tries[0].time + Duration::from_secs(2));
    let complaints = berth.complaints();
    assert!(
        complaints.len() == 1 && complaints[0].contains("busy (429)"),
        "{complaints:?}"
    );
}

#[test]
fn a_list_that_fails_is_repeated_ever_later() {
    let site = Site::new();
    let proxy = Proxy::start(&site.plane);
    let mut failures = 0..3;
    proxy.set_rule(move |request| {
        match request.path.contains("/pods?limit") && failures.next().is_some() {
            true => Action::Answer(504),
            false => Action::Pass,
        }
    });
    let _berth = site.start_as(&proxy.kubeconfig);
    let lists = proxy.seen("/pods?limit");
    for (pair, least) in lists.windows(2).zip([800, 1600, 3200]) {
        assert!(pair[1].time >= pair[0].time + Duration::from_millis(least));
    }
    assert_eq!(lists.len(), 4);
}

#[test]
fn a_forbidden_kind_holds_up_only_the_pods_that_need_it() {
    let site = Site::new();
    let class = json!({"provisioner": "disk", "volumeBindingMode": "WaitForFirstConsumer"});
    site.api().create_all([
        node("a", 9),
        object("storage.k8s.io/v1/StorageClass", "disks", class),
        claim("data"),
    ]);
    let proxy = Proxy::start(&site.plane);
    proxy.set_rule(|request| {
        match request.path.contains("/storageclasses") || request.path.contains("/services") {
            true => Action::Answer(403),
            false => Action::Pass,
        }
    });
    let berth = site.replica(&proxy.kubeconfig, &[]);
    site.api().create_all([
        pod("plain", "1").label("app", "web"),
        pod("db", "1").mounting("data"),
    ]);
    assert_eq!(site.bound("plain"), "a");
    site.pending(
        "db",
        "the pod needs storage.k8s.io/v1/StorageClass, which the scheduler is forbidden to watch",
    );
    assert_eq!(berth.get("/readyz").status, 200);
    assert_eq!(berth.complaints().len(), 2);

    proxy.set_rule(|_| Action::Pass);
    eventually("the claim to get its node", || {
        let stored = site.api().current(&claim("data"))?;
        stored["metadata"]["annotations"]
            .get("volume.kubernetes.io/selected-node")
            .cloned()
    });
}

#[test]
fn a_gateways_404_loses_neither_a_pod_nor_the_lease_and_a_deleted_lease_is_made_again() {
    let site = Site::new();
    site.api().create(&node("a", 1));
    let proxy = Proxy::before(&site.plane.admin_kubeconfig());
    let mut berth = site.replica(&proxy.kubeconfig, &["--leader-elect"]);
    berth.process.wait_for_log("leading", 1);
    proxy.forget_requests();
    proxy.set_rule(|_| Action::Reply(404, Vec::new(), json!({"message": "no route"})));
    site.api().create(&pod("p", "1"));
    eventually("some tries", || {
        (proxy.seen("/binding").len() > 1 && proxy.seen("/leases").len() > 1).then_some(())
    });
    proxy.set_rule(|_| Action::Pass);
    assert_eq!(site.bound("p"), "a");

    let lease = object(
        "coordination.k8s.io/v1/Lease",
        "berth",
        json!({"metadata": {"namespace": "kube-system"}}),
    );
    let before = site.api().current(&lease);
    eventually("a renewal", || {
        site.api()
            .current(&lease)
            .filter(|now| Some(now) != before.as_ref())
    });
    site.api().delete(&lease);
    eventually("a new Lease", || site.api().current(&lease));
    berth.process.assert_running();
}
