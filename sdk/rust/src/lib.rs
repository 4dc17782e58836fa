//! Write Berth scheduler plugins in Rust.
