//! Tells the stand-in which optional traits a plugin names in `export!`.

use crate::{BatchFilter, Pod, Result};

pub trait Exports<Marker> {
    fn restore_cycle_state(&self) -> Result<()> {
        Ok(())
    }

    fn normalize_if_exported(&self, _scores: &mut [f64]) {}
}

pub fn run_pre_filter(plugin: &impl BatchFilter) -> Result<()> {
    plugin.pre_filter(&Pod::new()).map(drop)
}
