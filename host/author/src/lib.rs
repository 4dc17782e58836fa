//! Starts and builds plugins. The SDKs are on no registry, so they are embedded here.

mod build;
mod language;
mod project;
mod toolchains;
mod tools;

pub use language::Language;
pub use project::Project;
pub use tools::Tools;
