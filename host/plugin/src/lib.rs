//! Runs wasm plugins in a sandbox.
