//! Reads a cluster from manifest files.
