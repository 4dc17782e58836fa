//! Writes from the points that follow a decision, held pods and outside data, on a control plane.

use berth_tests::guests::{probe, warden};
use berth_tests::objects::{Extend, node, object, pod};
use berth_tests::{eventually, web};
use serde_json::{Value, json};

use crate::site::{Site, pods};

fn map(name: &str, data: Value) -> Value {
    object(
        "v1/ConfigMap",
        name,
        json!({"metadata": {"namespace": "default"}, "data": data}),
    )
}

#[test]
fn a_plugin_holds_pods_deletes_what_blocks_them_and_counts_every_binding() {
    let site = Site::new();
    site.install("W", warden());
    site.configure("{plugins: {extends: default, autoload: true}, pluginsConfig: [{name: W, config: {writes: true, hasClosures: true},
        access: {write: [v1/ConfigMap], delete: [v1/ConfigMap]}}]}");
    let (tally, closure) = (
        map("tally", json!({})),
        map("closure", json!({"node": "n"})),
    );
    site.api()
        .create_all([node("n", 99), tally.clone(), closure.clone()]);
    let _berth = site.replica(&site.plane.admin_kubeconfig(), &[]);
    site.api()
        .create(&pod("held", "1").label("needs", "ticket"));
    assert_eq!(
        site.pending("held", "blocked by W: ticket is missing")["reason"],
        "SchedulingGated"
    );
    site.api().create(&map("ticket", json!({})));
    site.bound("held");
    assert_eq!(site.api().current(&closure), None);

    site.api().create_all(pods(30, "1"));
    site.drained(31);
    eventually("the whole count", || {
        (site.api().current(&tally)?["data"]["count"] == "31").then_some(())
    });
}

#[test]
fn a_json_address_and_a_listed_kind_are_polled() {
    let (site, server) = (Site::new(), web::FileServer::start());
    std::fs::write(site.path("authority.pem"), &server.certificate).unwrap();
    server.put("/prices.json", br#"{"a": 0.5}"#);
    let gate = "data.berth.dev/v1/Gates";
    site.install("P", probe());
    site.configure(&json!({
        "plugins": {"extends": "default", "autoload": true},
        "dataSources": [
            {"name": "Gates", "list": {"kind": "v1/ConfigMap"}, "intervalSeconds": 1},
            {"name": "Prices", "json": {"address": format!("{}/prices.json", server.url)}}],
        "pluginsConfig": [{"name": "P", "access": {"read": [gate, "data.berth.dev/v1/Prices"]},
            "config": {"gate": gate, "reads": [format!("objects:{gate}"), "objects:data.berth.dev/v1/Prices"]}}],
    }).to_string());
    site.api().create_all([node("n", 1), pod("p", "1")]);
    let _berth = site.replica(&site.plane.admin_kubeconfig(), &[]);
    site.pending("p", "the gate is shut");
    site.api().create(&map("gate", json!({})));
    site.bound("p");

    let mut snapshot = site.berth(&["snapshot", "--config=berth.yaml", "--plugin-dir=plugins"]);
    let saved: Value = serde_json::from_str(&crate::site::succeed(
        snapshot.env("SSL_CERT_FILE", "authority.pem"),
    ))
    .unwrap();
    let price = saved["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == "Prices")
        .unwrap();
    assert_eq!(
        (&price["metadata"]["name"], &price["value"]),
        (&json!("a"), &json!(0.5))
    );
}
