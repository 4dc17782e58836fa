//! What can go wrong in reading manifests.

use std::path::PathBuf;
use std::sync::Arc;

/// Any error, or the text of one.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The step of reading that failed. Its message is whole: it has the place and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A folder could not be listed.
    #[error("{0}")]
    Folder(walkdir::Error),
    #[error("{}: it has no .yaml, .yml or .json files", .0.display())]
    NoManifests(PathBuf),
    /// A file could not be read as text.
    #[error("{file}: {cause}")]
    File { file: Arc<str>, cause: Cause },
    /// A file's text could not be split into objects.
    #[error("{file}:{line}: {cause}")]
    Document {
        file: Arc<str>,
        line: u64,
        cause: Cause,
    },
    /// One object is not valid. It is named like `Pod default/web`.
    #[error("{file}:{line}: {object}: {cause}")]
    Object {
        file: Arc<str>,
        line: u64,
        object: String,
        cause: Cause,
    },
}
