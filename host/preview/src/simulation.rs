//! Runs the simulator to its end, and collects each pod's last outcome for `berth simulate`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_cluster::{Name, Pod, Time};
use berth_pipeline::{
    Change, Command, Device, Event, Finding, GATED, Opinion, Preemption, Shortage, Simulator,
};
use indexmap::IndexMap;
use serde::Serialize;

use crate::failures::PluginFailures;

/// Time passes only as far as a paused plugin needs in order to be tried again.
const STEP: Duration = Duration::from_millis(1);

/// What a simulation came to. It serialises as the output of `berth simulate -o json`.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub placements: Vec<Placement>,
    pub stats: Stats,
}

/// One pod's node, or the message that says why it has none.
#[derive(Default, Serialize)]
pub struct Placement {
    pub pod: String,
    pub node: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    /// For a pod with no node, its requests for devices.
    #[serde(rename = "deviceRequests", skip_serializing_if = "Vec::is_empty")]
    pub shortages: Vec<Shortage>,
    /// The shadow plugins that would have decided otherwise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<Dissent>,
}

/// What a shadow plugin would have done with a pod.
#[derive(Serialize)]
pub struct Dissent {
    pub plugin: Name,
    pub node: Option<Name>,
    pub reason: String,
}

/// A simulation's totals.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub placed: usize,
    pub unschedulable: usize,
    pub plugin_failures: PluginFailures,
    pub cache_hits: u64,
    pub scheduling_seconds: f64,
}

/// By UID, in the order first decided.
#[derive(Default)]
struct Placements(IndexMap<Name, Placement>);

impl Placements {
    fn of(&mut self, pod: &Pod) -> &mut Placement {
        self.0.entry(pod.uid.clone()).or_insert_with(|| Placement {
            pod: pod.to_string(),
            ..Placement::default()
        })
    }

    fn settle(&mut self, pod: &Pod, node: Option<Name>, message: Option<String>) {
        let placement = self.of(pod);
        placement.node = node;
        placement.message = message;
    }

    fn record(&mut self, command: Command) {
        match command {
            Command::Bind(binding) => self.settle(&binding.pod, Some(binding.node), None),
            Command::Report(report) => self.settle(&report.pod, None, Some(report.message)),
            Command::Preempt(preemption) => self.record_preemption(&preemption),
            Command::Shadowed(finding) => self.record_finding(finding),
            Command::Write(..)
            | Command::ShowNode(..)
            | Command::ClearNomination(_)
            | Command::Group(_) => {}
        }
    }

    fn record_preemption(&mut self, preemption: &Preemption) {
        let Preemption { pod, victims, .. } = preemption;
        self.of(pod)
            .victims
            .extend(victims.iter().map(Arc::to_string));
        for victim in victims {
            // A pod that was on its node from the start has no placement to correct.
            if self.0.contains_key(&victim.uid) {
                self.settle(victim, None, Some(format!("preempted by {pod}")));
            }
        }
    }

    fn record_finding(&mut self, finding: Finding) {
        let plugin = finding.plugin;
        let shadows = &mut self.of(&finding.pod).shadows;
        shadows.retain(|earlier| earlier.plugin != plugin);
        let (node, reason) = match finding.opinion {
            Opinion::Differs { node, reason } => (node, reason),
            Opinion::Fails(reason) => (None, reason),
            Opinion::Agrees | Opinion::Skipped => return,
        };
        shadows.push(Dissent {
            plugin,
            node,
            reason,
        });
    }
}

/// Schedules the pods one after another. `progress` hears how many have been decided.
pub fn simulate(
    simulator: &mut Simulator,
    pending: Vec<Pod>,
    mut now: Time,
    mut progress: impl FnMut(usize),
) -> Outcome {
    let started = Instant::now();
    let mut gated = Vec::new();
    let mut with_devices = Vec::new();
    for pod in pending {
        if simulator.needs_devices(&pod) {
            with_devices.push(pod.clone());
        }
        if pod.gates.is_empty() {
            simulator.apply(Event::Pod(Change::Applied(pod)), now);
        } else {
            gated.push(pod);
        }
    }

    let mut placements = Placements::default();
    while let Some(commands) = simulator.step(now) {
        now += STEP;
        for command in commands {
            placements.record(command);
        }
        progress(placements.0.len());
    }
    for pod in &gated {
        placements.settle(pod, None, Some(GATED.into()));
    }

    let scheduling_seconds = started.elapsed().as_secs_f64();
    let plugin_failures = PluginFailures::take(simulator);
    for pod in &with_devices {
        let placement = placements.of(pod);
        match placement.node {
            Some(_) => placement.devices = simulator.devices_of(pod),
            None => placement.shortages = simulator.shortages(pod),
        }
    }

    let placements: Vec<_> = placements.0.into_values().collect();
    let placed = placements.iter().filter(|it| it.node.is_some()).count();
    let stats = Stats {
        placed,
        unschedulable: placements.len() - placed,
        plugin_failures,
        cache_hits: simulator.core().profiles().cache_hits(),
        scheduling_seconds,
    };
    Outcome { placements, stats }
}
