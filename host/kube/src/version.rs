//! Asks the API server which version of Kubernetes it is.

use berth_cluster::{KubernetesVersion, VersionError};
use serde::Deserialize;

use crate::api::Api;
use crate::error::Error;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Info {
    git_version: String,
    /// Set if the server behaves as an earlier version than its binary's.
    emulation_major: String,
    emulation_minor: String,
}

/// A server that is older than any version that Berth knows counts as the oldest.
pub async fn of_server(api: &Api) -> Result<KubernetesVersion, Error> {
    let info: Info = serde_json::from_slice(&api.get("/version").await?)?;
    let text = match &*info.emulation_minor {
        "" => info.git_version,
        minor => format!("{}.{minor}", info.emulation_major),
    };
    match text.parse() {
        Ok(version) => Ok(version),
        Err(VersionError::TooOld(_)) => Ok(KubernetesVersion::OLDEST),
        Err(error) => Err(Error::Garbled(error.to_string())),
    }
}

/// Says what Berth makes of a server's version.
pub fn announce(version: KubernetesVersion) {
    let newest = KubernetesVersion::NEWEST;
    if version > newest {
        tracing::warn!(
            "the API server is Kubernetes {version}, and the newest rules that Berth has are those of {newest}"
        );
    } else {
        tracing::debug!("the API server is Kubernetes {version}");
    }
}

pub fn warn_of_unknown(cause: &Error) {
    let oldest = KubernetesVersion::OLDEST;
    tracing::warn!(
        cause = cause.to_string(),
        "cannot tell the API server's version, so it counts as {oldest}; --kubernetes sets it"
    );
}
