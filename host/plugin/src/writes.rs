//! The writes that a guest asks for through `objects.write`, and the grants that they need.

use berth_cluster::{Edit, Kind};
use serde_json::Value;

use crate::replies::{ObjectRef, clipped};

const MAX_WRITES: usize = 256;
/// The API server stores at most 1.5 MiB of an object.
const MAX_BODY_BYTES: usize = 1536 << 10;
const MAX_NAME_BYTES: usize = 253;

/// The kinds that the configuration grants. Each kind of writing implies reading.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub read: Vec<Kind>,
    pub write: Vec<Kind>,
    pub write_status: Vec<Kind>,
    pub create: Vec<Kind>,
    pub delete: Vec<Kind>,
    /// Allows any `objects.write`, for a trial in which nothing is sent.
    pub is_trial: bool,
}

/// A change that a plugin has asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectWrite {
    pub object: ObjectRef,
    pub edit: Edit,
}

/// Why a write cannot be asked for.
#[derive(Debug, thiserror::Error)]
pub enum BadWrite {
    #[error(
        "it asked for a write, which only reserve, unreserve, post-filter and post-bind may do"
    )]
    NotHere,
    #[error("it asked for a write, which a multi-cluster scheduler leaves to its agents")]
    NoCluster,
    #[error("it asked for more than {MAX_WRITES} writes, or for more than 1.5 MiB, in one call")]
    TooMuch,
    #[error("{:?} is not patch, patch-status, create or delete", clipped(.0))]
    Verb(String),
    #[error("{:?} is not a name that an object can have", clipped(.0))]
    Name(String),
    #[error("{:?} is not a kind that an API server could have", clipped(.0))]
    Kind(String),
    #[error("the body of its write to {0} is not a JSON object with a map as its metadata")]
    Body(ObjectRef),
    #[error("it may not {verb} {kind}; add that to its access.{key}")]
    NotGranted {
        verb: &'static str,
        kind: String,
        key: &'static str,
    },
}

impl Access {
    pub(crate) fn allows_reading(&self, kind: &Kind) -> bool {
        [
            &self.read,
            &self.write,
            &self.write_status,
            &self.create,
            &self.delete,
        ]
        .iter()
        .any(|kinds| kinds.contains(kind))
    }

    /// The key under `access` that allows this write, and the kinds that it lists.
    pub fn grant_for(&self, edit: &Edit) -> (&'static str, &[Kind]) {
        match edit {
            Edit::Patch(_) => ("write", &self.write),
            Edit::PatchStatus(_) => ("writeStatus", &self.write_status),
            Edit::Create(_) => ("create", &self.create),
            Edit::Delete => ("delete", &self.delete),
        }
    }
}

/// The writes of the call in progress.
#[derive(Default)]
pub(crate) struct WriteLog {
    pub writes: Vec<ObjectWrite>,
    bytes: usize,
}

impl WriteLog {
    pub fn clear(&mut self) {
        self.writes.clear();
        self.bytes = 0;
    }

    pub fn add(
        &mut self,
        access: &Access,
        verb: &str,
        object: ObjectRef,
        body: &str,
    ) -> Result<(), BadWrite> {
        self.bytes += body.len();
        if self.writes.len() >= MAX_WRITES || self.bytes > MAX_BODY_BYTES {
            return Err(BadWrite::TooMuch);
        }
        let edit = parse_edit(verb, &object, body)?;
        let (key, granted) = access.grant_for(&edit);
        if !access.is_trial && !object.is_of(granted) {
            return Err(BadWrite::NotGranted {
                verb: edit.verb(),
                kind: object.kind,
                key,
            });
        }
        self.writes.push(ObjectWrite { object, edit });
        Ok(())
    }
}

/// Checks the arguments of `objects.write`.
pub fn parse_edit(verb: &str, object: &ObjectRef, body: &str) -> Result<Edit, BadWrite> {
    let kind = Kind::parse(&object.kind)
        .filter(|kind| !kind.is_data() && object.kind.len() <= 2 * MAX_NAME_BYTES);
    let kind = kind.ok_or_else(|| BadWrite::Kind(object.kind.clone()))?;
    // These go into a URL. An empty name would address the whole collection.
    let is_segment = |name: &str| {
        name.len() <= MAX_NAME_BYTES
            && !["", ".", ".."].contains(&name)
            && !name.contains(['/', '%'])
    };
    if !is_segment(&object.name) {
        return Err(BadWrite::Name(object.name.clone()));
    }
    if !object.namespace.is_empty() && !is_segment(&object.namespace) {
        return Err(BadWrite::Name(object.namespace.clone()));
    }
    let body = || {
        let is_object =
            |body: &Value| body.is_object() && body.get("metadata").is_none_or(Value::is_object);
        serde_json::from_str(body)
            .ok()
            .filter(is_object)
            .ok_or_else(|| BadWrite::Body(object.clone()))
    };
    match verb {
        "patch" => body().map(Edit::Patch),
        "patch-status" => body().map(Edit::PatchStatus),
        "delete" => Ok(Edit::Delete),
        "create" => {
            // The grant was checked against these, so the body must not name anything else.
            let mut body = body()?;
            body["apiVersion"] = kind.api_version().into();
            body["kind"] = kind.name().into();
            body["metadata"]["name"] = object.name.as_str().into();
            body["metadata"]["namespace"] = object.namespace.as_str().into();
            Ok(Edit::Create(body))
        }
        _ => Err(BadWrite::Verb(verb.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(access: &Access, verb: &str, name: &str, body: &str) -> String {
        let object = ObjectRef {
            kind: "v1/ConfigMap".into(),
            namespace: "a".into(),
            name: name.into(),
        };
        let asked = WriteLog::default().add(access, verb, object, body);
        asked.map_or_else(|error| error.to_string(), |()| "ok".into())
    }

    #[test]
    fn each_verb_needs_its_own_grant() {
        let kinds = || Vec::from_iter(Kind::parse("v1/ConfigMap"));
        let grants = [
            (
                "patch",
                Access {
                    write: kinds(),
                    ..Access::default()
                },
            ),
            (
                "patch-status",
                Access {
                    write_status: kinds(),
                    ..Access::default()
                },
            ),
            (
                "create",
                Access {
                    create: kinds(),
                    ..Access::default()
                },
            ),
            (
                "delete",
                Access {
                    delete: kinds(),
                    ..Access::default()
                },
            ),
        ];
        for (granted, access) in &grants {
            for (verb, _) in &grants {
                assert_eq!(
                    ask(access, verb, "b", "{}") == "ok",
                    verb == granted,
                    "{verb} with {granted}"
                );
            }
        }
    }

    #[test]
    fn a_write_names_one_object_and_has_a_sound_body() {
        let access = Access {
            is_trial: true,
            ..Access::default()
        };
        for name in ["", ".", "..", "b/status"] {
            assert!(
                ask(&access, "delete", name, "").contains("is not a name"),
                "{name}"
            );
        }
        for body in ["", "[]", "1", r#"{"metadata": 1}"#] {
            assert!(
                ask(&access, "create", "b", body).contains("is not a JSON object"),
                "{body}"
            );
        }
        assert!(ask(&access, "put", "b", "{}").contains("is not patch"));
    }
}
