//! Why an attempt placed no member.

use berth_cluster::Time;
use berth_plugin::Failure;

use crate::gangs::{Key, Obstacle};
use crate::policy::PluginId;

/// Why a gang waits, and for what.
pub(super) struct Setback {
    pub obstacle: Obstacle,
    /// It follows the gang's name.
    pub text: String,
    /// The plugins whose declarations say which changes could help.
    pub plugins: Vec<PluginId>,
    pub retry_at: Option<Time>,
}

impl Setback {
    pub fn new(obstacle: Obstacle, text: &str) -> Self {
        Self {
            obstacle,
            text: text.into(),
            plugins: Vec::new(),
            retry_at: None,
        }
    }

    pub fn of_failure(failure: &Failure) -> Self {
        Self::new(Obstacle::Error, &failure.to_string())
    }

    pub fn message(&self, key: &Key) -> String {
        format!("Gang {key}: {}.", self.text.trim_end_matches('.'))
    }
}
