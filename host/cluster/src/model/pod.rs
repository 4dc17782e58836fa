//! A Pod object, decoded once when it arrives.
//!
//! Beside its own fields, a pod has *facts*: values that the host derives from it, such as its
//! effective requests. Plugins read them by path like any field, and need not derive them again.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::container::Containers;
use super::decode::{Decoder, or_default};
use super::document::{Document, Text, descend, unquoted};
use super::requests::Requests;
use super::storage::Storage;
use super::{AffinityTerm, DecodeError, GroupKey, Labels, Owner, Path, Resources, qos};
use crate::{Feature, KubernetesVersion, Name};

/// A pod's JSON, with the fields that the scheduler itself needs decoded.
#[derive(Clone, Debug)]
pub struct Pod {
    /// `NAMESPACE/NAME` if it has none, as in a manifest.
    pub uid: Name,
    pub namespace: Name,
    pub name: Name,
    pub node_name: Option<Name>,
    pub scheduler_name: Name,
    pub priority: i32,
    /// False if its `preemptionPolicy` is `Never`.
    pub may_preempt: bool,
    pub nominated_node: Option<Name>,
    /// Whether it has a `deletionTimestamp`.
    pub terminating: bool,
    /// Whether a scheduler has chosen it as a victim.
    pub preempted: bool,
    /// Whether it has Succeeded or Failed, and so takes up no room any more.
    pub finished: bool,
    pub started: Option<jiff::Timestamp>,
    /// The PodGroup that it names.
    pub group: Option<Arc<GroupKey>>,
    /// The names of its `schedulingGates`.
    pub gates: Vec<String>,
    /// Its effective requests, with init containers, sidecars and overhead counted.
    pub requests: Resources,
    /// The first malformed field, in a pod that comes from [`Pod::salvage`].
    pub defect: Option<Box<DecodeError>>,
    /// Whether its status shows other sizes than its spec. Versions differ in how they count that.
    pub(crate) is_being_resized: bool,
    /// None if no container has a limit.
    limits: Option<Resources>,
    /// The CPU and memory that it adds to its node's `NonZeroRequested`.
    pub(crate) non_zero_placed: [i64; 2],
    pub(crate) identity: Arc<Identity>,
    /// Its inter-pod affinity and anti-affinity terms.
    pub(crate) terms: Box<[Arc<AffinityTerm>]>,

    facts: Facts,
    document: Document,
}

/// The JSON of each of [`Pod::FACTS`], in that order. None stands for an empty one.
type Facts = [Option<Box<str>>; Pod::FACTS.len()];

/// All that selecting pods depends on. Replicas have equal ones, so they are matched only once.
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
    /// The names of the facts, which plugins read beside `metadata`, `spec` and `status`.
    pub const FACTS: [&str; 10] = [
        "requests",
        "limits",
        "nonZeroRequests",
        "hostPorts",
        "images",
        "claims",
        "claimOwner",
        "disks",
        "volumeImages",
        "requiredFeatures",
    ];

    /// The one fact that depends on the cluster too. See [`Cluster::pod_field`](crate::Cluster::pod_field).
    pub const DEVICE_CLASSES: &str = "deviceClasses";

    /// Fails if any field that the host decodes is malformed.
    pub fn parse(json: &str) -> Result<Self, DecodeError> {
        let pod = Self::decode(json, KubernetesVersion::OLDEST)?;
        match pod.defect {
            Some(defect) => Err(*defect),
            None => Ok(pod),
        }
    }

    /// Decodes what it can, even of a pod that `parse` refuses: a bound pod takes up room anyway.
    pub fn salvage(json: &str) -> Option<Self> {
        Self::decode(json, KubernetesVersion::OLDEST).ok()
    }

    /// The pod with its requests added up as this version does.
    pub fn counted_as(self: Arc<Self>, version: KubernetesVersion) -> Arc<Self> {
        if !self.is_being_resized {
            return self;
        }
        Self::decode(self.json(), version).map_or(self, Arc::new)
    }

    fn decode(json: &str, version: KubernetesVersion) -> Result<Self, DecodeError> {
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
        let resize_infeasible = has_condition("PodResizePending", "Infeasible");
        let requests = Requests::decode(&mut decoder, &containers, resize_infeasible, version);
        let storage = Storage::decode(&mut decoder, &namespace, &name);
        let features = containers.required_features(&mut decoder);
        let facts = facts(&uid, &requests, &containers, &storage, &features);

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
            group: GroupKey::of_pod(&document, &namespace).map(Arc::new),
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
            is_being_resized: requests.is_being_resized,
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

    /// Sorts higher priorities first, and among equals the pod that has run longest.
    pub fn importance(&self) -> (Reverse<i32>, i128, &Name) {
        (Reverse(self.priority), self.start_time(), &self.uid)
    }

    /// In Unix nanoseconds. A pod that has not started counts as the youngest.
    pub fn start_time(&self) -> i128 {
        self.started.map_or(i128::MAX, |time| time.as_nanosecond())
    }

    pub fn has_succeeded(&self) -> bool {
        self.finished && self.field("status.phase").as_deref() == Some("Succeeded")
    }

    pub fn labels(&self) -> &Labels {
        &self.identity.labels
    }

    /// The field or fact at a [`Path`]: a string without its quotes, anything else as JSON.
    pub fn field(&self, path: &str) -> Option<Cow<'_, str>> {
        self.raw_field(Path::new(path)).map(unquoted)
    }

    /// The field or fact at a path, as JSON.
    pub fn raw_field(&self, path: Path<'_>) -> Option<&str> {
        let mut rest = path;
        if let Some(first) = rest.next()
            && let Some(fact) = Self::FACTS.iter().position(|fact| *fact == first)
        {
            return descend(self.facts[fact].as_deref()?, rest);
        }
        match self.document.get(path) {
            None if path.eq(["metadata", "namespace"]) => Some("\"default\""),
            None if path.eq(["status", "qosClass"]) => Some(qos::class_of(&self.document)),
            json => json,
        }
    }

    /// Replaces one of [`Self::FACTS`], for a unit test that states it outright.
    pub fn state_fact(&mut self, name: &str, json: &str) {
        if let Some(fact) = Self::FACTS.iter().position(|fact| *fact == name) {
            self.facts[fact] = Some(json.into());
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
        self.owners()
            .iter()
            .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node")
    }

    /// The UID of the object that made it.
    pub fn controller(&self) -> Option<Name> {
        let owners = self.owners();
        let controller = owners.iter().find(|owner| owner["controller"] == true)?;
        controller["uid"].as_str().map(Name::from)
    }

    /// Whether it comes from a cluster, and not from a manifest.
    pub fn is_stored(&self) -> bool {
        self.document
            .member("metadata", "resourceVersion")
            .is_some()
    }

    /// The object that made it, by kind and name.
    pub fn owner(&self) -> Option<Owner> {
        let json = self.document.member("metadata", "ownerReferences")?;
        Owner::chief(serde_json::from_str(json).ok()?)
    }

    /// Whether it is on a node, and no kubelet says that it is not ready.
    pub fn is_ready(&self) -> bool {
        let conditions: Vec<Condition> = Decoder::new(&self.document).read("status", "conditions");
        let is_unready = |it: &Condition| it.r#type.0 == "Ready" && it.status.0 != "True";
        self.node_name.is_some() && !conditions.iter().any(is_unready)
    }

    fn owners(&self) -> Vec<Value> {
        let json = self.document.member("metadata", "ownerReferences");
        json.and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// A field that bears on its placement in this version, and that Berth cannot honour.
    pub fn unsupported_field(&self, version: KubernetesVersion) -> Option<&'static str> {
        let is_set = self.document.member("spec", "workloadRef").is_some();
        (is_set && version.has(Feature::GenericWorkload)).then_some("spec.workloadRef")
    }

    /// The pod as it was before it had a node.
    pub fn unbound(&self) -> Result<Self, DecodeError> {
        // Only its status says which claims were made for it.
        let claims = self.field("status.resourceClaimStatuses");
        let claims = claims.and_then(|json| serde_json::from_str::<Value>(&json).ok());
        let pod = self.patched(&json!({"spec": {"nodeName": null}, "status": null}))?;
        match claims {
            Some(claims) => pod.patched(&json!({"status": {"resourceClaimStatuses": claims}})),
            None => Ok(pod),
        }
    }

    /// A copy that has these annotations too.
    pub fn with_annotations(&self, annotations: &[(String, String)]) -> Result<Self, DecodeError> {
        let annotations: Map<_, _> = annotations
            .iter()
            .map(|(key, value)| (key.clone(), Value::from(&**value)))
            .collect();
        self.patched(&json!({"metadata": {"annotations": annotations}}))
    }

    /// A copy with a JSON merge patch applied.
    pub fn patched(&self, patch: &Value) -> Result<Self, DecodeError> {
        Self::decode(&self.document.patched(patch)?, KubernetesVersion::OLDEST)
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

fn facts(
    uid: &Name,
    requests: &Requests,
    containers: &Containers,
    storage: &Storage,
    features: &[&str],
) -> Facts {
    let limits = requests.limits.as_ref().unwrap_or(&requests.effective);
    let [cpu, memory] = requests.non_zero_incoming;
    // Only an ephemeral volume's claim has to be owned by the pod. Leaving the UID out otherwise
    // lets replicas share cached results.
    let has_ephemeral_claim = storage.claims.iter().any(|claim| claim.ephemeral);
    let claim_owner = if has_ephemeral_claim {
        to_json(uid)
    } else {
        None
    };
    [
        to_json(&requests.effective),
        to_json(limits),
        Some(format!(r#"{{"cpu":{cpu},"memory":{memory}}}"#).into()),
        unless_empty(&containers.host_ports()),
        to_json(&containers.images()),
        unless_empty(&storage.claims),
        claim_owner,
        unless_empty(&storage.disks),
        unless_empty(&storage.images),
        unless_empty(features),
    ]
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
    fn a_pod_without_a_status_has_the_qos_class_that_it_would_be_given() {
        let both = json!({"cpu": 1, "memory": "1Gi"});
        let same = json!({"requests": {"cpu": "1000m", "memory": "1024Mi"}, "limits": both});
        let gpu = json!({"requests": {"cpu": "0", "a/gpu": 1}});
        for (spec, expected) in [
            (json!({"containers": [{"resources": gpu}]}), "BestEffort"),
            (
                json!({"containers": [{"resources": {"requests": both}}]}),
                "Burstable",
            ),
            (json!({"containers": [{"resources": same}]}), "Guaranteed"),
            (
                json!({"containers": [{"resources": same}], "initContainers": [{}]}),
                "Burstable",
            ),
            (json!({"containers": [{}], "resources": same}), "Guaranteed"),
        ] {
            assert_eq!(field(spec, "status.qosClass").unwrap(), expected);
        }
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
