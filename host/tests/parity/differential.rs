//! Generated clusters, judged by Berth and by the real kube-scheduler, from one configuration file.
//!
//! A proxy keeps kube-scheduler's writes from landing, so each pod meets the same cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use berth_tests::objects::{ZONE, condition, list, name_of};
use berth_tests::{
    Action, ControlPlane, Devices, Generator, Process, Proxy, Request, eventually, seeds,
};
use serde_json::{Value, json};

use crate::{Decision, explain};

const PODS: usize = 40;
const WEIGHTS: [(&str, f64); 5] = [
    ("DynamicResources", 2.0),
    ("TaintToleration", 3.0),
    ("NodeAffinity", 2.0),
    ("PodTopologySpread", 2.0),
    ("InterPodAffinity", 2.0),
];
const FLAGS: [&str; 2] = [
    "--vmodule=schedule_one=10",
    // This way a pod's condition is written after its victims are chosen, and it is tried only once.
    "--feature-gates=SchedulerAsyncPreemption=false,SchedulerPopFromBackoffQ=false",
];

#[test]
fn generated_clusters_get_the_same_decisions_as_from_kube_scheduler() {
    let minor = ControlPlane::minor_version();
    let plane = ControlPlane::start_with(gates(minor));
    plane.api.create_all(Generator::foundation());
    let proxy = Proxy::start(&plane);
    proxy.set_rule(|request| match &*request.method {
        "GET" => Action::Pass,
        "PATCH" if request.path.contains("/pods/pending-") => Action::Pass,
        _ if is_about_victim(request) => {
            Action::Pretend(json!({"apiVersion": "v1", "kind": "Pod"}))
        }
        _ => Action::Answer(403),
    });

    let (mut differences, mut outcomes) = (Vec::new(), BTreeMap::new());
    for seed in seeds(4) {
        let found = compare(seed, minor, &plane, &proxy, &mut outcomes);
        differences.extend(
            found
                .into_iter()
                .map(|how| format!("seed {seed}, {how}"))
                .inspect(|line| eprintln!("{line}")),
        );
    }
    eprintln!("compared: {outcomes:?}");
    assert!(
        differences.is_empty(),
        "{} decisions differ",
        differences.len()
    );
    assert_eq!(
        outcomes.len(),
        6,
        "the clusters must exercise every outcome"
    );
}

/// Tolerations that compare are off by default.
fn gates(minor: u16) -> &'static [&'static str] {
    match minor {
        34 => &[],
        _ => &["--feature-gates=TaintTolerationComparisonOperators=true"],
    }
}

/// The cluster and its pending pods.
fn generate(seed: u64, minor: u16) -> (Vec<Value>, Vec<Value>) {
    let mut generator = Generator::new(seed);
    let mut objects = without_shared_ports(without_shared_exclusive_claims(generator.cluster()));
    objects.extend((0..PODS).map(|number| generator.pod(&format!("pending-{number}"))));
    let mut cluster: Vec<_> = objects
        .into_iter()
        .map(|object| generator.with_newer_fields(minor, object))
        .collect();
    let pending = cluster.split_off(cluster.len() - PODS);
    let mut devices = Devices::new(&mut generator, minor);
    let pending = pending
        .into_iter()
        .map(|pod| devices.claiming(pod))
        .collect();
    cluster.extend(devices.into_objects());
    (cluster, pending)
}

fn is_about_victim(request: &Request) -> bool {
    request.path.contains("/pods/node-")
}

fn compare(
    seed: u64,
    minor: u16,
    plane: &ControlPlane,
    proxy: &Proxy,
    outcomes: &mut BTreeMap<&str, usize>,
) -> Vec<String> {
    let (cluster, pending) = generate(seed, minor);
    plane.api.create_all(cluster.clone());
    let settings = json!({
        "clientConnection": {"contentType": "application/json"},
        "podInitialBackoffSeconds": 600,
        "podMaxBackoffSeconds": 600,
        "profiles": [{"percentageOfNodesToScore": 100, "pluginConfig": arguments(seed)}],
    });
    let flags = [&FLAGS, gates(minor)].concat();
    let mut scheduler = plane.kube_scheduler(&proxy.kubeconfig, settings, &flags);

    // Berth gets the manifests as written, so its defaulting is compared too.
    let manifests = plane.folder().join("manifests.json");
    fs::write(
        &manifests,
        list([Generator::foundation(), cluster.clone(), pending.clone()].concat()),
    )
    .unwrap();
    let config = plane.folder().join("kube-scheduler.json");
    let explained = explain(
        &[&manifests],
        &[
            "--config",
            config.to_str().unwrap(),
            "--kubernetes",
            &format!("1.{minor}"),
        ],
    );

    let priority = |pod: &Value| pod["spec"]["priority"].as_i64().unwrap_or(0);
    let mut differences = Vec::new();
    for pod in &pending {
        let outranks_someone = cluster
            .iter()
            .any(|it| it["kind"] == "Pod" && priority(it) < priority(pod));
        let (decision, preemption) = observe(pod, outranks_someone, plane, proxy, &mut scheduler);
        let item = decision.find_in(&explained);
        let victims = item["victims"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it.as_str().unwrap().to_owned());
        let ours = item["nominatedNode"]
            .as_str()
            .map(|node| (node.to_owned(), victims.collect()));
        let difference = decision.difference(item).or_else(|| {
            (ours != preemption).then(|| format!("expected {preemption:?}, got {ours:?}"))
        });
        differences.extend(difference.map(|how| format!("{}: {how}", decision.pod)));
        let message = decision.message.as_deref().unwrap_or_default();
        let lacks_devices = message.contains("cannot allocate all claims");
        let outcome = match decision.feasible.len() {
            0 if preemption.is_some() => "preempts",
            0 if lacks_devices => "lacks devices",
            0 => "fits nowhere",
            _ if pod["spec"].get("resourceClaims").is_some() => "fits with devices",
            _ if pod["spec"].get("volumes").is_some() => "fits with volumes",
            _ => "fits",
        };
        *outcomes.entry(outcome).or_default() += 1;
    }
    drop(scheduler);
    plane.api.delete_all(&cluster);
    differences
}

/// With two users of a ReadWriteOncePod claim, kube-scheduler preempts one and takes the claim for free.
fn without_shared_exclusive_claims(mut cluster: Vec<Value>) -> Vec<Value> {
    let exclusive = cluster
        .iter()
        .filter(|it| it["spec"]["accessModes"][0] == "ReadWriteOncePod");
    let mut is_used: BTreeMap<_, _> = exclusive
        .map(|claim| (name_of(claim).to_owned(), false))
        .collect();
    cluster.retain(|object| {
        let volumes = object["spec"]["volumes"].as_array().into_iter().flatten();
        let mut claims =
            volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        claims.all(|claim| {
            is_used
                .get_mut(claim)
                .is_none_or(|is_used| !std::mem::replace(is_used, true))
        })
    });
    cluster
}

/// No kubelet runs two pods on one host port. kube-scheduler would preempt one and take the port for free.
fn without_shared_ports(mut cluster: Vec<Value>) -> Vec<Value> {
    let mut in_use = BTreeSet::new();
    cluster.retain(|object| {
        let port = &object["spec"]["containers"][0]["ports"][0];
        port.is_null() || in_use.insert(format!("{} {port}", object["spec"]["nodeName"]))
    });
    cluster
}

/// Every other seed has the default arguments.
fn arguments(seed: u64) -> Value {
    let resources = json!([{"name": "cpu", "weight": 3}, {"name": "memory", "weight": 1}, {"name": "nvidia.com/gpu", "weight": 2}]);
    let shape = json!([{"utilization": 10, "score": 0}, {"utilization": 60, "score": 10}, {"utilization": 100, "score": 3}]);
    let fit = |strategy: Value| json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}});
    let balanced = json!({"resources": [{"name": "cpu"}, {"name": "memory"}, {"name": "ephemeral-storage"}, {"name": "nvidia.com/gpu"}]});
    let spread = json!({"defaultingType": "List", "defaultConstraints": [
        {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"},
        {"maxSkew": 2, "topologyKey": "pool", "whenUnsatisfiable": "ScheduleAnyway"}]});
    match seed % 4 {
        1 => json!([
            fit(json!({"type": "MostAllocated", "resources": resources})),
            {"name": "NodeResourcesBalancedAllocation", "args": balanced},
            {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 30, "ignorePreferredTermsOfExistingPods": true}}]),
        3 => json!([
            fit(json!({"type": "RequestedToCapacityRatio", "resources": resources, "requestedToCapacityRatio": {"shape": shape}})),
            {"name": "PodTopologySpread", "args": spread}]),
        _ => json!([]),
    }
}

/// kube-scheduler's decision, and the node and victims of any preemption.
fn observe(
    pod: &Value,
    outranks_someone: bool,
    plane: &ControlPlane,
    proxy: &Proxy,
    scheduler: &mut Process,
) -> (Decision, Option<(String, BTreeSet<String>)>) {
    proxy.forget_requests();
    plane.api.create(pod);
    let judged = eventually("kube-scheduler's verdict", || {
        scheduler.assert_running();
        plane
            .api
            .current(pod)
            .filter(|pod| condition(pod, "PodScheduled").is_some())
    });
    plane.api.delete(pod);

    let name = format!(
        "{}/{}",
        pod["metadata"]["namespace"].as_str().unwrap(),
        name_of(pod)
    );
    let mut decision = Decision {
        pod: name,
        ..Decision::default()
    };
    let verdict = condition(&judged, "PodScheduled").unwrap();
    if verdict["reason"] == "Unschedulable" {
        let message = verdict["message"].as_str().unwrap();
        // Berth is silent about claims that it has not freed, and speaks of preemption only if it has someone to outrank.
        let mut message = message.to_owned();
        for idle in [" no new claims to deallocate", " still not schedulable"] {
            message = message.replace(&format!("{idle},"), "").replace(idle, "");
        }
        // After some PreFilters, kube-scheduler ends with an internal error of its own.
        let message = message.replace(". not found", ".");
        let is_cut = |_: &(&str, &str)| !outranks_someone;
        decision.message = Some(
            message
                .split_once(" preemption: ")
                .filter(is_cut)
                .map_or(&*message, |(first, _)| first)
                .into(),
        );
        let victim = |request: &Request| {
            request
                .path
                .split('/')
                .skip(4)
                .step_by(2)
                .take(2)
                .collect::<Vec<_>>()
                .join("/")
        };
        let victims = proxy
            .seen("/pods/")
            .iter()
            .filter(|request| is_about_victim(request))
            .map(victim)
            .collect();
        return (
            decision,
            judged["status"]["nominatedNodeName"]
                .as_str()
                .map(|node| (node.to_owned(), victims)),
        );
    }

    let (log, mention) = (scheduler.log(), format!("pod=\"{}\"", decision.pod));
    let mut feasible = BTreeSet::new();
    for line in log.lines().filter(|line| line.contains(&mention)) {
        let value = |key: &str| {
            line.split_once(&format!(" {key}="))
                .map(|(_, rest)| rest.split(' ').next().unwrap().trim_matches('"'))
        };
        if line.contains("\"Plugin scored node for pod\"") {
            let (node, plugin) = (value("node").unwrap(), value("plugin").unwrap());
            let weight = WEIGHTS
                .iter()
                .find(|(name, _)| *name == plugin)
                .map_or(1.0, |(_, weight)| *weight);
            let score = value("score").unwrap().parse::<f64>().unwrap() / weight;
            decision
                .scores
                .entry(node.into())
                .or_default()
                .insert(plugin.into(), score);
        }
        // A lone feasible node is not scored, and shows only in the refused binding.
        if [
            "\"Plugin scored node for pod\"",
            "\"Plugin Failed\"",
            "\"Plugin failed\"",
        ]
        .iter()
        .any(|text| line.contains(text))
        {
            feasible.insert(value("node").unwrap().to_owned());
        }
    }
    assert!(
        !feasible.is_empty(),
        "kube-scheduler failed on {}: {verdict}",
        decision.pod
    );
    (
        Decision {
            feasible: feasible.into_iter().collect(),
            ..decision
        },
        None,
    )
}
