//! Where the API server keeps each kind.

use berth_cluster::Kind;
use http::StatusCode;
use serde::Deserialize;

use crate::api::{Api, Error, escaped};

#[derive(Clone)]
pub struct Resource {
    group_path: String,
    plural: String,
}

#[derive(Deserialize)]
struct Discovery {
    resources: Vec<Discovered>,
}

#[derive(Deserialize)]
struct Discovered {
    name: String,
    kind: String,
}

impl Resource {
    pub fn core(plural: &str) -> Self {
        Self { group_path: "/api/v1".into(), plural: plural.into() }
    }

    /// A kind that the server does not have gives a 404.
    pub async fn discover(api: &Api, kind: &Kind) -> Result<Self, Error> {
        let version = kind.api_version();
        let group_path = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let Discovery { resources } = serde_json::from_slice(&api.get(&group_path).await?)?;
        let found = resources.into_iter().find(|it| it.kind == kind.name() && !it.name.contains('/'));
        let missing =
            || Error::Status { code: StatusCode::NOT_FOUND, message: "the server has no such kind".into() };
        Ok(Self { group_path, plural: found.ok_or_else(missing)?.name })
    }

    /// In all namespaces.
    pub fn collection(&self) -> String {
        format!("{}/{}", self.group_path, escaped(&self.plural))
    }

    pub fn object(&self, namespace: &str, name: &str) -> String {
        let scope =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escaped(namespace)) };
        format!("{}{scope}/{}/{}", self.group_path, escaped(&self.plural), escaped(name))
    }
}
