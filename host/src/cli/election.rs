//! The flags of leader election.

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
    pub fn election(&self, config: &Config) -> Option<Election> {
        let berth_config::Election {
            enabled,
            namespace,
            name,
            lease_duration,
            renew_deadline,
            retry_period,
        } = config.election.clone();
        // Only a scheduler that stands in for kube-scheduler may contend for its Lease.
        let own_name = match &*config.profiles.first()?.scheduler_name {
            "default-scheduler" => "kube-scheduler",
            name => name,
        };
        let (namespace, name) = self
            .lease
            .clone()
            .unwrap_or((namespace, name.unwrap_or(own_name.into())));
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "berth".into());
        let identity = self
            .identity
            .clone()
            .unwrap_or_else(|| format!("{host}_{:016x}", unique_number()));
        let election = Election {
            namespace,
            name,
            identity,
            lease_duration,
            renew_deadline,
            retry_period,
        };
        self.leader_elect
            .unwrap_or(enabled || self.lease.is_some())
            .then_some(election)
    }
}

fn lease(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts
        .map(|(namespace, name)| (namespace.into(), name.into()))
        .ok_or("expected NAMESPACE/NAME")
}
