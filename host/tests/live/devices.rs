//! Dynamic resource allocation. The tests play the devices' driver and the kubelet.

use std::collections::{BTreeMap, BTreeSet};

use berth_tests::devices::{
    DRIVER, allocated_to, asking, backing_class, claim, claim_for, class, exploding_claim,
    selecting, slice, template, using, using_template,
};
use berth_tests::objects::{Extend, list, name_of, node, object, pod};
use berth_tests::{Action, ControlPlane, Gate, Proxy, Request, Signal, eventually};
use serde_json::{Value, json};

use crate::election::ELECTION;
use crate::site::Site;

const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
const NO_DEVICES: &str = "cannot allocate all claims";

/// One node, `a`, with so many GPUs.
fn site(gpus: usize) -> Site {
    let site = Site::new();
    site.api()
        .create_all([node("a", 64), class(), slice("a", gpus)]);
    site
}

/// Its API server keeps the fields of 1.36, which need gates before that version.
pub fn site_with_newer_fields() -> Site {
    let gates = ["--feature-gates=DRAExtendedResource=true,DRADeviceBindingConditions=true"];
    let is_gated = ControlPlane::minor_version() < 36;
    Site::on(ControlPlane::start_with(if is_gated {
        &gates
    } else {
        &[]
    }))
}

fn site_as_1_36() -> Site {
    let site = site_with_newer_fields();
    site.configure("kubernetesVersion: '1.36'");
    site
}

/// A pod and its claim, which have one name.
fn claimant(name: &str, gpus: usize) -> [Value; 2] {
    [claim(name, gpus), pod(name, "1").spec(using(name))]
}

fn stored(site: &Site, name: &str) -> Value {
    site.api().current(&claim(name, 0)).unwrap()
}

fn allocates(request: &Request) -> bool {
    request.body["status"]["allocation"].is_object()
}

#[test]
fn a_claim_is_protected_allocated_and_reserved_before_its_pod_is_bound() {
    let site = site(3);
    let (proxy, _berth) = site.start_behind_proxy();
    site.api().create_all(claimant("p", 2));
    assert_eq!(site.bound("p"), "a");

    let seen = proxy.seen("/namespaces/default/");
    let writes = seen
        .iter()
        .filter(|it| it.method != "GET" && !it.path.contains("events"));
    let paths: Vec<_> = writes
        .map(|it| {
            it.path
                .split(['?'])
                .next()
                .unwrap()
                .split_once("default/")
                .unwrap()
                .1
        })
        .collect();
    assert_eq!(
        paths,
        [
            "resourceclaims/p",
            "resourceclaims/p/status",
            "pods/p/binding"
        ]
    );

    let written = stored(&site, "p");
    let result =
        |device| json!({"request": "gpu", "driver": DRIVER, "pool": "a", "device": device});
    let here = json!({"key": "metadata.name", "operator": "In", "values": ["a"]});
    assert_eq!(written["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(
        written["status"]["allocation"]["devices"],
        json!({"results": [result("gpu-0"), result("gpu-1")]})
    );
    assert_eq!(
        written["status"]["allocation"]["nodeSelector"],
        json!({"nodeSelectorTerms": [{"matchFields": [here]}]})
    );
    assert_eq!(
        written["status"]["reservedFor"],
        json!([{"resource": "pods", "name": "p", "uid": site.pod("p")["metadata"]["uid"]}])
    );
}

#[test]
fn a_pod_wakes_for_its_claim_its_class_a_slice_and_a_claim_that_is_deleted() {
    let site = Site::new();
    let api = site.api();
    api.create(&node("a", 4));
    let _berth = site.start();

    api.create(&pod("p", "1").spec(using("p")));
    site.pending("p", "could not find ResourceClaim \"default/p\"");
    api.create(&claim("p", 1));
    site.pending("p", "request gpu: device class gpu does not exist");
    api.create(&class());
    site.pending("p", NO_DEVICES);
    api.create(&slice("a", 1));
    assert_eq!(site.bound("p"), "a");

    api.create_all(claimant("q", 1));
    site.pending("q", NO_DEVICES);
    api.patch(&claim("p", 1), json!({"metadata": {"finalizers": null}}));
    api.delete(&claim("p", 1));
    assert_eq!(site.bound("q"), "a");
}

#[test]
fn pods_that_share_a_new_claim_all_go_to_its_node() {
    let site = site(2);
    site.api()
        .create_all([node("b", 64), slice("b", 2), claim("shared", 2)]);
    site.api()
        .create_all((0..20).map(|number| pod(&format!("p{number}"), "1").spec(using("shared"))));
    let _berth = site.start();

    let bound = site.drained(20);
    let nodes: BTreeSet<_> = bound
        .iter()
        .map(|pod| pod["spec"]["nodeName"].as_str().unwrap())
        .collect();
    let written = stored(&site, "shared");
    assert_eq!(nodes.len(), 1);
    assert_eq!(
        allocated_to(&written)[0],
        format!("{}/gpu-0", nodes.first().unwrap())
    );
    assert_eq!(
        written["status"]["reservedFor"].as_array().unwrap().len(),
        20
    );
}

#[test]
fn an_allocation_that_holds_a_pod_to_a_full_node_is_freed() {
    let site = site(1);
    let _berth = site.start();
    site.api().create_all(claimant("p", 1));
    site.bound("p");
    site.api().delete(&pod("p", "1"));
    site.api()
        .patch(&claim("p", 1), json!({"status": {"reservedFor": null}}));

    site.api().create_all([node("b", 128), slice("b", 1)]);
    site.api().create(&pod("large", "100").spec(using("p")));
    assert_eq!(site.bound("large"), "b");
    assert_eq!(allocated_to(&stored(&site, "p")), ["b/gpu-0"]);
}

/// The API server compares such parameters byte by byte, and changes their bytes in JSON.
#[test]
fn a_claim_whose_parameters_were_sent_with_spaces_is_allocated_and_shared() {
    let site = site(1);
    let config = json!([{"opaque": {"driver": DRIVER, "parameters": "PARAMETERS"}}]);
    let text = claim("c", 1)
        .spec(json!({"devices": {"config": config}}))
        .to_string();
    site.api().post_text(
        CLAIMS,
        text.replace("\"PARAMETERS\"", r#"{"z": "a < b", "a": [1, 2]}"#),
    );
    let (proxy, _berth) = site.start_behind_proxy();
    for name in ["p", "q"] {
        site.api().create(&pod(name, "1").spec(using("c")));
        assert_eq!(site.bound(name), "a");
    }

    let status = &stored(&site, "c")["status"];
    assert_eq!(
        status["allocation"]["devices"]["config"][0]["opaque"]["parameters"],
        json!({"z": "a < b", "a": [1, 2]})
    );
    assert_eq!(status["reservedFor"].as_array().unwrap().len(), 2);
    let fell_back = proxy
        .seen("/resourceclaims/c")
        .iter()
        .any(|it| it.method == "PUT");
    assert!(fell_back, "the claim must be one that JSON cannot change");
}

#[test]
fn a_failing_selector_and_an_exploding_search_cost_their_own_pods_alone() {
    let site = Site::new();
    site.api()
        .create_all([node("a", 64), class(), slice("a", 31)]);
    let mut berth = site.start();
    let failing = selecting(&format!("device.attributes[{DRIVER:?}].absent"));
    site.api().create_all([
        exploding_claim("hard"),
        pod("hard", "1").spec(using("hard")),
    ]);
    for number in 0..20 {
        let name = format!("bad-{number}");
        site.api().create_all([
            claim_for(&name, failing.clone()),
            pod(&name, "1").spec(using(&name)),
        ]);
    }
    let selector = match ControlPlane::minor_version() {
        ..37 => "selector #0".into(),
        _ => format!("selector #0 on device {DRIVER}/a/gpu-0"),
    };
    let verdict = site.pending(
        "bad-19",
        &format!("claim default/bad-19: {selector}: CEL runtime error"),
    );
    assert_eq!(verdict["reason"], "SchedulerError");
    site.pending("hard", "1 timed out trying to allocate devices");

    site.api().create_all(claimant("good", 2));
    assert_eq!(site.bound("good"), "a");
    berth.assert_running();
}

#[test]
fn an_allocation_whose_reply_is_lost_keeps_its_device() {
    let site = site(1);
    let proxy = Proxy::start(&site.plane);
    proxy.freeze_watches();
    let mut is_first = true;
    proxy.set_rule(
        move |request| match allocates(request) && std::mem::take(&mut is_first) {
            true => Action::PassAndAnswer(504),
            false => Action::Pass,
        },
    );
    site.api()
        .create_all([claimant("p", 1), claimant("q", 1)].concat());
    let _berth = site.start_as(&proxy.kubeconfig);
    let bound = site.drained(1);
    assert_eq!(
        holders(&site),
        BTreeMap::from([("a/gpu-0".into(), name_of(&bound[0]).into())])
    );
}

#[test]
fn an_allocation_that_is_late_can_no_longer_land_once_its_device_has_gone_to_another() {
    let site = site(1);
    let (proxy, _berth) = site.start_behind_proxy();
    let gate = Gate::default();
    let (late, mut is_first) = (gate.clone(), true);
    proxy.set_rule(
        move |request| match allocates(request) && request.path.contains("/p/") {
            true if std::mem::take(&mut is_first) => Action::LandLate(late.clone()),
            true => Action::Answer(403),
            false => Action::Pass,
        },
    );
    site.api().create_all(claimant("p", 1));
    wait_for_allocation_request(&proxy);
    site.api().create_all(claimant("q", 1));
    site.bound("q");

    gate.open();
    site.settle();
    assert_eq!(
        holders(&site),
        BTreeMap::from([("a/gpu-0".into(), "q".into())])
    );
}

#[test]
fn a_device_is_not_allocated_until_the_write_that_frees_it_has_landed() {
    let site = site(1);
    let (proxy, _berth) = site.start_behind_proxy();
    site.api().create_all(claimant("p", 1));
    site.bound("p");
    site.api().delete(&pod("p", "1"));
    site.api()
        .patch(&claim("p", 1), json!({"status": {"reservedFor": null}}));
    site.api().create_all(claimant("q", 1));
    site.pending("q", NO_DEVICES);

    let gate = Gate::default();
    let (held, mut is_first) = (gate.clone(), true);
    proxy.set_rule(
        move |request| match request.path.contains("/resourceclaims/p/") {
            true if std::mem::take(&mut is_first) => Action::Hold(held.clone()),
            true => Action::Answer(403),
            false => Action::Pass,
        },
    );
    site.api()
        .create_all([node("b", 128), pod("large", "100").spec(using("p"))]);
    site.pending("large", "deallocation of ResourceClaim completed");
    site.settle();
    // This makes the held write fail.
    site.api().patch(
        &claim("p", 1),
        json!({"metadata": {"labels": {"changed": "yes"}}}),
    );
    gate.open();
    site.settle();
    assert_eq!(
        holders(&site),
        BTreeMap::from([("a/gpu-0".into(), "p".into())])
    );
}

#[test]
fn a_new_leader_voids_the_allocation_that_the_old_one_has_on_its_way() {
    let site = site(1);
    site.configure(ELECTION);
    let proxy = Proxy::start(&site.plane);
    let gate = hold_allocations(&proxy);
    let mut first = site.replica(&proxy.kubeconfig, &["--identity=first"]);
    first.process.wait_for_log("leading", 1);
    let _second = site.replica(&site.plane.scheduler_kubeconfig(), &["--identity=second"]);
    site.api().create_all(claimant("p", 1));
    wait_for_allocation_request(&proxy);

    first.process.signal(Signal::KILL);
    site.api().delete(&pod("p", "1"));
    site.api().create_all(claimant("q", 1));
    site.bound("q");
    gate.open();
    site.settle();
    assert_eq!(
        holders(&site),
        BTreeMap::from([("a/gpu-0".into(), "q".into())])
    );
}

#[test]
fn a_reload_does_not_forget_the_allocations_that_are_on_their_way() {
    let site = site(1);
    let (proxy, mut berth) = site.start_behind_proxy();
    let gate = hold_allocations(&proxy);
    site.api().create_all(claimant("p", 1));
    wait_for_allocation_request(&proxy);
    site.configure("plugins: {extends: default}\npluginsConfig: [{name: DynamicResources, config: {bindingTimeout: 5m}}]");
    berth.wait_for_log("reloaded the configuration", 1);

    site.api().create_all(claimant("q", 1));
    site.pending("q", NO_DEVICES);
    gate.open();
    assert_eq!(site.bound("p"), "a");
}

#[test]
fn jobs_fill_1600_devices_exactly_while_the_scheduler_is_killed_and_use_them_again() {
    const DEVICES: usize = 1600;
    let site = Site::new();
    let api = site.api();
    let nodes = (0..DEVICES / 8).map(|number| format!("n{number}"));
    api.create_all(nodes.flat_map(|name| [node(&name, 64), slice(&name, 8)]));
    api.create_all([class(), template(claim("two", 2))]);
    let _controllers = site
        .plane
        .controller_manager("job-controller,resourceclaim-controller");
    let job = |name, pods: usize| {
        let spec = pod("", "1")
            .spec(using_template("two"))
            .spec(json!({"restartPolicy": "Never"}))["spec"]
            .take();
        let spec = json!({"parallelism": pods, "completions": pods, "template": {"spec": spec}});
        object("batch/v1/Job", name, json!({"spec": spec}))
    };
    api.create_all([job("first", 450), job("second", 450)]);
    eventually("the Jobs' claims", || {
        let mut pods = api.list("/api/v1/pods");
        pods.retain(|pod| pod["status"]["resourceClaimStatuses"].is_array());
        (pods.len() == 900).then_some(())
    });

    // Each scheduler dies with writes on their way, and with claims and bindings at every stage.
    for allowed in [70, 301, 502, 903] {
        let proxy = Proxy::start(&site.plane);
        let mut writes = 0;
        proxy.set_rule(move |request| {
            writes += usize::from(is_for_placement(request));
            match writes > allowed && is_for_placement(request) {
                true => Action::Answer(503),
                false => Action::Pass,
            }
        });
        let berth = site.spawn(&proxy.kubeconfig);
        let count = || {
            proxy
                .seen("/default/")
                .into_iter()
                .filter(is_for_placement)
                .count()
        };
        eventually("its last write", || (count() > allowed).then_some(()));
        berth.signal(Signal::KILL);
    }
    let _berth = site.start();
    let running = site.drained(DEVICES / 2);
    assert_eq!(holders(&site).len(), DEVICES);
    assert_each_has_its_devices(&site, &running);

    for ending in &running[..100] {
        api.patch(
            &pod(name_of(ending), "1"),
            json!({"status": {"phase": "Succeeded"}}),
        );
    }
    let mut running = site.drained(900);
    running.retain(|pod| pod["status"]["phase"] != "Succeeded");
    assert_eq!(holders(&site).len(), DEVICES);
    assert_each_has_its_devices(&site, &running);
}

#[test]
fn an_extended_resource_becomes_a_claim_only_on_a_node_that_lacks_it() {
    let site = site_as_1_36();
    let offer = json!({"example.com/gpu": "1"});
    let with_plugin =
        node("plugin", 4).with(json!({"status": {"capacity": offer, "allocatable": offer}}));
    site.api()
        .create_all([backing_class(), node("a", 4), slice("a", 2), with_plugin]);
    let _berth = site.start_as(&site.plane.admin_kubeconfig());

    site.api().create(&asking("p", "2"));
    assert_eq!(site.bound("p"), "a");
    let recorded = site.pod("p")["status"]["extendedResourceClaimStatus"].take();
    let mapping = json!({"containerName": "main", "resourceName": "example.com/gpu", "requestName": "container-0-request-1"});
    assert_eq!(recorded["requestMappings"], json!([mapping]));
    let made = stored(&site, recorded["resourceClaimName"].as_str().unwrap());
    assert_eq!(allocated_to(&made), ["a/gpu-0", "a/gpu-1"]);
    assert_eq!(
        made["metadata"]["ownerReferences"][0]["uid"],
        site.pod("p")["metadata"]["uid"]
    );

    site.api().create(&asking("q", "1"));
    assert_eq!(site.bound("q"), "plugin");
    site.api().create(&asking("r", "1"));
    site.pending(
        "r",
        "1 Insufficient example.com/gpu, 1 cannot allocate all claims",
    );
    assert_eq!(site.api().list(CLAIMS).len(), 1);
}

#[test]
fn a_binding_waits_for_its_devices_conditions_and_a_failure_frees_them() {
    let site = site_as_1_36();
    let slow = json!({"devices": [{"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}]});
    site.api()
        .create_all([class(), node("a", 4), slice("a", 1).spec(slow.clone())]);
    let _berth = site.start();
    let wait_on = |node: &str| {
        eventually("the pod to show its node", || {
            (site.pod("p")["status"]["nominatedNodeName"] == node).then_some(())
        });
        eventually("the allocation", || {
            (allocated_to(&stored(&site, "p")) == [format!("{node}/gpu-0")]).then_some(())
        });
        site.settle();
        assert_eq!(site.pod("p")["spec"]["nodeName"], Value::Null);
    };
    let report = |pool: &str, condition: &str| {
        let condition = json!({"type": condition, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let device =
            json!({"driver": DRIVER, "pool": pool, "device": "gpu-0", "conditions": [condition]});
        site.api()
            .patch(&claim("p", 1), json!({"status": {"devices": [device]}}));
    };
    site.api().create_all(claimant("p", 1));
    wait_on("a");

    site.api()
        .create_all([node("b", 4), slice("b", 1).spec(slow)]);
    site.api().delete(&slice("a", 1));
    report("a", "Failed");
    wait_on("b");
    report("b", "Attached");
    assert_eq!(site.bound("p"), "b");
}

#[test]
fn a_snapshot_and_a_live_explanation_have_the_devices() {
    let site = site(3);
    site.api().create(&template(claim("two", 2)));
    let berth = site.start();
    site.api().create_all(claimant("p", 2));
    site.bound("p");
    drop(berth);
    assert_eq!(
        site.json(&["explain", "p"])[0]["devices"][1]["device"],
        "gpu-1"
    );

    std::fs::write(site.path("snapshot.json"), site.output(&["snapshot"])).unwrap();
    let new = [
        [pod("q", "1").spec(using_template("two"))].to_vec(),
        claimant("r", 1).to_vec(),
    ];
    std::fs::write(site.path("new.json"), list(new.concat())).unwrap();
    let table = site.output(&["simulate", "-f", "snapshot.json", "new.json"]);
    for text in ["no node has 2 of gpu", "gets gpu.example.com/a/gpu-2"] {
        assert!(table.contains(text), "{table}");
    }
}

fn is_for_placement(request: &Request) -> bool {
    request.is_binding() || (request.method == "PATCH" && request.path.contains("/resourceclaims/"))
}

/// Keeps every allocation from the API server until the gate is opened.
fn hold_allocations(proxy: &Proxy) -> Gate {
    let gate = Gate::default();
    let held = gate.clone();
    proxy.set_rule(move |request| match allocates(request) {
        true => Action::Hold(held.clone()),
        false => Action::Pass,
    });
    gate
}

fn wait_for_allocation_request(proxy: &Proxy) {
    eventually("a write that allocates", || {
        proxy.seen("/resourceclaims/").into_iter().find(allocates)
    });
}

/// The claim that has each device. No device may be in two.
fn holders(site: &Site) -> BTreeMap<String, String> {
    let mut holders = BTreeMap::new();
    for claim in site.api().list(CLAIMS) {
        for device in allocated_to(&claim) {
            let rival = holders.insert(device.clone(), name_of(&claim).to_owned());
            assert_eq!(rival, None, "{} has {device} too", name_of(&claim));
        }
    }
    holders
}

fn assert_each_has_its_devices(site: &Site, pods: &[Value]) {
    let claims = site.api().list(CLAIMS);
    for pod in pods {
        let name = &pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"];
        let claim = claims
            .iter()
            .find(|it| it["metadata"]["name"] == *name)
            .unwrap();
        assert_eq!(
            claim["status"]["reservedFor"][0]["uid"],
            pod["metadata"]["uid"]
        );
        for result in claim["status"]["allocation"]["devices"]["results"]
            .as_array()
            .unwrap()
        {
            assert_eq!(result["pool"], pod["spec"]["nodeName"]);
        }
    }
}
