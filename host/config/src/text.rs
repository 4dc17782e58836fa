//! Text files, as editors and shells on any system write them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub fn read_file(path: &Path, max_bytes: u64) -> Result<String, String> {
    read(File::open(path).map_err(|error| error.to_string())?, max_bytes)
}

/// Takes UTF-8 or UTF-16, with or without a byte order mark.
pub fn read(source: impl Read, max_bytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > max_bytes {
        return Err(format!("it is larger than {} MiB", max_bytes >> 20));
    }
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or(match *bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    bytes.drain(..mark);
    if encoding != UTF_8 {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        return text.map(String::from).ok_or_else(|| "it is not valid UTF-16".into());
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        format!("line {} is not valid UTF-8", valid.split(|byte| *byte == b'\n').count())
    })
}

/// The line of a YAML error, and its cause without the position.
pub fn yaml_complaint(error: &serde_saphyr::Error) -> (Option<u64>, String) {
    let message = error.without_snippet().to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let cause = cause.split(", set DuplicateKeyPolicy").next().unwrap_or(cause);
    (error.location().map(|at| at.line()), cause.to_owned())
}
