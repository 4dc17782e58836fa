//! Drives the engine from a Kubernetes API server.
