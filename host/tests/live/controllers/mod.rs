//! The same manifests go to `simulate` and to a real control plane with kube-controller-manager, and
//! must lead to the same pods. The test plays the kubelets.

mod scenarios;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant};

use berth_cluster::{Path, Pod};
use berth_manifests::Manifests;
use berth_tests::objects::{Extend, condition, list, name_of, node, object};
use berth_tests::{Api, eventually, seeds};
use serde_json::{Value, json};

use self::scenarios::Scenario;
use crate::site::Site;

const CONTROLLERS: &str = "cronjob-controller,daemonset-controller,deployment-controller,ephemeral-volume-controller,\
    job-controller,replicaset-controller,replicationcontroller-controller,resourcequota-controller,statefulset-controller";
const WORKLOADS: [&str; 6] = [
    "apis/apps/v1/deployments",
    "apis/apps/v1/replicasets",
    "apis/apps/v1/statefulsets",
    "apis/apps/v1/daemonsets",
    "apis/batch/v1/jobs",
    "api/v1/replicationcontrollers",
];
/// A rollout passes through states at which another would stick, so a state counts once it has lasted this long.
const AT_REST: Duration = Duration::from_secs(3);

/// For each namespace: the pods that were there before and stay, the new ones with a node, and those without.
type Tally = BTreeMap<String, [usize; 3]>;

#[test]
fn workloads_and_admission_make_the_pods_that_the_real_ones_do() {
    let mut scenarios = scenarios::written();
    scenarios.extend(seeds(16).map(scenarios::random));
    let each = |part: fn(&Scenario) -> &Vec<Value>| {
        Vec::from_iter(scenarios.iter().flat_map(part).cloned())
    };
    let site = Site::new();
    let api = site.api();
    // With a node that is down, the tolerations that admission adds are simulated too.
    let down = node("down", 1)
        .spec(json!({"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}]}));
    let class =
        json!({"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"});
    let common = [
        down,
        object("storage.k8s.io/v1/StorageClass", "late", class),
        object(
            "scheduling.k8s.io/v1/PriorityClass",
            "usual",
            json!({"value": 5, "globalDefault": true}),
        ),
    ];
    let namespaces = scenarios
        .iter()
        .map(|it| object("v1/Namespace", &it.name, json!({})));
    api.create_all(namespaces.chain(common).chain(each(|it| &it.nodes)));
    let _controllers = site.plane.controller_manager(CONTROLLERS);
    let _berth = site.start();

    let (workloads, rules): (Vec<_>, Vec<_>) = each(|it| &it.before)
        .into_iter()
        .partition(|it| it["spec"]["template"].is_object());
    api.create_all(rules);
    eventually("the quotas' statuses", || {
        let quotas = api.list("/api/v1/resourcequotas");
        quotas
            .iter()
            .all(|it| it["status"]["used"].is_object())
            .then_some(())
    });
    fs::write(site.path("before.json"), list(workloads.clone())).unwrap();
    site.output(&["snapshot", "--out=empty.json"]);
    let expected = predict(&site, &["empty.json", "before.json"], &[]);
    api.create_all(workloads);
    let before = settle(api, &[], &expected);

    // A snapshot has no templates, and what kubectl lists has. Both must give the right answer.
    site.output(&["snapshot", "--out=snapshot.json"]);
    let listed = WORKLOADS
        .iter()
        .chain(&["api/v1/pods"])
        .map(|path| api.try_get(&format!("/{path}")).unwrap().to_string());
    fs::write(site.path("listed.json"), Vec::from_iter(listed).join("\n")).unwrap();
    fs::write(site.path("after.json"), list(each(|it| &it.after))).unwrap();
    let expected = predict(&site, &["snapshot.json", "after.json"], &before);
    assert_same(
        &predict(
            &site,
            &["snapshot.json", "listed.json", "after.json"],
            &before,
        ),
        &expected,
    );
    assert_eq!(
        site.json(&["simulate", "-f", "snapshot.json", "listed.json"])["placements"],
        json!([])
    );

    for object in each(|it| &it.after) {
        match api.current(&object) {
            Some(_) => api.patch(&object, object.clone()),
            None => api.create(&object),
        }
    }
    let after = settle(api, &before, &expected);
    let made = Manifests::read(&[site.path("snapshot.json"), site.path("after.json")]).unwrap();
    assert_made_alike(&made.pods, &after, &before);
}

fn full_name(pod: &Value) -> String {
    format!(
        "{}/{}",
        pod["metadata"]["namespace"].as_str().unwrap(),
        name_of(pod)
    )
}

fn count(tally: &mut Tally, pod: &str, column: usize) {
    tally
        .entry(pod.split('/').next().unwrap().into())
        .or_default()[column] += 1;
}

fn predict(site: &Site, files: &[&str], before: &[Value]) -> Tally {
    let result = site.json(&[&["simulate", "-f"], files].concat());
    let deleted = result["deleted"].as_array().cloned().unwrap_or_default();
    let mut tally = Tally::new();
    for pod in before
        .iter()
        .map(full_name)
        .filter(|pod| !deleted.contains(&json!(pod)))
    {
        count(&mut tally, &pod, 0);
    }
    for placement in result["placements"].as_array().unwrap() {
        let pod = placement["pod"].as_str().unwrap();
        match placement["message"].as_str() {
            None => count(&mut tally, pod, 1),
            Some(message) if message.starts_with("the API server refuses it") => {}
            Some(_) => count(&mut tally, pod, 2),
        }
    }
    tally
}

/// Makes each bound pod ready until the cluster is at rest, and returns its pods. They must be as expected.
fn settle(api: &Api, before: &[Value], expected: &Tally) -> Vec<Value> {
    let old: BTreeSet<_> = before
        .iter()
        .map(|pod| pod["metadata"]["uid"].to_string())
        .collect();
    let mut last = Vec::new();
    let mut changed = Instant::now();
    eventually("the controllers to rest", || {
        let pods = api.list("/api/v1/pods");
        let mut tally = Tally::new();
        for pod in &pods {
            let is_bound = pod["spec"]["nodeName"].is_string();
            if is_bound && condition(pod, "Ready").is_none() {
                let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
                // Its controller may have deleted it meanwhile.
                api.try_patch(
                    &object("v1/Pod", "", pod.clone()),
                    json!({"status": {"phase": "Running", "conditions": [ready]}}),
                );
            }
            let is_old = old.contains(&pod["metadata"]["uid"].to_string());
            count(
                &mut tally,
                &full_name(pod),
                if is_old { 0 } else { 2 - usize::from(is_bound) },
            );
        }
        if pods != last {
            last = pods;
            changed = Instant::now();
        }
        if tally != *expected && changed.elapsed() > AT_REST / 3 {
            end_backoffs(api);
        }
        if changed.elapsed() > 10 * AT_REST {
            assert_same(&tally, expected);
        }
        (tally == *expected && changed.elapsed() > AT_REST).then(|| last.clone())
    })
}

/// A ReplicaSet whose pods were refused waits for up to minutes, unless it is changed.
fn end_backoffs(api: &Api) {
    for set in api.list("/apis/apps/v1/replicasets") {
        if condition(&set, "ReplicaFailure").is_some() {
            let nudge =
                json!({"metadata": {"annotations": {"nudge": fastrand::u64(..).to_string()}}});
            api.try_patch(&object("apps/v1/ReplicaSet", "", set), nudge);
        }
    }
}

#[track_caller]
fn assert_same(found: &Tally, expected: &Tally) {
    let names: BTreeSet<_> = found.keys().chain(expected.keys()).collect();
    let pairs = names
        .into_iter()
        .map(|name| (name, found.get(name), expected.get(name)));
    let differences: Vec<_> = pairs
        .filter(|(_, found, expected)| found != expected)
        .collect();
    assert_eq!(
        differences,
        [],
        "each scenario with what was found and what was simulated"
    );
}

/// Each new pod of the cluster must have a simulated twin.
fn assert_made_alike(simulated: &[Pod], after: &[Value], before: &[Value]) {
    let twins: Vec<_> = simulated.iter().map(traits).collect();
    let is_new = |pod: &&Value| {
        before
            .iter()
            .all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"])
    };
    let mut compared = 0;
    for pod in after.iter().filter(is_new) {
        let real = traits(&Pod::parse(&pod.to_string()).unwrap());
        let kin: Vec<_> = twins
            .iter()
            .filter(|it| it["metadata.namespace"] == real["metadata.namespace"])
            .collect();
        assert!(kin.contains(&&real), "{real}\nis not among\n{}", json!(kin));
        compared += 1;
    }
    assert!(compared > 50, "{compared}");
}

/// All that bears on a pod's placement, without the names and hashes that are made up at random.
fn traits(pod: &Pod) -> Value {
    const PATHS: [&str; 12] = [
        "metadata.namespace",
        "metadata.labels",
        "requests",
        "limits",
        "claims",
        "images",
        "spec.affinity",
        "spec.nodeSelector",
        "spec.priority",
        "spec.priorityClassName",
        "spec.tolerations",
        "status.qosClass",
    ];
    let field = |path| -> Value {
        serde_json::from_str(pod.raw_field(Path::new(path)).unwrap_or("null")).unwrap()
    };
    let mut traits = Value::from_iter(PATHS.map(|path| (path, field(path))));
    for (key, value) in traits["metadata.labels"].as_object_mut().unwrap() {
        if ["hash", "uid", "generation", "job-name"]
            .iter()
            .any(|end| key.ends_with(end))
        {
            *value = Value::Null;
        }
    }
    traits["owner"] = pod.owner().unwrap_or_default().kind.into();
    traits
}
