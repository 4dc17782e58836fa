//! `--watch` and `--dashboard`: simulates again whenever the policy changes.

use std::sync::{Arc, mpsc};

use anyhow::ensure;
use berth_manifests::{Manifests, Purpose};
use berth_monitor::{Journal, Monitor, Publisher};
use berth_pipeline::{Command, Policy};
use berth_preview::Simulation;
use berth_profile::{Loader, Sources};
use berth_server::Security;

use crate::cli::dashboard::DashboardArgs;
use crate::cli::offline;
use crate::cli::output::{self, Format};

/// Shows simulations on the live page, as if each were a scheduler's work.
pub struct Page {
    monitor: Arc<Monitor>,
    journal: Option<Arc<Journal>>,
}

pub fn run(
    input: &offline::Args,
    dashboard: &DashboardArgs,
    show: impl Fn(Policy, Manifests, Option<&Page>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    ensure!(
        !input.reads_standard_input(),
        "--watch and --dashboard cannot read standard input again"
    );
    let page = dashboard
        .is_given()
        .then(|| Page::serve(dashboard))
        .transpose()?;
    let (loader, policy) = Loader::open(Sources {
        monitor: page.as_ref().map(|page| page.monitor.clone()),
        ..input.policy.sources_from(&input.policy.sources)
    })?;
    let simulate = |policy| {
        show(policy, input.read(Purpose::Simulation)?, page.as_ref())?;
        if input.output == Format::Table {
            output::print("\nWaiting for a module or the configuration to change.\n")?;
        }
        anyhow::Ok(())
    };
    simulate(policy)?;
    let (sender, policies) = mpsc::channel();
    let _watcher = loader.watch(move |policy, _| _ = sender.send(policy))?;
    for policy in policies {
        match simulate(policy) {
            Err(error) if error.is::<output::Closed>() => return Err(error),
            Err(error) => tracing::error!(cause = format!("{error:#}"), "cannot simulate"),
            Ok(()) => {}
        }
    }
    Ok(())
}

impl Page {
    fn serve(dashboard: &DashboardArgs) -> anyhow::Result<Self> {
        let monitor = Arc::new(Monitor::default());
        monitor.set_leading(true);
        let journal = dashboard.journal(None, &monitor)?;
        let sources = berth_dashboard::Sources {
            monitor: monitor.clone(),
            journal: journal.clone(),
            questions: None,
        };
        ensure!(
            dashboard.is_on_loopback(),
            "a simulation has no tokens, so its --dashboard must be on loopback"
        );
        dashboard.serve(Security::default(), sources)?;
        Ok(Self { monitor, journal })
    }

    pub fn begin(&self, simulation: &mut Simulation) {
        self.monitor
            .follow_plugins(simulation.simulator.core().profiles());
        if self.journal.is_some() {
            simulation.simulator.scheduler().keep_testimonies();
        }
    }

    pub fn note_step(&self, simulation: &mut Simulation, commands: &[Command]) {
        if let Some(journal) = &self.journal {
            journal.note_step(simulation.simulator.scheduler(), commands);
        }
        for command in commands {
            if let Command::Shadowed(finding) = command {
                self.monitor.record_finding(finding);
            }
        }
    }

    pub fn publish(&self, simulation: &mut Simulation) {
        Publisher::new(self.monitor.clone()).publish(simulation.simulator.scheduler(), true);
    }
}
