//! Reads a cluster once, and writes nothing.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use berth_cluster::{Kind, KubernetesVersion};
use berth_pipeline::DataSource;
use http::StatusCode;
use tokio::runtime::Runtime;

use crate::api::Api;
use crate::data;
use crate::error::Error;
use crate::resources::Resource;
use crate::subjects::UNFINISHED;
use crate::version;

/// A list that outlasts the API server's history has to start again.
const MAX_TRIES: usize = 3;

/// A blocking client, for `snapshot` and `explain`.
pub struct Reader {
    runtime: Runtime,
    api: Api,
}

impl Reader {
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let api = runtime.block_on(Api::connect(kubeconfig, context, None))?;
        Ok(Self { runtime, api })
    }

    /// The kubeconfig's namespace.
    pub fn namespace(&self) -> &str {
        self.api.link().namespace()
    }

    /// None, with a warning, if the server does not say.
    pub fn version(&self) -> Option<KubernetesVersion> {
        let version = self.runtime.block_on(version::of_server(&self.api));
        // If the server cannot be reached, the first list says so.
        let warn = |error: &Error| {
            if !error.is_of_link() {
                version::warn_of_unknown(error);
            }
        };
        version
            .inspect(|it| version::announce(*it))
            .inspect_err(warn)
            .ok()
    }

    /// Polls a source of outside data once, and returns the JSON of each of its objects.
    ///
    /// A source that fails has none, as in a running scheduler. Many can be reached only from inside the cluster.
    pub fn poll(&self, source: &DataSource) -> Vec<String> {
        match self.runtime.block_on(data::poll(source, &self.api)) {
            Ok(values) => values.objects(&source.kind).collect(),
            Err(error) => {
                let name = source.kind.name();
                tracing::warn!("cannot poll the data source {name}, so it is left out: {error:#}");
                Vec::new()
            }
        }
    }

    /// Whether the server says that it has no such kind.
    pub fn lacks(&self, kind: &Kind) -> bool {
        let found = self.runtime.block_on(Resource::discover(&self.api, kind));
        found.is_err_and(|error| error.is(StatusCode::NOT_FOUND))
    }

    /// Maps the JSON of each object. A kind that the server lacks has none, and finished pods are left out.
    pub fn list<T>(&self, kind: &Kind, map: impl Fn(&str) -> Option<T>) -> anyhow::Result<Vec<T>> {
        let query = if *kind == Kind::pod() { UNFINISHED } else { "" };
        let list = async || {
            let mut items = Vec::new();
            Resource::discover(&self.api, kind)
                .await?
                .list(&self.api, query, |json| items.extend(map(json)))
                .await?;
            Ok::<_, Error>(items)
        };
        let mut tries = 1..MAX_TRIES;
        loop {
            match self.runtime.block_on(list()) {
                Err(error) if error.is(StatusCode::NOT_FOUND) => return Ok(Vec::new()),
                Err(error) if error.is(StatusCode::GONE) && tries.next().is_some() => {
                    std::thread::sleep(Duration::from_millis(100));
                }
                listed => return listed.with_context(|| format!("cannot list {kind}")),
            }
        }
    }
}
