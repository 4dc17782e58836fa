//! Each scenario is a namespace with two nodes of its own, and manifests from before and after a change.

use berth_tests::objects::{Extend, node, object, pod};
use serde_json::{Value, json};

pub struct Scenario {
    pub name: String,
    pub nodes: Vec<Value>,
    pub before: Vec<Value>,
    pub after: Vec<Value>,
}

const DEPLOYMENT: &str = "apps/v1/Deployment";
const STATEFUL_SET: &str = "apps/v1/StatefulSet";
const DAEMON_SET: &str = "apps/v1/DaemonSet";
const JOB: &str = "batch/v1/Job";

/// The image tells the versions apart.
fn workload(kind: &str, version: u32, cpu: u32, spec: Value) -> Value {
    let labels = json!({"app": "web"});
    let container =
        json!({"image": format!("app:{version}"), "env": [{"name": "A", "value": "1"}]});
    let pod = pod("", &cpu.to_string())
        .spec(json!({"terminationGracePeriodSeconds": 0, "containers": [container]}));
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    let common = match kind {
        JOB => json!({"template": template.spec(json!({"restartPolicy": "Never"}))}),
        "v1/ReplicationController" => json!({"selector": labels, "template": template}),
        _ => json!({"selector": {"matchLabels": labels}, "template": template}),
    };
    object(kind, "web", json!({"spec": common})).spec(spec)
}

impl Scenario {
    /// Only daemons use the second node, so that no outcome depends on a tie.
    fn new(name: &str, cpus: u32, before: Vec<Value>, after: Vec<Value>) -> Self {
        let own = |object: Value| {
            let selector = json!({"template": {"spec": {"nodeSelector": {"scenario": name}}}});
            let spec = match object["spec"].as_object() {
                Some(spec) if spec.contains_key("template") => selector,
                Some(spec) if spec.contains_key("jobTemplate") => {
                    json!({"jobTemplate": {"spec": selector}})
                }
                _ => Value::Null,
            };
            object.with(json!({"metadata": {"namespace": name}, "spec": spec}))
        };
        let cordoned = node(&format!("{name}-b"), cpus).spec(json!({"unschedulable": true}));
        Self {
            name: name.into(),
            nodes: [node(&format!("{name}-a"), cpus), cordoned]
                .map(|it| it.label("scenario", name))
                .into(),
            before: before.into_iter().map(own).collect(),
            after: after.into_iter().map(own).collect(),
        }
    }

    /// A workload of one CPU a pod gets a new template.
    fn upgrade(
        name: &str,
        cpus: u32,
        kind: &str,
        new_cpu: u32,
        spec: Value,
        change: Value,
    ) -> Self {
        let after = workload(kind, 2, new_cpu, spec.clone()).spec(change);
        Self::new(name, cpus, vec![workload(kind, 1, 1, spec)], vec![after])
    }

    /// A workload keeps its template.
    fn edit(name: &str, kind: &str, spec: Value, change: Value) -> Self {
        let before = workload(kind, 1, 1, spec);
        Self::new(name, 4, vec![before.clone()], vec![before.spec(change)])
    }
}

/// A pod's spec with much that the API server fills in or rewrites.
fn elaborate() -> Value {
    let by_revision = json!({"maxSkew": 9, "topologyKey": "scenario", "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["pod-template-hash"]});
    let container = json!({
        "ports": [{"containerPort": 80}],
        "resources": {"limits": {"memory": "1024Mi"}},
        "readinessProbe": {"httpGet": {"port": 80}},
        "env": [{"name": "A", "value": ""}, {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/app"}],
    });
    let volumes = json!([{"name": "settings", "configMap": {"name": "settings"}}, {"name": "key", "secret": {"secretName": "key"}},
        {"name": "logs", "hostPath": {"path": "/var/log"}}, {"name": "scratch", "emptyDir": {"sizeLimit": "1024Mi"}}]);
    json!({"serviceAccountName": "web", "containers": [container], "volumes": volumes,
        "topologySpreadConstraints": [by_revision], "tolerations": [{"key": "gpu", "operator": "Exists"}]})
}

pub fn written() -> Vec<Scenario> {
    let replicas = |count: u32| json!({"replicas": count});
    let quota = |hard| object("v1/ResourceQuota", "q", json!({"spec": {"hard": hard}}));
    let surge = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    let indexed = json!({"completionMode": "Indexed", "completions": 5, "parallelism": 3});
    let storage = json!({"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let scratch =
        json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": storage}}});
    let with_claims = json!({"replicas": 2, "ordinals": {"start": 5}, "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": storage}], "template": {"spec": {"volumes": [scratch]}}});
    let job = workload(JOB, 1, 1, json!({"parallelism": 2}));
    // Its last run was so long ago that the next is due.
    let cron_job = object(
        "batch/v1/CronJob",
        "web",
        json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}),
    )
    .spec(json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job["spec"]}}));
    let defaults = json!({"type": "Container", "max": {"cpu": "2"}, "default": {"memory": "1Gi"}});
    let range = object(
        "v1/LimitRange",
        "l",
        json!({"spec": {"limits": [defaults]}}),
    );
    let fresh = |name, after| Scenario::new(name, 4, Vec::new(), after);
    let web = |version, cpu, count| workload(DEPLOYMENT, version, cpu, replicas(count));
    vec![
        Scenario::edit("unchanged", DEPLOYMENT, replicas(4), json!({})),
        Scenario::edit(
            "unchanged-in-full",
            DEPLOYMENT,
            json!({"replicas": 4, "template": {"spec": elaborate()}}),
            json!({}),
        ),
        Scenario::edit(
            "unchanged-daemons",
            DAEMON_SET,
            json!({"template": {"spec": elaborate()}}),
            json!({}),
        ),
        Scenario::edit(
            "unchanged-ordinals",
            STATEFUL_SET,
            json!({"replicas": 2, "template": {"spec": elaborate()}}),
            json!({}),
        ),
        Scenario::edit("shrinks", DEPLOYMENT, replicas(4), replicas(1)),
        Scenario::edit(
            "grows",
            "v1/ReplicationController",
            replicas(2),
            replicas(6),
        ),
        Scenario::edit("fewer-ordinals", STATEFUL_SET, replicas(3), replicas(1)),
        Scenario::edit("more-ordinals", STATEFUL_SET, replicas(3), replicas(8)),
        Scenario::edit(
            "suspended",
            JOB,
            json!({"parallelism": 2}),
            json!({"suspend": true}),
        ),
        Scenario::edit(
            "more-indexes",
            JOB,
            indexed.clone(),
            json!({"parallelism": 9}),
        ),
        Scenario::upgrade("no-surge-room", 2, DEPLOYMENT, 1, replicas(2), json!({})),
        Scenario::upgrade("grows-too", 20, DEPLOYMENT, 64, replicas(2), replicas(10)),
        Scenario::upgrade("shrinks-too", 4, DEPLOYMENT, 1, replicas(4), replicas(2)),
        Scenario::upgrade(
            "recreated",
            4,
            DEPLOYMENT,
            2,
            json!({"replicas": 4, "strategy": {"type": "Recreate"}}),
            json!({}),
        ),
        Scenario::upgrade(
            "paused",
            4,
            DEPLOYMENT,
            9,
            replicas(2),
            json!({"paused": true, "replicas": 3}),
        ),
        Scenario::upgrade(
            "no-rollouts",
            4,
            "apps/v1/ReplicaSet",
            2,
            replicas(2),
            replicas(4),
        ),
        Scenario::upgrade(
            "partitioned",
            9,
            STATEFUL_SET,
            2,
            replicas(4),
            json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}}),
        ),
        Scenario::upgrade(
            "on-delete",
            4,
            STATEFUL_SET,
            2,
            json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}}),
            replicas(3),
        ),
        Scenario::upgrade("daemons", 2, DAEMON_SET, 2, json!({}), json!({})),
        Scenario::upgrade("daemons-stick", 2, DAEMON_SET, 3, json!({}), json!({})),
        Scenario::upgrade("daemons-surge", 3, DAEMON_SET, 2, surge.clone(), json!({})),
        Scenario::upgrade("no-room-to-surge", 2, DAEMON_SET, 2, surge, json!({})),
        Scenario::new(
            "quota-sticks",
            9,
            vec![quota(json!({"pods": 2})), web(1, 1, 2)],
            vec![web(2, 1, 2)],
        ),
        Scenario::new(
            "quota-frees",
            9,
            vec![quota(json!({"cpu": 4})), web(1, 1, 4)],
            vec![web(2, 1, 4)],
        ),
        Scenario::new(
            "quota-refuses",
            9,
            vec![quota(json!({"requests.cpu": 5}))],
            vec![web(1, 2, 4)],
        ),
        Scenario::new("in-range", 4, vec![range.clone()], vec![web(1, 2, 1)]),
        Scenario::new("out-of-range", 4, vec![range], vec![web(1, 3, 1)]),
        fresh(
            "new-paused",
            vec![web(1, 1, 2).spec(json!({"paused": true}))],
        ),
        fresh(
            "new-daemons",
            vec![workload(
                DAEMON_SET,
                1,
                1,
                json!({"template": {"spec": {"hostNetwork": true}}}),
            )],
        ),
        fresh(
            "new-claims",
            vec![workload(STATEFUL_SET, 1, 9, with_claims)],
        ),
        fresh("new-indexes", vec![workload(JOB, 1, 0, indexed)]),
        fresh("new-run", vec![cron_job]),
    ]
}

/// An upgrade with any limits, on a node that it may or may not fit.
pub fn random(seed: u64) -> Scenario {
    let mut random = fastrand::Rng::with_seed(seed);
    let replicas = random.u32(1..=6);
    let [surge, unavailable] = [(); 2].map(|()| {
        random
            .choice([json!(0), json!(1), json!(2), json!("25%"), json!("50%")])
            .unwrap()
    });
    let unavailable = if surge == 0 && unavailable == 0 {
        json!(1)
    } else {
        unavailable
    };
    let (kind, spec) = match random.u8(..4) {
        0 => (
            STATEFUL_SET,
            json!({"podManagementPolicy": random.choice(["Parallel", "OrderedReady"])}),
        ),
        _ => (
            DEPLOYMENT,
            json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}),
        ),
    };
    let spec = spec.with(json!({"replicas": replicas}));
    Scenario::upgrade(
        &format!("seed-{seed}"),
        replicas + random.u32(..5),
        kind,
        random.u32(1..=3),
        spec,
        json!({}),
    )
}
