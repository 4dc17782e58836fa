//! Turns the configuration and the plugin directory into running profiles.
