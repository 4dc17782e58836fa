//! What `berth plugin new` and `berth plugin build` do, and how `plugin check` knows real fields.
//!
//! A [`Project`] is a plugin's folder in one [`Language`], and [`Tools`] finds or installs its
//! compiler. The SDKs are on no registry, so they are embedded here and copied into each project.

mod build;
mod language;
mod project;
mod schema;
mod toolchains;
mod tools;

pub use language::Language;
pub use project::Project;
pub use schema::check_field;
pub use tools::Tools;
