//! Reads the text of configuration and manifest files, and sets the limits of the YAML parser.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_DEPTH: usize = 100;

/// Why a file gave no text. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than {} MiB", max_bytes >> 20)]
    TooLarge { max_bytes: u64 },
    #[error("line {line} is not valid {encoding}")]
    Malformed { line: usize, encoding: &'static str },
    #[error("it has NUL bytes; save it as UTF-8, or as UTF-16 with a byte order mark")]
    Binary,
}

/// Like [`read`], but refuses a file that is too large before reading any of it.
pub fn read_file(path: &Path, max_bytes: u64) -> Result<String, ReadError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > max_bytes {
        return Err(ReadError::TooLarge { max_bytes });
    }
    read(file, max_bytes)
}

/// Reads UTF-8, or the encoding that a byte order mark names.
pub fn read(source: impl Read, max_bytes: u64) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(ReadError::TooLarge { max_bytes });
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let valid = text.split(char::REPLACEMENT_CHARACTER).next();
        return Err(ReadError::Malformed {
            line: valid.unwrap_or_default().split('\n').count(),
            encoding: encoding.name(),
        });
    }
    if text.contains('\0') {
        return Err(ReadError::Binary);
    }
    Ok(text.into_owned())
}

/// A real cluster is far larger than the parser's defaults, so only depth and aliases are limited.
pub fn yaml_budget(text: &str) -> Option<serde_saphyr::Budget> {
    serde_saphyr::budget! {
        max_events: usize::MAX, max_nodes: usize::MAX, max_documents: usize::MAX, max_depth: MAX_DEPTH,
        max_total_scalar_bytes: text.len().saturating_mul(2).max(64 << 20), enforce_alias_anchor_ratio: false,
    }
}

/// The line of a YAML error, and its cause without the position.
pub fn yaml_complaint(error: &serde_saphyr::Error) -> (Option<u64>, String) {
    let message = error.without_snippet().to_string();
    let line = error.location().map(|at| at.line());
    // The parser's words for its limits are meant for programmers.
    if message.contains("Depth {") || message.contains("recursion limit") {
        return (line, format!("it nests more than {MAX_DEPTH} deep"));
    } else if message.contains("alias replay") || message.contains("budget breached") {
        return (line, "its aliases expand too far".into());
    }
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause);
    let cause = cause
        .split(", set DuplicateKeyPolicy")
        .next()
        .unwrap_or(cause);
    (line, cause.to_owned())
}
