use std::path::PathBuf;

use berth_config::Role;

use super::output;
use super::policy::SourceArgs;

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

pub fn run(
    Args {
        action: Action::Check { file, plugin_dir },
    }: Args,
) -> anyhow::Result<()> {
    let (loader, policy) = SourceArgs {
        config: Some(file.clone()),
        plugin_dir,
    }
    .load()?;
    let role = &loader.config().role;
    warn_of_flags(role);
    let mut table = output::table(["SCHEDULER", "POINT", "PLUGINS"]);
    for profile in &policy.profiles {
        let name = |slot: &usize| profile.plugins[*slot].plugin.name().to_string();
        let weighted = profile
            .score
            .iter()
            .map(|(slot, weight)| format!("{}×{weight}", name(slot)));
        for (point, plugins) in [
            (
                "filter",
                profile.filter.iter().map(name).collect::<Vec<_>>(),
            ),
            (
                "postFilter",
                profile
                    .preemption
                    .iter()
                    .map(|_| "DefaultPreemption".into())
                    .collect(),
            ),
            ("score", weighted.collect()),
            ("reserve", profile.reserve.iter().map(name).collect()),
        ]
        .into_iter()
        .chain(matches!(role, Role::Agent(_)).then(|| {
            (
                "checkConflicts",
                profile.check_conflicts.iter().map(name).collect(),
            )
        }))
        .chain(
            profile
                .shadows
                .iter()
                .map(|shadow| ("shadow", vec![name(&shadow.slot)])),
        ) {
            table.add_row([
                &*profile.scheduler_name,
                point,
                &if plugins.is_empty() {
                    "-".into()
                } else {
                    plugins.join(", ")
                },
            ]);
        }
    }
    output::print(format_args!(
        "{} is valid.\n\n{table}",
        output::escape(&file.to_string_lossy())
    ))
}

fn warn_of_flags(role: &Role) {
    let addresses = match role {
        Role::SingleCluster => return,
        Role::MultiCluster(scheduler) => &scheduler.listen,
        Role::Agent(agent) => &agent.listen,
    };
    for address in addresses
        .iter()
        .filter(|address| !berth_fleet::is_loopback(address))
    {
        let needs = format!(
            "{} is off loopback, so starting needs --token-file or --insecure-no-auth",
            address.name
        );
        tracing::warn!("{}", address.place.error(needs));
    }
}
