use serde_json::{Value, json};

use super::{APPS, Generator, IMAGES, NAMESPACES, PRIORITIES, ZONES};
use crate::objects::{Extend, HOSTNAME, PREFERRED, REQUIRED, ZONE, object};

impl Generator {
    pub fn running_pod(&mut self, name: &str, node: &str) -> Value {
        self.started += 1;
        let start = format!(
            "2026-01-01T00:{:02}:{:02}Z",
            self.started * 37 % 60,
            self.started / 60 % 60
        );
        self.pod(name)
            .on(node)
            .with(json!({"status": {"phase": "Running", "startTime": start}}))
    }

    pub fn pod(&mut self, name: &str) -> Value {
        let (namespace, app) = (
            self.pick(&[
                "default",
                "default",
                "default",
                NAMESPACES[1],
                NAMESPACES[2],
            ]),
            self.pick(&APPS),
        );
        let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": "1", "controller": true}]);
        let metadata =
            json!({"namespace": namespace, "labels": {"app": app, "rev": self.pick(&["1", "2"])}});
        let mut pod = object(
            "v1/Pod",
            name,
            json!({"metadata": metadata, "spec": {"containers": [self.container("main")]}}),
        );
        pod = pod.with(json!({"metadata": {"ownerReferences": self.maybe(40, |_| owner)}}));
        if self.chance(60) {
            let (class, priority, policy) = self.pick(&PRIORITIES);
            pod = pod
                .spec(json!({"priorityClassName": class, "priority": priority, "preemptionPolicy": policy}));
        }
        if self.chance(6) {
            let whole = json!({"requests": {"cpu": "1200m", "memory": "2Gi"}});
            pod["spec"]["containers"][0]["resources"] = json!({});
            pod = pod.spec(json!({"resources": whole}));
        } else if self.chance(25) {
            let sidecar = self
                .container("sidecar")
                .with(json!({"restartPolicy": "Always", "ports": null}));
            let init = [sidecar, self.container("init")];
            pod = pod.spec(json!({"initContainers": init[self.below(2)..]}));
        }
        let mut affinity = json!({});
        for (kind, rules) in [
            ("nodeAffinity", self.maybe(25, Self::node_affinity)),
            ("podAffinity", self.maybe(18, Self::pod_rules)),
            ("podAntiAffinity", self.maybe(22, Self::pod_rules)),
        ] {
            affinity = affinity.with(json!({kind: rules}));
        }
        pod.spec(json!({
            "affinity": affinity,
            "nodeSelector": self.maybe(10, |it| json!({"pool": it.pick(&["general", "spot"])})),
            "tolerations": self.maybe(35, |it| it.one_or_two(Self::toleration)),
            "topologySpreadConstraints": self.maybe(25, |it| it.constraints(app)),
            "volumes": self.maybe(if namespace == "default" { 45 } else { 3 }, Self::volumes),
        }))
    }

    fn container(&mut self, name: &str) -> Value {
        let amounts = json!({}).with(json!({
            "cpu": self.maybe(85, |it| it.pick(&["0", "100m", "250m", "500m", "1", "1500m", "3"]).into()),
            "memory": self.maybe(80, |it| it.pick(&["64Mi", "512Mi", "1G", "3Gi"]).into()),
            "ephemeral-storage": self.maybe(6, |_| "9Gi".into()),
        }));
        let resources = if self.chance(15) {
            json!({"limits": amounts})
        } else {
            json!({"requests": amounts})
        };
        let gpu = json!({"nvidia.com/gpu": "1"});
        let resources = if self.chance(8) {
            resources.with(json!({"requests": gpu, "limits": gpu}))
        } else {
            resources
        };
        let port = |it: &mut Self| {
            let (protocol, ip) = (
                it.pick(&["TCP", "TCP", "UDP"]),
                it.pick(&["", "10.0.0.1", "10.0.0.2"]),
            );
            let number = if name == "main" {
                it.pick(&[80, 81])
            } else {
                82 + name.len()
            };
            json!([{"containerPort": number, "hostPort": number, "protocol": protocol, "hostIP": ip}])
        };
        let image = self.pick(&IMAGES).0.trim_end_matches(":latest");
        json!({"name": name, "image": image, "resources": resources})
            .with(json!({"ports": self.maybe(15, port)}))
    }

    fn toleration(&mut self) -> Value {
        self.pick(&[
            json!({"operator": "Exists"}),
            json!({"key": "dedicated", "value": "yes"}),
            json!({"key": "dedicated", "value": "no", "effect": "NoSchedule"}),
            json!({"key": "slow", "operator": "Exists", "effect": "PreferNoSchedule"}),
            json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}),
        ])
    }

    fn node_affinity(&mut self) -> Value {
        let requirement = |it: &mut Self| match it.pick(&[
            "In",
            "NotIn",
            "Exists",
            "DoesNotExist",
            "Gt",
            "Lt",
        ]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": ZONE, "operator": operator, "values": [it.pick(&ZONES), it.pick(&ZONES)]})
            }
            operator @ ("Gt" | "Lt") => {
                json!({"key": "gen", "operator": operator, "values": ["2"]})
            }
            operator => json!({"key": "pool", "operator": operator}),
        };
        let term = |it: &mut Self| {
            if it.chance(85) {
                return json!({"matchExpressions": it.one_or_two(requirement)});
            }
            let by_name = |it: &mut Self| json!({"key": "metadata.name", "operator": it.pick(&["In", "In", "NotIn"]), "values": [format!("node-{}", it.below(8))]});
            json!({"matchFields": it.one_or_two(by_name)})
        };
        json!({}).with(json!({
            REQUIRED: self.maybe(50, |it| json!({"nodeSelectorTerms": it.one_or_two(term)})),
            PREFERRED: self.maybe(70, |it| it.one_or_two(|it| json!({"weight": 1 + it.below(100), "preference": term(it)}))),
        }))
    }

    fn selector(&mut self, app: &str) -> Value {
        match self.below(12) {
            0 => json!({}),
            1 => {
                json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]})
            }
            2 | 3 => {
                json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, self.pick(&APPS)]}]})
            }
            _ => json!({"matchLabels": {"app": app}}),
        }
    }

    fn pod_rules(&mut self) -> Value {
        let term = |it: &mut Self| {
            let app = it.pick(&APPS);
            json!({"topologyKey": it.pick(&[HOSTNAME, HOSTNAME, ZONE, "pool"]), "labelSelector": it.selector(app)}).with(json!({
                "namespaces": it.maybe(15, |it| json!([it.pick(&NAMESPACES)])),
                "namespaceSelector": it.maybe(20, |it| it.pick(&[json!({}), json!({"matchLabels": {"team": "shop"}})])),
                it.pick(&["matchLabelKeys", "mismatchLabelKeys"]): it.maybe(15, |_| json!(["rev"])),
            }))
        };
        json!({}).with(json!({
            REQUIRED: self.maybe(40, |it| it.one_or_two(term)),
            PREFERRED: self.maybe(70, |it| it.one_or_two(|it| json!({"weight": 1 + it.below(100), "podAffinityTerm": term(it)}))),
        }))
    }

    fn constraints(&mut self, app: &str) -> Value {
        let (first, count) = (self.below(2), 1 + self.below(2));
        let constraint = |key: &&str| {
            let is_hard = self.chance(50);
            let when = if is_hard {
                "DoNotSchedule"
            } else {
                "ScheduleAnyway"
            };
            let policy = |it: &mut Self| it.pick(&["Honor", "Ignore"]).into();
            json!({"topologyKey": key, "maxSkew": 1 + self.below(2), "whenUnsatisfiable": when, "labelSelector": self.selector(app)}).with(json!({
                "minDomains": self.maybe(if is_hard { 25 } else { 0 }, |it| (2 + it.below(3)).into()),
                "matchLabelKeys": self.maybe(20, |_| json!(["rev", "absent"])),
                "nodeAffinityPolicy": self.maybe(30, policy),
                "nodeTaintsPolicy": self.maybe(30, policy),
            }))
        };
        [ZONE, HOSTNAME, "pool"][first..first + count]
            .iter()
            .map(constraint)
            .collect()
    }
}
