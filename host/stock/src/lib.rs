//! The stock plugins, built from `plugins-wasm` and embedded.

/// Each module with its name.
pub static MODULES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));
