//! Text files, as editors and shells on any system write them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const MAX_DEPTH: usize = 100;

pub fn read_file(path: &Path, max_bytes: u64) -> Result<String, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    // A pipe's size shows only in reading it.
    check_size(
        file.metadata().map_or(0, |metadata| metadata.len()),
        max_bytes,
    )?;
    read(file, max_bytes)
}

fn check_size(bytes: u64, max_bytes: u64) -> Result<(), String> {
    if bytes > max_bytes {
        Err(format!("it is larger than {} MiB", max_bytes >> 20))
    } else {
        Ok(())
    }
}

/// Takes UTF-8 or UTF-16, with or without a byte order mark.
pub fn read(source: impl Read, max_bytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    source
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    check_size(bytes.len() as u64, max_bytes)?;
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or(match *bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    bytes.drain(..mark);
    if encoding != UTF_8 {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        return text
            .map(String::from)
            .ok_or_else(|| "it is not valid UTF-16".into());
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        format!(
            "line {} is not valid UTF-8",
            valid.split(|byte| *byte == b'\n').count()
        )
    })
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
