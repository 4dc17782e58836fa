use std::collections::BTreeMap;
use std::fs;

use berth_tests::guests::probe;
use berth_tests::objects::{Extend, HOSTNAME, REQUIRED, ZONE, node, object, pod, pod_rule, spread};
use berth_tests::{Action, Gate, eventually};
use serde_json::{Value, json};

use crate::site::{Site, by_node, pods};

#[test]
fn a_burst_fills_nodes_exactly_and_every_event_arrives() {
    let site = Site::new();
    site.api()
        .create_all((0..10).map(|number| node(&format!("n{number}"), 10)));
    let _berth = site.start();
    site.api().create_all(pods(420, "250m"));
    let bound = site.drained(400);
    assert!(by_node(&bound).values().all(|pods| pods.len() == 40));
    eventually("the events", || {
        (site.events("Scheduled").len() == 400 && site.events("FailedScheduling").len() == 20)
            .then_some(())
    });
    assert!(
        site.probe("/metrics").contains(
            "scheduler_schedule_attempts_total{profile=\"berth\",result=\"scheduled\"} 400"
        )
    );
}

#[test]
fn a_pod_waits_says_why_and_wakes() {
    let site = Site::new();
    let _berth = site.start();
    site.api().create_all([
        node("a", 1),
        pod("blocker", "1").on("a"),
        pod("foreign", "0").spec(json!({"schedulerName": "other"})),
    ]);
    site.api().create_all([
        pod("p", "1"),
        pod("gated", "0").spec(json!({"schedulingGates": [{"name": "wait"}]})),
    ]);
    let message = "0/1 nodes are available: 1 Insufficient cpu.";
    let condition = site.pending("p", message);
    assert_eq!(
        (&condition["status"], &condition["reason"]),
        (&json!("False"), &json!("Unschedulable"))
    );
    let event = site.event("FailedScheduling", "p");
    assert_eq!(
        [
            &event["type"],
            &event["action"],
            &event["reportingController"]
        ],
        ["Warning", "Scheduling", "berth"]
    );

    site.api().patch(
        &pod("blocker", "1"),
        json!({"status": {"phase": "Succeeded"}}),
    );
    assert_eq!(site.bound("p"), "a");
    assert_eq!(
        site.event("Scheduled", "p")["note"],
        "Successfully assigned default/p to a"
    );
    assert!(
        site.pod("gated")["spec"]["nodeName"].is_null()
            && site.pod("foreign")["status"]["conditions"].is_null()
    );
    site.api().patch(
        &pod("gated", "0"),
        json!({"spec": {"schedulingGates": null}}),
    );
    assert_eq!(site.bound("gated"), "a");
}

#[test]
fn each_plugins_rejected_pod_wakes_on_the_change_that_it_needs() {
    let site = Site::new();
    let _berth = site.start();
    let (api, a) = (site.api(), node("a", 4).label(ZONE, "x"));
    api.create(&a);
    let wakes = |pod: Value, reason: &str, change: &dyn Fn()| {
        api.create(&pod);
        site.pending("p", reason);
        change();
        assert_eq!(site.bound("p"), "a", "{reason}");
        api.delete(&pod);
    };
    let p = || pod("p", "1").label("app", "web");
    // A pod's watch may overtake a node's, so a witness first shows that the node's change has arrived.
    let once_seen = |text: &str| {
        api.create(&pod("witness", "1M"));
        let mut nudges = 0..;
        eventually(text, || {
            api.patch(
                &pod("witness", "1M"),
                json!({"metadata": {"labels": {"nudge": nudges.next().unwrap().to_string()}}}),
            );
            site.pod("witness")["status"]
                .to_string()
                .contains(text)
                .then_some(())
        });
        api.delete(&pod("witness", "1M"));
    };
    let obstruct = |patch: Value, reason: &str| {
        api.patch(&a, patch);
        once_seen(reason);
    };

    obstruct(
        json!({"spec": {"unschedulable": true}}),
        "were unschedulable",
    );
    wakes(p(), "were unschedulable", &|| {
        api.patch(&a, json!({"spec": {"unschedulable": false}}))
    });
    obstruct(
        json!({"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}),
        "untolerated taint",
    );
    wakes(p(), "untolerated taint", &|| {
        api.patch(&a, json!({"spec": {"taints": null}}))
    });
    let on_ssd = p().spec(json!({"nodeSelector": {"disk": "ssd"}}));
    wakes(on_ssd, "node affinity/selector", &|| {
        api.patch(&a, json!({"metadata": {"labels": {"disk": "ssd"}}}))
    });
    wakes(pod("p", "6"), "Insufficient cpu", &|| {
        api.patch(&a, json!({"status": {"allocatable": {"cpu": "8"}}}))
    });

    let sidecar = json!({"initContainers": [{"name": "side", "image": "app", "restartPolicy": "Always", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    let other = || pod("other", "0").on("a");
    api.create(&other().spec(sidecar.clone()));
    wakes(p().spec(sidecar), "free ports", &|| api.delete(&other()));
    wakes(
        p().spec(pod_rule("podAffinity", "db", ZONE)),
        "pod affinity rules",
        &|| api.create(&other().label("app", "db")),
    );
    let relabel = |app: &str| api.patch(&other(), json!({"metadata": {"labels": {"app": app}}}));
    wakes(
        p().spec(pod_rule("podAntiAffinity", "db", ZONE)),
        "anti-affinity rules",
        &|| relabel("web"),
    );
    let in_team = json!({"affinity": {"podAffinity": {REQUIRED: [{"namespaceSelector": {"matchLabels": {"team": "x"}}}]}}});
    let namespace = object("v1/Namespace", "default", json!({}));
    let join_team = || api.patch(&namespace, json!({"metadata": {"labels": {"team": "x"}}}));
    wakes(
        p().label("app", "lone")
            .spec(pod_rule("podAffinity", "web", ZONE))
            .spec(in_team),
        "pod affinity rules",
        &join_team,
    );

    let full = node("b", 0).label(ZONE, "y");
    api.create(&full);
    once_seen("0/2");
    wakes(p().spec(spread("web", ZONE)), "spread constraints", &|| {
        api.delete(&full)
    });
    api.delete(&other());
    api.create(&other().spec(pod_rule("podAntiAffinity", "web", HOSTNAME)));
    wakes(p(), "existing pods anti-affinity", &|| api.delete(&other()));
}

#[test]
fn affinity_for_a_missing_node_holds_back_only_that_pod() {
    let site = Site::new();
    site.api().create(&node("a", 1));
    let _berth = site.start();
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["later"]}]});
    site.api()
        .create(&pod("named", "1").spec(
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}),
        ));
    site.api().create(&pod("p", "1"));
    site.pending("named", "1 node(s) didn't satisfy plugin(s) [NodeAffinity]");
    assert_eq!(site.bound("p"), "a");
    site.api().create(&node("later", 1));
    assert_eq!(site.bound("named"), "later");
}

#[test]
fn plugins_watch_config_maps_and_custom_resources() {
    let site = Site::new();
    fs::write(site.path("plugins/Gated.wasm"), probe()).unwrap();
    site.configure(
        "plugins: {extends: default, filter: [{name: Gated}, {name: NodePrice}]}
pluginsConfig: [{name: Gated, config: {gate: example.com/v1/Door, reads: ['objects:example.com/v1/Door']}, access: {read: [example.com/v1/Door]}}]",
    );
    site.api()
        .create(&node("a", 4).label("node.kubernetes.io/instance-type", "small"));
    let _berth = site.start_as(&site.plane.admin_kubeconfig());
    site.api()
        .create(&pod("p", "1").annotation("berth.dev/max-price", "1"));
    site.pending("p", "the gate is shut");

    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Door", "plural": "doors"}, "versions": [version]});
    site.api().create(&object(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        "doors.example.com",
        json!({"spec": spec}),
    ));
    eventually("the new kind", || {
        site.api().try_get("/apis/example.com/v1/doors")
    });
    site.api()
        .create(&object("example.com/v1/Door", "gate", json!({})));
    site.pending("p", "had no price");
    site.api().create(&object(
        "v1/ConfigMap",
        "node-prices",
        json!({"metadata": {"namespace": "kube-system"}, "data": {"small": "0.5"}}),
    ));
    assert_eq!(site.bound("p"), "a");
}

#[test]
fn no_gpu_goes_above_its_whole_across_a_reload_and_a_restart() {
    let site = Site::new();
    let config = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../config/gpu-share.yaml"
    ))
    .unwrap();
    site.configure(&config);
    site.api().create_all(["a", "b"].map(|name| {
        node(name, 4).with(json!({"status": {"allocatable": {"nvidia.com/gpu": "2"}}}))
    }));
    let mut sharers = pods(15, "0").map(|pod| pod.annotation("berth.dev/gpu-share", "0.3"));
    let mut berth = site.start();
    site.api().create_all(sharers.by_ref().take(4));
    site.configure(&format!("{config}commitCandidateNodes: 2"));
    berth.wait_for_log("the new policy is in force", 1);
    site.api().create_all(sharers.by_ref().take(4));
    site.drained(8);
    drop(berth);
    let _berth = site.start();
    site.api().create_all(sharers);

    let mut devices = BTreeMap::<_, u32>::new();
    for pod in site.drained(12) {
        *devices
            .entry(format!(
                "{} {}",
                pod["spec"]["nodeName"], pod["metadata"]["annotations"]["berth.dev/gpu-device"]
            ))
            .or_default() += 1;
    }
    assert_eq!(devices.into_values().collect::<Vec<_>>(), [3; 4]);
}

#[test]
fn sigterm_finishes_the_bindings_in_flight() {
    let site = Site::new();
    site.api().create(&node("a", 9));
    let (proxy, mut berth) = site.start_behind_proxy();
    let gate = Gate::default();
    let held = gate.clone();
    proxy.set_rule(move |request| {
        if request.is_binding() {
            Action::Hold(held.clone())
        } else {
            Action::Pass
        }
    });
    site.api().create_all(pods(5, "1"));
    eventually("the bindings", || {
        (proxy.seen("/binding").len() == 5).then_some(())
    });
    berth.terminate();
    berth.wait_for_log("stopping", 1);
    assert!(site.probe("/readyz").contains(" 503 "));
    site.api().create(&pod("late", "1"));
    gate.open();
    assert!(berth.wait().success());
    assert_eq!(site.events("Scheduled").len(), 5);
    assert!(site.pod("late")["spec"]["nodeName"].is_null());
}
