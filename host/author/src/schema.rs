//! Tells whether Kubernetes has the field that a plugin names. A misspelt one only reads as absent.

use berth_cluster::Path;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// What a declaration may name of a node that is not part of the Node object.
const DERIVED_OF_NODES: [&str; 6] = [
    "nominated",
    "allocatable",
    "requested",
    "pods",
    "imageBytes",
    "lastPodAdded",
];

/// A warning about a declaration or a read, such as `pod:spec.priority`, if no object could have it.
pub fn check_field(field: &str) -> Option<String> {
    let (owner, path) = field.split_once(':')?;
    let keys: Vec<_> = Path::new(path).collect();
    let first = *keys.first()?;
    let is_derived = match owner {
        "pod" => {
            berth_cluster::Pod::FACTS.contains(&first)
                || first == berth_cluster::Pod::DEVICE_CLASSES
        }
        _ => {
            path.starts_with("objects:")
                || DERIVED_OF_NODES.contains(&first.trim_end_matches("@freed"))
        }
    };
    let problem = match owner {
        _ if is_derived => None,
        "pod" => problem_in::<Pod>(&keys),
        "node" | "cluster" => problem_in::<Node>(&keys),
        _ => None,
    }?;
    Some(format!("{field} is always absent: {problem}"))
}

/// Decodes an object that has nothing but this path, to see what its type makes of it.
fn problem_in<T: DeserializeOwned>(keys: &[&str]) -> Option<String> {
    let object = keys
        .iter()
        .rev()
        .fold(Value::Null, |inner, key| json!({*key: inner}));
    let mut unknown = None;
    let decoded: Result<T, _> = serde_ignored::deserialize(object, |path| {
        if let serde_ignored::Path::Map { key, .. } = path {
            unknown = Some(key);
        }
    });
    match (unknown, decoded) {
        (Some(key), _) => Some(format!("Kubernetes 1.34 has no field {key:?} there")),
        // Any other error is about the null that stands for the field's value.
        (None, Err(error)) if error.to_string().starts_with("invalid type: map") => Some(
            "a path cannot go into a list or a string, and a key with dots needs brackets".into(),
        ),
        (None, _) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::check_field;

    #[test]
    fn what_the_host_derives_is_no_misspelt_field() {
        for field in [
            "cluster:nominated@freed",
            "node:objects:storage.k8s.io/v1/CSINode@metadata.name",
        ] {
            assert_eq!(check_field(field), None);
        }
    }

    #[test]
    fn real_fields_and_derived_facts_pass() {
        for field in [
            "*",
            "pod:",
            "pod:spec.priorityClassName",
            "pod:spec.containers",
            "pod:metadata.labels[example.com/tier]",
            "pod:metadata.creationTimestamp",
            "pod:requests[cpu]",
            "node:status.allocatable.cpu",
            "node:requested@freed",
            "cluster:spec.taints",
            "objects:v1/ConfigMap",
        ] {
            assert_eq!(check_field(field), None);
        }
    }

    #[test]
    fn a_field_that_no_object_has_is_named_with_the_cause() {
        for (field, cause) in [
            (
                "pod:spec.priorityclassName",
                r#"no field "priorityclassName""#,
            ),
            ("pod:labels[app]", r#"no field "labels""#),
            (
                "cluster:status.nodeinfo.architecture",
                r#"no field "nodeinfo""#,
            ),
            ("pod:spec.containers.image", "cannot go into a list"),
            ("node:metadata.labels.example.com/tier", "needs brackets"),
        ] {
            let warning = check_field(field).unwrap();
            assert!(
                warning.starts_with(field) && warning.contains(cause),
                "{warning}"
            );
        }
    }
}
