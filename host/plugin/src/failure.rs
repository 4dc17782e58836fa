//! The ways in which a plugin fails to load or to answer.

use std::fmt;

use berth_cluster::{Kind, Name};

use crate::points::ExtensionPoint;

/// How an error starts that is the pod's fault, such as a selector that cannot be evaluated.
const FAULT_OF_POD: &str = "invalid pod: ";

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
pub struct Failure {
    pub plugin: Name,
    pub point: ExtensionPoint,
    /// Often the guest's own text, cut to a length that fits a pod's message.
    pub cause: String,
}

impl Failure {
    /// What is wrong with the pod, if the plugin says that the fault is the pod's and not its own.
    pub fn fault_of_pod(&self) -> Option<&str> {
        self.cause.strip_prefix(FAULT_OF_POD)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            plugin,
            point,
            cause,
        } = self;
        match self.fault_of_pod() {
            Some(fault) => write!(formatter, "running \"{plugin}\" {point} plugin: {fault}"),
            None => write!(formatter, "plugin {plugin} failed in {point}: {cause}"),
        }
    }
}

/// How often a plugin has failed, with an example.
#[derive(Clone, Debug)]
pub struct Failures {
    pub count: u64,
    pub first: Failure,
}
