//! Recognises what a language's runtime says as it gives up. The trap that follows says nothing.

use crate::replies::clipped;

/// How such a line starts: in Rust and the Go SDK, in Go's runtime (two), and in C's `assert`.
const OPENINGS: [&str; 4] = [
    "panicked at ",
    "panic: ",
    "fatal error: ",
    "Assertion failed: ",
];

/// A guest's own account of why it trapped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Panic(String);

impl Panic {
    pub fn in_line(text: &str) -> Option<Self> {
        let is_panic = OPENINGS.iter().any(|opening| text.starts_with(opening));
        // Rust puts the place and the message on separate lines.
        is_panic.then(|| Self(clipped(text).replace('\n', " ")))
    }
}
