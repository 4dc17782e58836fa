//! The flags that name a live cluster to read.

use std::path::PathBuf;

use berth_kube::Reader;
use berth_profile::Loader;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The cluster to read [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    /// Without the flag, it takes the configuration's kubeconfig.
    pub fn connect(&self, loader: &Loader) -> anyhow::Result<Reader> {
        let kubeconfig = self
            .kubeconfig
            .as_ref()
            .or(loader.config().kubeconfig.as_ref());
        Reader::connect(kubeconfig.map(PathBuf::as_path), self.context.as_deref())
    }
}
