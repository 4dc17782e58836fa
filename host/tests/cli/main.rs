//! The commands that need no cluster, run as a user runs them.

mod support;
