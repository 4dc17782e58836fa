//! Words what has run out.

/// A pod's message without what it says of preemption, which is no part of a question of capacity.
pub fn without_preemption(message: &str) -> &str {
    message
        .split_once(" preemption: ")
        .map_or(message, |(start, _)| start)
}
