//! The stock plugins: the wasm modules that ship inside the `berth` binary.
//!
//! `build.rs` compiles them from `plugins-wasm`.

/// Each plugin's name, such as `NodeResourcesFit`, and its module.
pub static MODULES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));
