//! The flags that choose a policy: the configuration, and the folder of plugin modules.

use std::env;
use std::path::PathBuf;

use berth_cluster::KubernetesVersion;
use berth_pipeline::{Options, Policy};
use berth_plugin::Runtime;
use berth_profile::{Loader, Sources};

#[derive(Clone, clap::Args)]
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
    /// Decide as kube-scheduler of this version does, from 1.34 to 1.37 [default: the server's or the snapshot's, or else 1.34]
    #[arg(long, value_name = "VERSION")]
    kubernetes: Option<KubernetesVersion>,
    /// Ask the plugins about every node for every pod; the decisions are the same
    #[arg(long)]
    no_result_cache: bool,
}

impl SourceArgs {
    pub fn sources(&self) -> Sources {
        let Self { config, plugin_dir } = self.clone();
        Sources {
            config,
            plugin_dir,
            cache_dir: user_cache(),
            ..Sources::default()
        }
    }

    pub fn load(&self) -> anyhow::Result<(Loader, Policy)> {
        Loader::open(self.sources())
    }

    /// Names this policy in the heading of a comparison.
    pub fn label(&self) -> String {
        let named = self
            .config
            .iter()
            .chain(&self.plugin_dir)
            .map(|path| path.display().to_string());
        named
            .reduce(|config, dir| format!("{config} + {dir}"))
            .unwrap_or_else(|| "default profile".into())
    }
}

impl PolicyArgs {
    /// `files` may be other than its own, for the second policy of a comparison.
    pub fn sources_from(&self, files: &SourceArgs) -> Sources {
        Sources {
            kubernetes: self.kubernetes,
            ..files.sources()
        }
    }

    pub fn load(&self) -> anyhow::Result<(Loader, Policy)> {
        Loader::open(self.sources_from(&self.sources))
    }

    pub fn options(&self, seed: u64) -> Options {
        Options {
            seed,
            result_cache: !self.no_result_cache,
        }
    }
}

/// A sandbox for a command that loads one module and no policy.
pub fn runtime() -> anyhow::Result<Runtime> {
    Runtime::new(user_cache().map(|dir| dir.join("compiled")).as_deref())
}

/// Berth's folder in the user's cache, usually `~/.cache/berth`.
pub fn user_cache() -> Option<PathBuf> {
    let from_env = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let cache = match from_env("XDG_CACHE_HOME") {
        Some(cache) => cache,
        None => from_env("HOME")?.join(".cache"),
    };
    Some(cache.join("berth"))
}
