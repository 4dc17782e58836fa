//! For `berth snapshot`: takes likely secrets out of an object, and leaves what placement depends
//! on.

use berth_cluster::Kind;
use serde_json::{Map, Value, json};

/// All that is kept of a container or of its status.
const OF_CONTAINERS: [&str; 8] = [
    "name",
    "image",
    "resources",
    "allocatedResources",
    "ports",
    "restartPolicy",
    "restartPolicyRules",
    "volumeMounts",
];
const CONTAINER_LISTS: [&str; 4] = [
    "containers",
    "initContainers",
    "containerStatuses",
    "initContainerStatuses",
];
/// Commands, environments, free text and drivers' options, wherever they stand.
const DROPPED: [&str; 16] = [
    "args",
    "binaryData",
    "command",
    "env",
    "envFrom",
    "ephemeralContainers",
    "ephemeralContainerStatuses",
    "gitRepo",
    "imagePullSecrets",
    "managedFields",
    "message",
    "mountOptions",
    "options",
    "parameters",
    "stringData",
    "volumeAttributes",
];
/// Maps that are kept whole: selectors must go on matching, and Kubernetes allows only short,
/// plain values in them.
const LABEL_MAPS: [&str; 9] = [
    "labels",
    "matchLabels",
    "nodeSelector",
    "selector",
    "requests",
    "limits",
    "allocatable",
    "capacity",
    "disruptedPods",
];
/// A key that contains one of these is dropped.
const SECRET_WORDS: [&str; 12] = [
    "secret",
    "passw",
    "pwd",
    "token",
    "credential",
    "auth",
    "apikey",
    "accesskey",
    "privatekey",
    "cookie",
    "signature",
    "dsn",
];
const WORKLOADS: [&str; 5] = [
    "ReplicaSet",
    "StatefulSet",
    "ReplicationController",
    "Deployment",
    "Job",
];
const MAX_FREE_TEXT_BYTES: usize = 256;

/// The object as it may be saved. None if it must not be saved at all.
pub fn scrubbed(kind: &Kind, json: &str) -> Option<Value> {
    if kind.as_str() == "v1/Secret" {
        return None;
    }
    let mut object: Map<String, Value> = serde_json::from_str(json).ok()?;
    if WORKLOADS.contains(&kind.name())
        && let Some(Value::Object(spec)) = object.get_mut("spec")
    {
        // Plugins read only the selector. With replicas, a simulation would make up pods.
        spec.retain(|key, _| key == "selector");
        let count = if kind.name() == "Job" {
            "parallelism"
        } else {
            "replicas"
        };
        spec.insert(count.into(), 0.into());
    }
    // Drivers publish a slice for schedulers to read, and a selector may use any attribute in it.
    let devices = (kind.as_str() == Kind::RESOURCE_SLICE)
        .then(|| object.remove("spec"))
        .flatten();
    scrub(&mut object, false);
    object.extend(devices.map(|spec| ("spec".into(), spec)));
    // The items of a list do not say what they are.
    object.extend([
        ("apiVersion".into(), kind.api_version().into()),
        ("kind".into(), kind.name().into()),
    ]);
    Some(object.into())
}

/// `is_free_form` is for annotations and ConfigMap data, whose keys and values users make up.
fn scrub(map: &mut Map<String, Value>, is_free_form: bool) {
    map.retain(|key, value| {
        let is_flat = value
            .as_object()
            .is_some_and(|map| map.values().all(Value::is_string));
        if (LABEL_MAPS.contains(&&**key) || key == "cel") && is_flat {
            return true;
        }
        if DROPPED.contains(&&**key) || names_a_secret(key, is_free_form) {
            return false;
        }
        if CONTAINER_LISTS.contains(&&**key)
            && let Value::Array(containers) = value
        {
            for container in containers.iter_mut().filter_map(Value::as_object_mut) {
                container.retain(|key, _| OF_CONTAINERS.contains(&&**key));
                keep_mount_options(container);
            }
        }
        scrub_value(value, key, is_free_form)
    });
}

/// Of a container's mounts, only `bindMountOptions` bear on placement.
fn keep_mount_options(container: &mut Map<String, Value>) {
    let mounts = container.remove("volumeMounts").unwrap_or_default();
    let options = mounts
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|mount| mount.get("bindMountOptions"));
    let kept: Vec<Value> = options
        .map(|options| json!({"bindMountOptions": options}))
        .collect();
    if !kept.is_empty() {
        container.insert("volumeMounts".into(), kept.into());
    }
}

/// Scrubs the inside of a value, and returns whether the value itself may stay.
fn scrub_value(value: &mut Value, key: &str, is_free_form: bool) -> bool {
    match value {
        Value::Object(map) => scrub(map, ["annotations", "data"].contains(&key)),
        Value::Array(items) => items.retain_mut(|item| scrub_value(item, key, is_free_form)),
        Value::String(text) => return !has_password(text) && (!is_free_form || is_plain(text)),
        _ => {}
    }
    true
}

fn names_a_secret(key: &str, is_free_form: bool) -> bool {
    let name = if is_free_form {
        key
    } else {
        key.rsplit('/').next().unwrap_or(key)
    }
    .to_lowercase();
    let joined = name.replace(['-', '_', '.'], "");
    let is_suspect = |word: &str| {
        ["key", "pass", "command", "cmd", "args"]
            .iter()
            .any(|it| word.ends_with(it))
    };
    SECRET_WORDS.iter().any(|word| joined.contains(word))
        || is_free_form && name.split(['-', '_', '.', '/']).any(is_suspect)
}

/// Whether it is a URL that may hold one, as in `postgres://user:password@host` or
/// `https://host/hook?token=…`.
fn has_password(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(_, rest)| rest.contains(['?', '@']))
}

/// A short value, as opposed to an address, a list of settings, a document or a key.
fn is_plain(text: &str) -> bool {
    let lower = text.to_lowercase();
    let names_one = lower.contains("bearer ")
        || text.contains(':') && SECRET_WORDS.iter().any(|word| lower.contains(word));
    let has_parts = text.trim_end().contains(['\n', '@', '=', '{', '[']) || text.contains("://");
    text.len() <= MAX_FREE_TEXT_BYTES && !has_parts && !names_one
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scrub_as(kind: &str, object: Value) -> Option<Value> {
        scrubbed(&Kind::parse(kind).unwrap(), &object.to_string())
    }

    #[test]
    fn free_form_values_stay_only_if_they_look_harmless() {
        let data = json!({"large": "0.40", "DB_PASSWORD": "x", "api-key": "x", "url": "postgres://me:x@db/a",
            "app.conf": "a\nb", "settings": "{\"token\": \"x\"}", "hook": "https://example.com/a/X",
            "backup.example.com/command": "dump -pX", "checks": "[{\"api_key\":\"X\"}]", "db": "app:X@tcp(db:3306)/shop",
            "secrets.example.com/db": "X", "connection": "Server=db;Pass=X", "ENCRYPTION_KEY_V2": "X"});
        assert_eq!(
            scrub_as("v1/ConfigMap", json!({"data": data})).unwrap()["data"],
            json!({"large": "0.40"})
        );
        assert_eq!(scrub_as("v1/Secret", json!({})), None);
    }

    #[test]
    fn a_workload_keeps_only_its_selector_and_an_address_no_password() {
        let spec = json!({"spec": {"replicas": 3, "selector": {}, "template": {}}});
        assert_eq!(
            scrub_as("apps/v1/Deployment", spec.clone()).unwrap()["spec"],
            json!({"replicas": 0, "selector": {}})
        );
        assert_eq!(
            scrub_as("batch/v1/Job", spec).unwrap()["spec"],
            json!({"parallelism": 0, "selector": {}})
        );
        let addresses = json!({"spec": {"a": "postgres://app:a/X@db", "b": "redis://a/0,redis://u:X@b", "c": "aws:///a/b"}});
        assert_eq!(
            scrub_as("a.b/v1/Thing", addresses).unwrap()["spec"],
            json!({"c": "aws:///a/b"})
        );
    }

    #[test]
    fn labels_and_selectors_stay_whatever_they_are_called() {
        let kept = json!({"metadata": {"labels": {"auth": "token"}}, "spec": {"nodeSelector": {"secret": "a"},
            "tolerations": [{"key": "secret"}], "topologySpreadConstraints": [{"topologyKey": "zone"}]}});
        let scrubbed = scrub_as("v1/Pod", kept.clone()).unwrap();
        assert_eq!(
            [&scrubbed["metadata"], &scrubbed["spec"]],
            [&kept["metadata"], &kept["spec"]]
        );
    }
}
