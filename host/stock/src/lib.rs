//! The stock plugins, built from source and embedded.

/// Each stock plugin's name and module, in order of name.
pub const MODULES: &[(&str, &[u8])] = &[];
