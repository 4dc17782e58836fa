//! Where the API server keeps each kind.

use std::time::Duration;

use berth_cluster::Kind;
use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::sleep;

use crate::api::{Api, escaped};
use crate::backoff::Backoff;
use crate::error::Error;

const PAGE: usize = 500;
/// How often a page is asked for again, as in client-go.
const MAX_RETRIES: usize = 10;
/// How long a page may still take once another connection has been found silent.
const GRACE_AFTER_SILENCE: Duration = Duration::from_secs(5);

/// What lists and watches need of an object or a list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
    r#continue: String,
}

/// An object or a list.
#[derive(Deserialize)]
pub struct Envelope<'a> {
    pub metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// What follows a page of a list.
pub enum PageEnd {
    /// The next page, which has this token.
    Continue(String),
    Last {
        version: String,
    },
}

/// The paths of one kind.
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
        Self {
            group_path: "/api/v1".into(),
            plural: plural.into(),
        }
    }

    pub fn claims() -> Self {
        Self {
            group_path: "/apis/resource.k8s.io/v1".into(),
            plural: "resourceclaims".into(),
        }
    }

    pub fn pod_groups(kind: &str) -> Self {
        Self {
            group_path: format!("/apis/{}", kind.trim_end_matches("/PodGroup")),
            plural: "podgroups".into(),
        }
    }

    /// A kind that the server does not have gives a 404.
    pub async fn discover(api: &Api, kind: &Kind) -> Result<Self, Error> {
        let version = kind.api_version();
        let group_path = format!(
            "/{}/{version}",
            if version.contains('/') { "apis" } else { "api" }
        );
        let Discovery { resources } = serde_json::from_slice(&api.get(&group_path).await?)?;
        let found = resources
            .into_iter()
            .find(|it| it.kind == kind.name() && !it.name.contains('/'));
        let missing = || Error::Status {
            code: StatusCode::NOT_FOUND,
            message: "the server has no such kind".into(),
        };
        Ok(Self {
            group_path,
            plural: found.ok_or_else(missing)?.name,
        })
    }

    /// Visits the JSON of each object, page by page, and returns the list's version.
    pub async fn list(
        &self,
        api: &Api,
        query: &str,
        mut visit: impl FnMut(&str),
    ) -> Result<String, Error> {
        let mut token = String::new();
        loop {
            match self.list_page(api, query, &token, &mut visit).await? {
                PageEnd::Continue(next) => token = next,
                PageEnd::Last { version } => return Ok(version),
            }
        }
    }

    /// Visits the objects of one page. The first page's token is empty.
    pub async fn list_page(
        &self,
        api: &Api,
        query: &str,
        token: &str,
        mut visit: impl FnMut(&str),
    ) -> Result<PageEnd, Error> {
        let path = format!(
            "{}?limit={PAGE}&continue={}{query}",
            self.collection(),
            escaped(token)
        );
        let page = get_page(api, &path).await?;
        let Envelope { metadata, items } = serde_json::from_slice(&page)?;
        for item in items.unwrap_or_default() {
            visit(item.get());
        }
        Ok(if metadata.r#continue.is_empty() {
            PageEnd::Last {
                version: metadata.resource_version,
            }
        } else {
            PageEnd::Continue(metadata.r#continue)
        })
    }

    /// In all namespaces.
    pub fn collection(&self) -> String {
        format!("{}/{}", self.group_path, escaped(&self.plural))
    }

    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection_in(namespace), escaped(name))
    }

    /// The namespace of a cluster-scoped kind is empty.
    pub fn collection_in(&self, namespace: &str) -> String {
        let scope = if namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{}", escaped(namespace))
        };
        format!("{}{scope}/{}", self.group_path, escaped(&self.plural))
    }
}

/// A busy server or a dead connection costs only this page, and not the pages before it.
async fn get_page(api: &Api, path: &str) -> Result<bytes::Bytes, Error> {
    let mut backoff = Backoff::default();
    for _ in 0..MAX_RETRIES {
        let is_probably_dead = async {
            api.link().silence().await;
            sleep(GRACE_AFTER_SILENCE).await;
        };
        tokio::select! {
            page = api.get_page(path) => match page {
                Err(error) if error.is(StatusCode::TOO_MANY_REQUESTS) => {
                    api.complain("the server is too busy for a list; trying again", &error);
                    backoff.pause().await;
                }
                page => return page,
            },
            () = is_probably_dead => {}
        }
    }
    api.get_page(path).await
}
