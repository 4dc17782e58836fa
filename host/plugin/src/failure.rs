//! The ways in which a plugin fails to load or to answer.

use berth_cluster::{Kind, Name};

use crate::points::ExtensionPoint;

/// Why a module and its configuration do not make a plugin.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it refused its configuration: {0}")]
    Config(String),
    #[error("it reads {0}, which the configuration does not grant; add that to its access.read")]
    NotGranted(Kind),
    #[error("it failed to start: {0}")]
    Start(String),
}

/// A call that gave no usable answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("plugin {plugin} failed in {point}: {cause}")]
pub struct Failure {
    pub plugin: Name,
    pub point: ExtensionPoint,
    /// Often the guest's own text, cut to a length that fits a pod's message.
    pub cause: String,
}

/// How often a plugin has failed, with an example.
#[derive(Clone, Debug)]
pub struct Failures {
    pub count: u64,
    pub first: Failure,
}
