use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::container::Containers;
use super::decode::{Decoder, or_default};
use super::document::{Document, Text, descend, unquoted};
use super::requests::Requests;
use super::storage::Storage;
use super::{AffinityTerm, DecodeError, Labels, Path, Resources};
use crate::Name;

#[derive(Clone, Debug)]
pub struct Pod {
    pub uid: Name,
    pub namespace: Name,
    pub name: Name,
    pub node_name: Option<Name>,
    pub scheduler_name: Name,
    pub priority: i32,
    pub may_preempt: bool,
    pub nominated_node: Option<Name>,
    pub terminating: bool,
    /// Whether a scheduler has chosen it as a victim.
    pub preempted: bool,
    /// Succeeded or Failed: it holds nothing any more.
    pub finished: bool,
    pub started: Option<jiff::Timestamp>,
    pub gates: Vec<String>,
    pub requests: Resources,
    /// What `salvage` had to leave out.
    pub defect: Option<Box<DecodeError>>,
    /// None if they are the requests.
    limits: Option<Resources>,
    pub(crate) non_zero_placed: [i64; 2],
    pub(crate) identity: Arc<Identity>,
    pub(crate) terms: Box<[Arc<AffinityTerm>]>,
    /// The JSON of each of `Pod::FACTS`.
    facts: [Option<Box<str>>; Pod::FACTS.len()],
    document: Document,
}

/// All that a selection can see of a pod. Replicas share one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub namespace: Name,
    pub labels: Labels,
    pub terminating: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Condition<'a> {
    r#type: Text<'a>,
    status: Text<'a>,
    #[serde(deserialize_with = "or_default")]
    reason: Text<'a>,
}

#[derive(Deserialize)]
struct Gate {
    name: String,
}

impl Pod {
    /// The fields that the host derives, beside the pod's own.
    pub const FACTS: [&str; 8] = [
        "requests",
        "limits",
        "nonZeroRequests",
        "hostPorts",
        "images",
        "claims",
        "claimOwner",
        "disks",
    ];

    pub fn parse(json: &str) -> Result<Self, DecodeError> {
        let mut pod = Self::decode(json)?;
        pod.defect.take().map_or(Ok(pod), |defect| Err(*defect))
    }

    /// Decodes what it can of a pod that `parse` refused, since a bound pod holds room regardless.
    pub fn salvage(json: &str) -> Option<Self> {
        Self::decode(json).ok()
    }

    fn decode(json: &str) -> Result<Self, DecodeError> {
        let document = Document::parse(json)?;
        let mut decoder = Decoder::new(&document);
        let name = decoder.own_name()?;
        let namespace = decoder
            .name("metadata", "namespace")
            .unwrap_or_else(|| "default".into());
        let uid = decoder
            .name("metadata", "uid")
            .unwrap_or_else(|| format!("{namespace}/{name}").into());
        let terminating = document.member("metadata", "deletionTimestamp").is_some();
        let labels = decoder.read("metadata", "labels");

        let conditions: Vec<Condition> = decoder.read("status", "conditions");
        let has_condition = |name: &str, reason: &str| {
            conditions
                .iter()
                .any(|it| it.r#type.0 == name && it.status.0 == "True" && it.reason.0 == reason)
        };
        let containers = Containers::decode(&mut decoder);
        let requests = Requests::decode(
            &mut decoder,
            &containers,
            has_condition("PodResizePending", "Infeasible"),
        );
        let storage = Storage::decode(&mut decoder, &namespace, &name);
        let [cpu, memory] = requests.non_zero_incoming;
        let facts = [
            to_json(&requests.effective),
            to_json(requests.limits.as_ref().unwrap_or(&requests.effective)),
            Some(format!(r#"{{"cpu":{cpu},"memory":{memory}}}"#).into()),
            unless_empty(&containers.host_ports()),
            to_json(&containers.images()),
            unless_empty(&storage.claims),
            storage
                .claims
                .iter()
                .any(|claim| claim.ephemeral)
                .then(|| to_json(&uid))
                .flatten(),
            unless_empty(&storage.disks),
        ];

        Ok(Self {
            node_name: decoder.name("spec", "nodeName"),
            scheduler_name: decoder
                .name("spec", "schedulerName")
                .unwrap_or_else(|| "default-scheduler".into()),
            priority: decoder.read("spec", "priority"),
            may_preempt: decoder.read::<Text>("spec", "preemptionPolicy").0 != "Never",
            nominated_node: decoder.name("status", "nominatedNodeName"),
            preempted: has_condition("DisruptionTarget", "PreemptionByScheduler"),
            finished: matches!(
                &*decoder.read::<Text>("status", "phase").0,
                "Succeeded" | "Failed"
            ),
            started: decoder.read("status", "startTime"),
            gates: decoder
                .read::<Vec<Gate>>("spec", "schedulingGates")
                .into_iter()
                .map(|gate| gate.name)
                .collect(),
            terms: AffinityTerm::decode_all(&mut decoder, &namespace),
            defect: decoder.defects.into_iter().next().map(Box::new),
            identity: Arc::new(Identity {
                namespace: namespace.clone(),
                labels,
                terminating,
            }),
            requests: requests.effective,
            limits: requests.limits,
            non_zero_placed: requests.non_zero_placed,
            uid,
            namespace,
            name,
            terminating,
            facts,
            document,
        })
    }

    pub fn json(&self) -> &str {
        self.document.text()
    }

    /// The sum of its containers' limits, and at least its requests.
    pub fn limits(&self) -> &Resources {
        self.limits.as_ref().unwrap_or(&self.requests)
    }

    pub fn created(&self) -> Option<jiff::Timestamp> {
        unquoted(self.document.member("metadata", "creationTimestamp")?)
            .parse()
            .ok()
    }

    pub fn labels(&self) -> &Labels {
        &self.identity.labels
    }

    /// A field or a derived fact: a string as it is, anything else as JSON.
    pub fn field(&self, path: &str) -> Option<Cow<'_, str>> {
        self.raw_field(Path::new(path)).map(unquoted)
    }

    /// A field or a derived fact, as JSON.
    pub fn raw_field(&self, path: Path<'_>) -> Option<&str> {
        let mut rest = path;
        match rest
            .next()
            .and_then(|first| Self::FACTS.iter().position(|fact| *fact == first))
        {
            Some(fact) => descend(self.facts[fact].as_deref()?, rest),
            None => self
                .document
                .get(path)
                .or_else(|| path.eq(["metadata", "namespace"]).then_some("\"default\"")),
        }
    }

    /// Whether the two differ in anything but their status and the API server's bookkeeping.
    pub fn differs_from(&self, other: &Self) -> bool {
        let differs =
            |path| self.document.get(Path::new(path)) != other.document.get(Path::new(path));
        self.identity != other.identity
            || self.requests != other.requests
            || [
                "spec",
                "metadata.annotations",
                "metadata.ownerReferences",
                "status.resourceClaimStatuses",
            ]
            .into_iter()
            .any(differs)
    }

    /// Whether it is a DaemonSet's or a static pod, and so could run on no other node.
    pub fn belongs_to_node(&self) -> bool {
        let owners = self
            .document
            .member("metadata", "ownerReferences")
            .map(serde_json::from_str::<Vec<Value>>);
        owners
            .into_iter()
            .flatten()
            .flatten()
            .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node")
    }

    /// The pod as it was before it had a node.
    pub fn unbound(&self) -> Result<Self, DecodeError> {
        Self::decode(
            &self
                .document
                .patched(&json!({"spec": {"nodeName": null}, "status": null}))?,
        )
    }

    pub fn with_annotations(&self, annotations: &[(String, String)]) -> Result<Self, DecodeError> {
        let annotations: Map<_, _> = annotations
            .iter()
            .map(|(key, value)| (key.clone(), Value::from(&**value)))
            .collect();
        Self::decode(
            &self
                .document
                .patched(&json!({"metadata": {"annotations": annotations}}))?,
        )
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

fn to_json(value: &impl Serialize) -> Option<Box<str>> {
    serde_json::to_string(value).ok().map(Into::into)
}

fn unless_empty(list: &[impl Serialize]) -> Option<Box<str>> {
    if list.is_empty() {
        None
    } else {
        to_json(&list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod_json(spec: Value) -> String {
        json!({"metadata": {"name": "p", "namespace": "shop", "uid": "u"}, "spec": spec})
            .to_string()
    }

    fn field(spec: Value, path: &str) -> Option<String> {
        Pod::parse(&pod_json(spec))
            .unwrap()
            .field(path)
            .map(Cow::into_owned)
    }

    #[test]
    fn host_ports_count_for_containers_and_sidecars_only() {
        let spec = json!({
            "initContainers": [
                {"ports": [{"hostPort": 1}]},
                {"restartPolicy": "Always", "ports": [{"hostPort": 2, "protocol": "UDP", "hostIP": "::"}]}],
            "containers": [{"ports": [{"containerPort": 9}, {"hostPort": 3}]}]});
        let expected =
            r#"[{"ip":"::","protocol":"UDP","port":2},{"ip":"0.0.0.0","protocol":"TCP","port":3}]"#;
        assert_eq!(field(spec, "hostPorts").unwrap(), expected);
        assert_eq!(field(json!({"containers": [{}]}), "hostPorts"), None);
    }

    #[test]
    fn untagged_images_are_latest() {
        let images = ["a", "a:1", "host:5000/a", "a@sha256:0"].map(|image| json!({"image": image}));
        let expected = r#"["a:latest","a:1","host:5000/a:latest","a@sha256:0"]"#;
        assert_eq!(
            field(json!({"containers": images}), "images").unwrap(),
            expected
        );
    }

    #[test]
    fn volumes_split_into_claims_and_disks() {
        let spec = json!({"volumes": [
            {"name": "token", "projected": {}},
            {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "b", "ephemeral": {}},
            {"name": "c", "iscsi": {"iqn": "x"}}]});
        let claims: Value = serde_json::from_str(&field(spec.clone(), "claims").unwrap()).unwrap();
        let expected = json!([
            {"namespace": "shop", "name": "data", "ephemeral": false},
            {"namespace": "shop", "name": "p-b", "ephemeral": true}]);
        assert_eq!(claims, expected);
        assert_eq!(field(spec.clone(), "claimOwner").unwrap(), "u");
        assert_eq!(
            field(spec, "disks").unwrap(),
            r#"[{"iscsi":{"iqn":"x"},"name":"c"}]"#
        );
    }

    #[test]
    fn errors_name_the_field_and_the_cause() {
        for (spec, expected) in [
            (
                json!({"containers": [{}, {"resources": {"requests": {"memory": "1GB"}}}]}),
                r#"spec.containers[1].resources.requests.memory: "1GB" is not a quantity; write it like 500m, 2, 1.5Gi or 1e6"#,
            ),
            (
                json!({"containers": [{"ports": [{"hostPort": "http"}]}]}),
                r#"spec.containers[0].ports[0].hostPort: invalid type: string "http", expected i32"#,
            ),
            (
                json!({"priority": []}),
                "spec.priority: invalid type: sequence, expected i32",
            ),
            (json!("text"), "spec: expected a map"),
        ] {
            assert_eq!(
                Pod::parse(&pod_json(spec)).unwrap_err().to_string(),
                expected
            );
        }
        assert_eq!(
            Pod::parse("{}").unwrap_err().to_string(),
            "metadata.name: is missing"
        );
    }

    #[test]
    fn a_salvaged_pod_keeps_its_node_and_its_readable_requests() {
        let spec = json!({"nodeName": "a", "affinity": 3,
            "containers": [{"resources": {"requests": {"cpu": "2", "memory": "lots"}}}]});
        let pod = Pod::salvage(&pod_json(spec)).unwrap();
        assert_eq!(
            (pod.node_name.as_deref(), pod.requests.get("cpu")),
            (Some("a"), 2000)
        );
        assert!(pod.defect.is_some());
    }
}
