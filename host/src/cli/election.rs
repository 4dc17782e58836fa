//! The flags of leader election, which `berth run` and `berth agent` share.

use berth_config::Config;
use berth_fleet::unique_number;
use berth_kube::Election;

#[derive(clap::Args)]
pub struct ElectionArgs {
    /// Work only while holding a Lease, and otherwise stand by with a warm cache
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: Option<bool>,
    /// The Lease [default: kube-system/SCHEDULER-NAME]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = lease)]
    lease: Option<(String, String)>,
    /// This replica's name on the Lease, which no other may have. A restart under the same name leads at once
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
}

impl ElectionArgs {
    /// Whether the flags say if there is to be an election.
    pub fn is_given(&self) -> bool {
        self.leader_elect.is_some() || self.lease.is_some()
    }

    /// The configuration's election, as the flags override it. None if there is to be none.
    pub fn election(&self, config: &Config) -> Option<Election> {
        let configured = config.election.clone();
        let by_default = configured.enabled || self.lease.is_some();
        if !self.leader_elect.unwrap_or(by_default) {
            return None;
        }
        // Only a scheduler that stands in for kube-scheduler may contend for its Lease.
        let default_name = match &*config.profiles.first()?.scheduler_name {
            "default-scheduler" => "kube-scheduler",
            name => name,
        };
        let (namespace, name) = match self.lease.clone() {
            Some(lease) => lease,
            None => (
                configured.namespace,
                configured.name.unwrap_or(default_name.into()),
            ),
        };
        Some(Election {
            namespace,
            name,
            identity: self.identity.clone().unwrap_or_else(unique_identity),
            lease_duration: configured.lease_duration,
            renew_deadline: configured.renew_deadline,
            retry_period: configured.retry_period,
        })
    }
}

fn unique_identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "berth".into());
    format!("{host}_{:016x}", unique_number())
}

fn lease(text: &str) -> anyhow::Result<(String, String)> {
    match text.split_once('/') {
        Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => {
            Ok((namespace.into(), name.into()))
        }
        _ => anyhow::bail!("expected NAMESPACE/NAME"),
    }
}
