//! The stock plugins, built from source and embedded.
