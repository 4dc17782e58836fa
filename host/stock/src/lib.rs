//! The stock plugins: the wasm modules that ship inside the `berth` binary.
//!
//! `build.rs` compiles them from `plugins-wasm`.

/// Each plugin's name, such as `NodeResourcesFit`, and its module.
pub static MODULES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));

/// The declarations of the plugins that most clusters never call, one to a line.
///
/// Knowing them, the host can put off compiling such a module until a pod needs it.
pub static DECLARATIONS: &[(&str, &str)] = &[
    (
        "DynamicResources",
        include_str!("../../../plugins-wasm/dynamic-resources/declarations.txt"),
    ),
    (
        "NodeDeclaredFeatures",
        include_str!("../../../plugins-wasm/node-declared-features/declarations.txt"),
    ),
];
