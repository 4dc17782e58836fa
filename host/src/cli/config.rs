//! `berth config check`: loads a configuration as a scheduler would, and shows what it enables.

use std::path::PathBuf;

use berth_config::Role;
use berth_pipeline::{Enabled, PluginId, Profile};
use berth_plugin::ExtensionPoint;

use super::output;
use super::policy::SourceArgs;

/// The keys under which plugins are listed, in the order of a cycle.
const ROWS: [(&str, ExtensionPoint); 7] = [
    ("sort", ExtensionPoint::QueueSort),
    ("preEnqueue", ExtensionPoint::PreEnqueue),
    ("filter", ExtensionPoint::Filter),
    ("postFilter", ExtensionPoint::PostFilter),
    ("score", ExtensionPoint::Score),
    ("reserve", ExtensionPoint::Reserve),
    ("postBind", ExtensionPoint::PostBind),
];
const SHOWN_ONLY_IF_USED: [&str; 3] = ["sort", "preEnqueue", "postBind"];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check a configuration, and the plugins that it names
    Check {
        file: PathBuf,
        /// The folder of modules that the scheduler will be given
        #[arg(long, value_name = "DIR")]
        plugin_dir: Option<PathBuf>,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Action::Check { file, plugin_dir } = args.action;
    let sources = SourceArgs {
        config: Some(file.clone()),
        plugin_dir,
    };
    let (loader, policy) = sources.load()?;
    let role = &loader.config().role;
    warn_of_flags(role);
    let mut table = output::table(["SCHEDULER", "POINT", "PLUGINS"]);
    for profile in &policy.profiles {
        for (point, plugins) in rows(profile, role) {
            table.add_row([&*profile.scheduler_name, point, &output::list(&plugins)]);
        }
    }
    output::print(format_args!(
        "{} is valid.\n\n{table}",
        output::escape(&file.to_string_lossy())
    ))
}

/// The plugins at each point, in the order of a cycle.
fn rows(profile: &Profile, role: &Role) -> Vec<(&'static str, Vec<String>)> {
    let name = |id: PluginId| profile.plugins[id].plugin.name().to_string();
    let mut rows = Vec::new();
    for (key, point) in ROWS {
        let describe = |Enabled { plugin, weight }: &Enabled| match point {
            ExtensionPoint::Score => format!("{}×{weight}", name(*plugin)),
            _ => name(*plugin),
        };
        let mut plugins: Vec<_> = profile.lists[point].iter().map(describe).collect();
        if point == ExtensionPoint::PostFilter && profile.preemption.is_some() {
            plugins.insert(0, "DefaultPreemption".into());
        }
        if !plugins.is_empty() || !SHOWN_ONLY_IF_USED.contains(&key) {
            rows.push((key, plugins));
        }
    }
    if matches!(role, Role::Agent(_)) {
        let plugins = profile.check_conflicts.iter().copied();
        rows.push(("checkConflicts", plugins.map(name).collect()));
    }
    for shadow in &profile.shadows {
        rows.push(("shadow", vec![name(shadow.plugin)]));
    }
    rows
}

/// Warns of addresses that are valid, but with which a start would need a further flag.
fn warn_of_flags(role: &Role) {
    let addresses = match role {
        Role::SingleCluster => return,
        Role::MultiCluster(scheduler) => &scheduler.listen,
        Role::Agent(agent) => &agent.listen,
    };
    for address in addresses
        .iter()
        .filter(|address| !berth_server::is_loopback(address))
    {
        let needs = format!(
            "{} is off loopback, so starting needs --token-file or --insecure-no-auth",
            address.name
        );
        tracing::warn!("{}", address.place.error(needs));
    }
}
