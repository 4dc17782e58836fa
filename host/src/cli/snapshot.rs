//! `berth snapshot`: saves what the scheduler reads from a live cluster, as input for `-f`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;
use berth_cluster::{GroupApi, Kind};
use berth_pipeline::Origin;

use super::cluster::ClusterArgs;
use super::output;
use super::policy::SourceArgs;

/// No plugin reads these kinds, but they give defaults, bounds and claims to new pods that are simulated beside
/// the snapshot.
const FOR_NEW_PODS: [&str; 5] = [
    "scheduling.k8s.io/v1/PriorityClass",
    "node.k8s.io/v1/RuntimeClass",
    "v1/LimitRange",
    "v1/ResourceQuota",
    Kind::RESOURCE_CLAIM_TEMPLATE,
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Write it here, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The kinds that this policy's plugins watch are saved too
    #[command(flatten)]
    sources: SourceArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (loader, policy) = args.sources.load()?;
    let reader = args.cluster.connect(&loader)?;
    let version = reader.version();
    let mut kinds = policy.watched_kinds(version.unwrap_or_default());
    // Rights that were enough before the cluster had devices or gangs stay enough.
    kinds.retain(|kind| !kind.is_about_devices() && !kind.is_pod_group());
    kinds.extend([Kind::node(), Kind::pod(), Kind::disruption_budget()]);
    // Another policy may be simulated on the snapshot, so more is saved if it can be listed.
    let further = FOR_NEW_PODS.into_iter().chain(GroupApi::all_kinds());
    let optional = berth_profile::default_kinds().chain(further.filter_map(Kind::parse));
    let optional: BTreeSet<_> = optional.filter(|kind| !kinds.contains(kind)).collect();

    let record = version.map(berth_manifests::version_record);
    let mut items = Vec::from_iter(record.map(|record| record.to_string()));
    for kind in kinds.iter().chain(&optional) {
        let listed = match policy.data_source(kind).map(|source| &source.origin) {
            Some(Origin::List(listed)) => listed,
            _ => kind,
        };
        if listed.as_str() == "v1/Secret" {
            tracing::warn!("a plugin reads Secrets, and they are left out");
            continue;
        }
        // Outside data is saved as it is, since any of its keys may be what a plugin reads.
        if let Some(source) = policy.data_source(kind) {
            items.extend(reader.poll(source));
            continue;
        }
        let scrub = |json: &str| Some(berth_preview::scrubbed(kind, json)?.to_string());
        match reader.list(kind, scrub) {
            Ok(listed) => items.extend(listed),
            Err(error) if optional.contains(kind) => {
                tracing::warn!("{error:#}; the policy does without it")
            }
            Err(error) => return Err(error),
        }
    }
    // One object a line suits grep and diff, and gives an error a useful line number.
    let list = format!(
        "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}\n]}}\n",
        items.join(",\n")
    );
    match args.out.filter(|path| path != "-") {
        Some(path) => {
            std::fs::write(&path, list).with_context(|| format!("cannot write {}", path.display()))
        }
        None => output::with_stdout(|out| out.write_all(list.as_bytes())),
    }
}
