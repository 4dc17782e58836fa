//! What is to blame when a policy cannot be built.

/// An error, and whether a plugin's module or the configuration caused it.
pub struct Fault {
    /// The plugin whose module may be to blame. Otherwise it is the configuration.
    pub plugin: Option<String>,
    pub error: anyhow::Error,
}

impl Fault {
    pub fn of_plugin(plugin: &str, error: impl Into<anyhow::Error>) -> Self {
        Self {
            plugin: Some(plugin.to_owned()),
            error: error.into(),
        }
    }
}

impl From<berth_config::Error> for Fault {
    fn from(error: berth_config::Error) -> Self {
        Self {
            plugin: None,
            error: error.into(),
        }
    }
}
