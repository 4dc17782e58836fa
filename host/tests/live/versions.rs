//! Deciding as the cluster's own version of Kubernetes does. A proxy plays the upgrades.

use berth_tests::devices::{asking, backing_class, slice};
use berth_tests::objects::{node, pod};
use berth_tests::{Action, Proxy};
use serde_json::json;

use crate::devices::site_with_newer_fields;
use crate::site::Site;

const AS_1_34: &str = "1 Insufficient example.com/gpu";

/// Its pod `p` fits only from 1.36, where a class can stand for an extended resource.
fn site() -> (Site, Proxy) {
    let site = site_with_newer_fields();
    site.api().create_all([
        node("a", 4),
        backing_class(),
        slice("a", 1),
        asking("p", "1"),
    ]);
    let proxy = Proxy::before(&site.plane.admin_kubeconfig());
    (site, proxy)
}

/// As in a real upgrade, the server's watches end.
fn upgrade(proxy: &Proxy, version: &'static str) {
    proxy.set_rule(move |request| match &*request.path {
        "/version" => Action::Pretend(json!({"gitVersion": version})),
        _ => Action::Pass,
    });
    proxy.force_relist();
}

#[test]
fn it_follows_an_upgrade_and_warns_once_of_a_version_that_it_does_not_know() {
    let (site, proxy) = site();
    upgrade(&proxy, "v1.34.3");
    let mut berth = site.replica(&proxy.kubeconfig, &[]);
    site.pending("p", AS_1_34);
    upgrade(&proxy, "v1.36.1-eks-7");
    assert_eq!(site.bound("p"), "a");

    upgrade(&proxy, "v1.99.0");
    berth
        .process
        .wait_for_log("the newest rules that Berth has are those of 1.37", 1);
    proxy.force_relist();
    site.api().create(&pod("q", "1"));
    assert_eq!(site.bound("q"), "a");
    assert_eq!(berth.process.log().matches("Kubernetes 1.99").count(), 1);
}

#[test]
fn the_flag_overrides_the_servers_version() {
    let (site, proxy) = site();
    upgrade(&proxy, "v1.36.0");
    let _berth = site.replica(&proxy.kubeconfig, &["--kubernetes=1.34"]);
    site.pending("p", AS_1_34);
}

#[test]
fn a_snapshot_records_the_version_and_the_flag_overrides_it() {
    let (site, proxy) = site();
    upgrade(&proxy, "v1.36.0");
    let snapshot = site.output(&[
        "snapshot",
        "--kubeconfig",
        proxy.kubeconfig.to_str().unwrap(),
    ]);
    std::fs::write(site.path("snapshot.json"), snapshot).unwrap();
    let placed = |flags: &[&str]| {
        site.json(&[&["simulate", "-f", "snapshot.json"], flags].concat())["stats"]["placed"].take()
    };
    assert_eq!([placed(&[]), placed(&["--kubernetes=1.35"])], [1, 0]);
}
