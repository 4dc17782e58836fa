//! The nodes cache.
