//! The configuration file, in Berth's format or as a KubeSchedulerConfiguration.
//!
//! Both become one [`Config`], in which every name remembers its line for the checks that come later.

mod agent;
mod berth;
mod data;
mod election;
mod gangs;
mod kube;
mod model;
mod multi_cluster;
mod own_names;
mod role;
mod settings;
mod source;
mod spelling;
pub mod text;
mod version;

pub use agent::{AGENT_SCHEDULER_NAME, default_agent};
pub use data::{DataSource, Origin};
pub use election::Election;
pub use gangs::Gangs;
pub use model::{
    Config, DEFAULT_PROFILE, DYNAMIC_RESOURCES, Entry, Grants, Limits, OnFailure, PluginConfig,
    Point, PreemptionArgs, ProfileConfig, Sampling, module_name,
};

pub use role::{Agent, MultiCluster, RemoteCluster, Role, Sampler, socket_address};
pub use source::{Error, Named, Place};
pub use spelling::{nearest, with_suggestion};

use std::path::Path;

use self::source::Source;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Reads a scheduler's or an agent's file. Its keys tell which format it is in.
pub fn read(path: &Path) -> Result<Config, Error> {
    let source = parse(path)?;
    if source.value.get("kind").is_some() || source.value.get("apiVersion").is_some() {
        kube::convert(source)
    } else if agent::is_for_agent(&source.value) {
        agent::convert(source)
    } else {
        let mut config = berth::convert(source)?;
        config.separate_profiles();
        Ok(config)
    }
}

/// Reads a file that must be an agent's.
pub fn read_for_agent(path: &Path) -> Result<Config, Error> {
    agent::convert(parse(path)?)
}

fn parse(path: &Path) -> Result<Source, Error> {
    let file = path.display().to_string();
    let text =
        text::read_file(path, MAX_FILE_BYTES).map_err(|cause| Error::in_file(&file, cause))?;
    Source::parse(&file, &text)
}
