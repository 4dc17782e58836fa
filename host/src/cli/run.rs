use std::sync::Arc;

use anyhow::Context;
use berth_config::Config;
use berth_kube::{Election, Scheduler, Settings};
use berth_monitor::Monitor;
use berth_profile::Rollback;

use super::server::{ServerArgs, random};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// Schedule only while holding a Lease, and otherwise stand by with a warm cache
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: Option<bool>,
    /// The Lease [default: kube-system/SCHEDULER-NAME]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = lease)]
    lease: Option<(String, String)>,
    /// This replica's name on the Lease, which no other may have. A restart under the same name leads at once
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let monitor = Arc::new(Monitor::default());
    let (loader, policy) = args.server.load(&monitor)?;
    for profile in &policy.profiles {
        if !profile.filter.iter().any(|slot| &**profile.members[*slot].plugin.name() == "NodeResourcesFit") {
            let scheduler = &*profile.scheduler_name;
            tracing::warn!(scheduler, "NodeResourcesFit is not a Filter here, so nodes may be overcommitted");
        }
    }
    let kubeconfig = args.server.kubeconfig.clone().or_else(|| loader.config().kubeconfig.clone());
    let election = args.election(loader.config());
    let scheduler =
        Scheduler::connect(Settings { kubeconfig, listen: args.server.listen, election, monitor })?;
    let remote = scheduler.remote();
    let reload = move |policy, rollbacks: Vec<Rollback>| {
        remote.reload(policy);
        rollbacks.into_iter().for_each(|Rollback { pod, message }| remote.report_rollback(pod, &message));
    };
    let _watcher = loader.watch(reload).context("cannot follow the files")?;
    scheduler.run(args.server.engine(policy))
}

impl Args {
    fn election(&self, config: &Config) -> Option<Election> {
        let berth_config::Election { enabled, namespace, name, lease_duration, renew_deadline, retry_period } =
            config.election.clone();
        // Only a scheduler that stands in for kube-scheduler may contend for its Lease.
        let own_name = match &*config.profiles.first()?.scheduler_name {
            "default-scheduler" => "kube-scheduler",
            name => name,
        };
        let (namespace, name) = self.lease.clone().unwrap_or((namespace, name.unwrap_or(own_name.into())));
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "berth".into());
        let identity = self.identity.clone().unwrap_or_else(|| format!("{host}_{:016x}", random()));
        let election = Election { namespace, name, identity, lease_duration, renew_deadline, retry_period };
        self.leader_elect.unwrap_or(enabled || self.lease.is_some()).then_some(election)
    }
}

fn lease(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| (namespace.into(), name.into())).ok_or("expected NAMESPACE/NAME")
}
