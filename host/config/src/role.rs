//! What a process does, with the settings that only that role has.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Named, Place};

/// Which of the three programs a configuration is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    SingleCluster,
    MultiCluster(MultiCluster),
    Agent(Agent),
}

/// The settings of a multi-cluster scheduler.
#[derive(Clone, Debug, PartialEq)]
pub struct MultiCluster {
    pub listen: Vec<Named>,
    pub clusters: Vec<RemoteCluster>,
    pub samplers: usize,
    pub decision_pipelines: usize,
    /// How many accepted pods may be unplaced.
    pub buffer: usize,
    pub sampler: Sampler,
}

/// Where a cluster's agent is, and how to authenticate with it.
#[derive(Clone, Debug, PartialEq)]
pub struct RemoteCluster {
    pub name: String,
    pub base_uri: url::Url,
    pub token_file: Option<Named>,
    pub ca_file: Option<Named>,
    pub place: Place,
}

/// The settings of `RemoteNodesSampler`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampler {
    pub strategy: String,
    pub requests_per_pod: usize,
    pub percent_of_clusters: usize,
}

/// The settings of an agent, which serves one cluster to multi-cluster schedulers.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub listen: Vec<Named>,
    pub update_interval: Duration,
    pub update_queue: usize,
    pub sampling_pipelines: usize,
    pub binding_pipelines: usize,
    /// `cutoffBeforeCommit`: answer a commit before the pod is created and bound.
    pub cuts_off: bool,
    pub samples_at_random: bool,
    pub samples_in_turn: bool,
}

impl Role {
    pub fn describe(&self) -> &'static str {
        match self {
            Self::SingleCluster => "a single-cluster scheduler",
            Self::MultiCluster(_) => "a multi-cluster scheduler",
            Self::Agent(_) => "an agent",
        }
    }
}

/// In Vela's files, zero selects the default.
pub(crate) fn or_default(written: u32, default: usize) -> usize {
    // Tokio's semaphores and channels take no more on a 32-bit machine.
    if written == 0 {
        default
    } else {
        written.min(1 << 28) as usize
    }
}

/// The default is ten for each core.
pub(crate) fn parallelism(written: u32) -> usize {
    or_default(
        written,
        10 * std::thread::available_parallelism().map_or(1, usize::from),
    )
}

/// Checks a list of `HOST:PORT`. An empty one stands for `default`.
pub(crate) fn addresses(
    written: Vec<String>,
    default: &str,
    place: &Place,
) -> Result<Vec<Named>, Error> {
    let address = |(position, name): (usize, String)| {
        let place = place.item(position);
        match name.rsplit_once(':').map(|(_, port)| port.parse::<u16>()) {
            Some(Ok(_)) => Ok(Named { name, place }),
            _ => Err(place.error(format!("expected HOST:PORT, as in {default}"))),
        }
    };
    let written = if written.is_empty() {
        vec![default.into()]
    } else {
        written
    };
    written.into_iter().enumerate().map(address).collect()
}

/// As in Go, `:8080` means every interface.
pub fn socket_address(text: &str) -> Option<SocketAddr> {
    let whole = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.to_owned()
    };
    whole.to_socket_addrs().ok()?.next()
}

/// A relative path starts at the configuration's folder.
pub(crate) fn beside(place: Place, path: String) -> Option<Named> {
    let folder = PathBuf::from(place.file())
        .parent()
        .map(PathBuf::from)
        .unwrap_or_default();
    (!path.is_empty()).then(|| Named {
        name: folder.join(path).to_string_lossy().into(),
        place,
    })
}
