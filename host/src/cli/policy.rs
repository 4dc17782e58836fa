//! The flags that choose a policy.

use std::env;
use std::path::{Path, PathBuf};

use berth_pipeline::{Options, Policy};
use berth_profile::{Loader, Sources};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Berth's configuration, or a KubeSchedulerConfiguration
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A folder of NAME.wasm modules; one with a stock plugin's name replaces it
    #[arg(long, value_name = "DIR")]
    pub plugin_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct PolicyArgs {
    #[command(flatten)]
    pub sources: SourceArgs,
    /// Ask the plugins about every node for every pod; the decisions are the same
    #[arg(long)]
    no_result_cache: bool,
}

impl SourceArgs {
    /// Compiled code is kept in the state folder, or else in the user's cache.
    pub fn load(&self, state_dir: Option<&Path>) -> anyhow::Result<(Loader, Policy)> {
        let from_env = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let user_cache = || {
            Some(from_env("XDG_CACHE_HOME").or_else(|| Some(from_env("HOME")?.join(".cache")))?.join("berth"))
        };
        let cache_dir = state_dir.map(Path::to_owned).or_else(user_cache).map(|dir| dir.join("compiled"));
        Loader::open(
            Sources { config: self.config.clone(), plugin_dir: self.plugin_dir.clone() },
            cache_dir.as_deref(),
        )
    }
}

impl PolicyArgs {
    pub fn options(&self, seed: u64, simulation: bool) -> Options {
        Options { seed, result_cache: !self.no_result_cache, simulation }
    }
}
