//! `berth explain`: shows each plugin's verdict on pods, and places nothing.
//!
//! A running scheduler judges them (`--server`), or else a simulator does (`local`).

mod local;
mod tables;

use berth_preview::{Alike, Explained};

use self::local::Local;
use super::client::{ClientArgs, Missing};
use super::cluster::ClusterArgs;
use super::offline;
use super::output::{self, Format, counted};

/// An explanation takes most of a screen.
const GROUPS_SHOWN: usize = 5;
const DEFAULT_POLICY: &str = "This is the default policy. For your scheduler's own, give --server, or --config and --plugin-dir.";

#[derive(clap::Args)]
#[command(mut_arg("kubeconfig", |it| it.conflicts_with("files")))]
#[command(mut_arg("context", |it| it.conflicts_with("files")))]
#[command(mut_arg("server", |it| it
    .conflicts_with_all(["files", "kubeconfig", "context", "config", "plugin_dir", "kubernetes"])))]
pub struct Args {
    /// A pod as NAME or NAMESPACE/NAME, or a workload such as deploy/web [default: all pending pods]
    #[arg(value_name = "POD")]
    target: Option<String>,
    /// Explain every pod, and not only one for each of the first few workloads
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    input: offline::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.client.is_given() {
        let query = [
            ("target", &args.target),
            ("namespace", &args.input.namespace),
        ];
        let query = query
            .into_iter()
            .filter_map(|(key, value)| Some((key, value.as_deref()?)));
        let groups: Vec<Alike> = args.client.get("explain/pods", &Vec::from_iter(query))?;
        let names = groups.iter().flat_map(|group| group.pods.clone()).collect();
        return args.print(names, groups, |pod| {
            match args.client.get("explain", &[("pod", pod)]) {
                // It has gone since it was listed.
                Err(error) if error.is::<Missing>() => Ok(Explained {
                    pod: pod.into(),
                    message: Some(error.to_string()),
                    ..Explained::default()
                }),
                answer => answer,
            }
        });
    }
    let mut local = if args.input.has_files() {
        Local::of_files(&args.input, args.target.clone())?
    } else {
        Local::of_cluster(&args.input, &args.cluster, args.target.clone())?
    };
    let names = local.names();
    let sources = &args.input.policy.sources;
    let uses_default =
        !names.is_empty() && sources.config.is_none() && sources.plugin_dir.is_none();
    args.print(names, local.groups(), |pod| Ok(local.explain(pod)))?;
    match args.input.output {
        Format::Table if uses_default => output::print(DEFAULT_POLICY)?,
        Format::Json if uses_default && !args.input.has_files() => {
            tracing::warn!("{DEFAULT_POLICY}")
        }
        _ => {}
    }
    Ok(())
}

impl Args {
    /// The verdicts for every pod and node can take gigabytes, so each pod's are printed at once.
    fn print(
        &self,
        names: Vec<String>,
        mut groups: Vec<Alike>,
        mut explain: impl FnMut(&str) -> anyhow::Result<Explained>,
    ) -> anyhow::Result<()> {
        if self.input.output == Format::Json {
            for (position, name) in names.iter().enumerate() {
                let json = serde_json::to_vec(&explain(name)?)?;
                let separator: &[u8] = if position == 0 { b"[" } else { b",\n" };
                output::with_stdout(|out| {
                    out.write_all(separator).and_then(|()| out.write_all(&json))
                })?;
            }
            return output::print(if names.is_empty() { "[]" } else { "]" });
        }
        match names.len() {
            0 if self.input.has_files() => return output::print("The input has no pending pods."),
            0 => return output::print("No pod is pending."),
            1 => {}
            count => output::print(format_args!(
                "{count} pods are pending. Each is judged alone.\n"
            ))?,
        }
        if self.all {
            let alone = |name| Alike {
                workload: None,
                pods: vec![name],
            };
            groups = names.into_iter().map(alone).collect();
        }
        let rest = groups.split_off(if self.all {
            groups.len()
        } else {
            groups.len().min(GROUPS_SHOWN)
        });
        for group in &groups {
            if let Some(first) = group.pods.first() {
                let explained = explain(first)?;
                output::with_stdout(|out| tables::write(&explained, group, out))?;
            }
        }
        match rest.iter().map(|group| group.pods.len()).sum() {
            0 => Ok(()),
            more => output::print(format_args!(
                "--all explains {}.",
                counted(more, "more pod")
            )),
        }
    }
}
