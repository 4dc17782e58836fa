//! Takes likely secrets out of an object, and leaves what placement depends on.

use berth_cluster::Kind;
use serde_json::{Map, Value};

/// All that is kept of a container or of its status.
const OF_CONTAINERS: [&str; 6] =
    ["name", "image", "resources", "allocatedResources", "ports", "restartPolicy"];
const CONTAINER_LISTS: [&str; 4] =
    ["containers", "initContainers", "containerStatuses", "initContainerStatuses"];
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
/// Selectors must go on matching, and Kubernetes keeps these values short and plain.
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
const MAX_FREE_TEXT_BYTES: usize = 256;

/// Returns None for an object that must not be saved at all.
pub fn scrubbed(kind: &Kind, json: &str) -> Option<Value> {
    let mut object: Map<String, Value> =
        serde_json::from_str(json).ok().filter(|_| kind.as_str() != "v1/Secret")?;
    if ["ReplicaSet", "StatefulSet", "ReplicationController"].contains(&kind.name())
        && let Some(Value::Object(spec)) = object.get_mut("spec")
    {
        // Only the selector is read. With replicas, a simulation would add pods that do not exist.
        spec.retain(|key, _| key == "selector");
        spec.insert("replicas".into(), 0.into());
    }
    scrub(&mut object, false);
    // The items of a list do not say what they are.
    object.extend([("apiVersion".into(), kind.api_version().into()), ("kind".into(), kind.name().into())]);
    Some(object.into())
}

/// `is_free_form` is for maps whose keys and values users make up.
fn scrub(map: &mut Map<String, Value>, is_free_form: bool) {
    map.retain(|key, value| {
        let is_flat = value.as_object().is_some_and(|map| map.values().all(Value::is_string));
        if LABEL_MAPS.contains(&&**key) && is_flat {
            return true;
        }
        if CONTAINER_LISTS.contains(&&**key) {
            let containers = value.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
            containers.for_each(|container| container.retain(|key, _| OF_CONTAINERS.contains(&&**key)));
        }
        !DROPPED.contains(&&**key) && !names_a_secret(key, is_free_form) && keep(value, key, is_free_form)
    });
}

fn keep(value: &mut Value, key: &str, is_free_form: bool) -> bool {
    match value {
        Value::Object(map) => scrub(map, ["annotations", "data"].contains(&key)),
        Value::Array(items) => items.retain_mut(|item| keep(item, key, is_free_form)),
        Value::String(text) => return !has_password(text) && (!is_free_form || is_plain(text)),
        _ => {}
    }
    true
}

fn names_a_secret(key: &str, is_free_form: bool) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_lowercase();
    let words = name.replace(['-', '_', '.'], "");
    SECRET_WORDS.iter().any(|word| words.contains(word))
        || is_free_form
            && (words.ends_with("key") || words.ends_with("pass") || words == "lastappliedconfiguration")
}

/// As in `postgres://user:password@host` or `https://host/hook?token=…`.
fn has_password(text: &str) -> bool {
    text.split_once("://").is_some_and(|(_, rest)| {
        rest.contains('?') || rest.split('/').next().is_some_and(|host| host.contains('@'))
    })
}

/// A short value, as opposed to an embedded file, document or key.
fn is_plain(text: &str) -> bool {
    let lower = text.to_lowercase();
    let embeds_one = lower.contains("bearer ")
        || text.contains([':', '=']) && SECRET_WORDS.iter().any(|word| lower.contains(word));
    text.len() <= MAX_FREE_TEXT_BYTES && !text.trim_end().contains('\n') && !embeds_one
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
            "app.conf": "a\nb", "settings": "{\"token\": \"x\"}", "hook": "https://example.com/a?k=x"});
        assert_eq!(
            scrub_as("v1/ConfigMap", json!({"data": data})).unwrap()["data"],
            json!({"large": "0.40"})
        );
        assert_eq!(scrub_as("v1/Secret", json!({})), None);
    }

    #[test]
    fn labels_and_selectors_stay_whatever_they_are_called() {
        let kept = json!({"metadata": {"labels": {"auth": "token"}}, "spec": {"nodeSelector": {"secret": "a"},
            "tolerations": [{"key": "secret"}], "topologySpreadConstraints": [{"topologyKey": "zone"}]}});
        let scrubbed = scrub_as("v1/Pod", kept.clone()).unwrap();
        assert_eq!([&scrubbed["metadata"], &scrubbed["spec"]], [&kept["metadata"], &kept["spec"]]);
    }
}
