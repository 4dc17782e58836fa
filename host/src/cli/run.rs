//! `berth run`: schedules pods on one cluster or, if the configuration says so, across many.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use berth_config::{MultiCluster, Role};
use berth_kube::{Connection, Settings};
use berth_monitor::Monitor;
use berth_pipeline::{Policy, Scheduler};
use berth_profile::{Loader, Rollback};

use super::dashboard::DashboardArgs;
use super::election::ElectionArgs;
use super::server::{SecurityArgs, ServerArgs, follow};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    election: ElectionArgs,
    #[command(flatten)]
    dashboard: DashboardArgs,
    #[command(
        flatten,
        next_help_heading = "The dashboard, and the REST API of multiCluster mode"
    )]
    security: SecurityArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let monitor = Arc::new(Monitor::default());
    let (loader, policy) = args.server.load(&monitor, false, &args.election)?;
    match loader.config().role.clone() {
        Role::SingleCluster => run_on_one(args, loader, policy, monitor),
        Role::MultiCluster(config) => run_on_many(args, config, loader, policy, monitor),
        Role::Agent(_) => bail!("this is an agent's configuration; start it with `berth agent`"),
    }
}

fn run_on_one(
    args: Args,
    loader: Loader,
    policy: Policy,
    monitor: Arc<Monitor>,
) -> anyhow::Result<()> {
    ensure!(
        !args.security.is_given() || args.dashboard.is_given(),
        "tokens and TLS are for --dashboard, and for the REST API, which only multiCluster mode has"
    );
    let journal = args
        .dashboard
        .journal(args.server.state_dir.as_deref(), &monitor)?;
    let (asker, questions) = berth_dashboard::questions();
    let sources = berth_dashboard::Sources {
        monitor: monitor.clone(),
        journal: journal.clone(),
        questions: Some(asker),
    };
    args.dashboard.serve(args.security.into(), sources)?;
    let connection = Connection::connect(Settings {
        kubeconfig: args.server.kubeconfig(&loader),
        election: args.election.election(loader.config()),
        monitor,
        journal,
        questions,
    })?;
    let handle = connection.handle();
    let reload = move |policy, rollbacks: Vec<Rollback>| {
        handle.reload(policy);
        for Rollback { pod, message } in rollbacks {
            handle.report_rollback(pod, &message);
        }
    };
    let _watcher = loader.watch(reload).context("cannot follow the files")?;
    connection.run(Scheduler::new(policy, args.server.options()))
}

fn run_on_many(
    args: Args,
    config: MultiCluster,
    loader: Loader,
    policy: Policy,
    monitor: Arc<Monitor>,
) -> anyhow::Result<()> {
    ensure!(
        args.election.election(loader.config()).is_none(),
        "a multi-cluster scheduler has no election: it alone owns its --state-dir"
    );
    ensure!(
        !args.dashboard.is_given(),
        "--dashboard shows one cluster, and multiCluster mode has none; its REST API says where each pod went"
    );
    let state_dir = args
        .server
        .state_dir
        .context("multiCluster mode needs --state-dir, where it stores the pods that it accepts")?;
    let settings = berth_fleet::scheduler::Settings {
        config,
        state_dir,
        security: args.security.into(),
        monitor,
    };
    berth_fleet::scheduler::run(settings, policy, |reload| follow(loader, reload))
}
