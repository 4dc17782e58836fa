//! A real control plane and wasm guests for tests.
