//! Runs the simulated scheduler and the controllers by turns, and collects each pod's last outcome.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_cluster::{Name, Pod, Time};
use berth_manifests::{Controllers, Effect, Error};
use berth_pipeline::{Change, Command, Event, Finding, GATED, Opinion, Preemption, Simulator};
use indexmap::IndexMap;

use crate::failures::PluginFailures;
use crate::outcome::{Dissent, Outcome, Placement, Stats, Stuck};

/// Time passes only as far as a paused plugin needs in order to be tried again.
const STEP: Duration = Duration::from_millis(1);

/// A cluster with a scheduler and controllers, and no API server.
pub struct Simulation {
    pub simulator: Simulator,
    pub controllers: Controllers,
    now: Time,
    started: Instant,
    /// In the order first decided. None stands for a pod that has been deleted since.
    placements: Vec<Option<Placement>>,
    /// Positions in `placements`, by UID.
    positions: HashMap<Name, usize>,
    gated: IndexMap<Name, Arc<Pod>>,
    deleted: Vec<String>,
}

impl Simulation {
    /// `deleted` are the pods that the controllers' first steps have taken out of the input.
    pub fn new(simulator: Simulator, controllers: Controllers, deleted: &[Pod], now: Time) -> Self {
        Self {
            simulator,
            controllers,
            now,
            started: Instant::now(),
            placements: Vec::new(),
            positions: HashMap::new(),
            gated: IndexMap::new(),
            deleted: deleted.iter().map(Pod::to_string).collect(),
        }
    }

    pub fn apply(&mut self, event: Event) {
        self.simulator.apply(event, self.now);
    }

    /// Gives the scheduler a new pod.
    pub fn submit(&mut self, pod: Pod) {
        // The scheduler says nothing of such a pod.
        if !pod.gates.is_empty() {
            self.gated.insert(pod.uid.clone(), pod.clone().into());
        }
        self.apply(Event::Pod(Change::Applied(pod)));
    }

    /// Takes a pod away, as if it had never been submitted.
    pub fn withdraw(&mut self, uid: &Name) {
        let placed = self.simulator.delete(uid);
        self.gated.shift_remove(uid);
        match self.positions.remove(uid) {
            Some(position) => self.placements[position] = None,
            None => self.deleted.extend(placed.map(|pod| pod.to_string())),
        }
    }

    pub fn carry_out(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Created(pod) => self.submit(*pod),
                Effect::Deleted(uid) => self.withdraw(&uid),
                Effect::Stored(kind, object) => {
                    self.apply(Event::Object(kind, Change::Applied(object)))
                }
            }
        }
    }

    /// Goes on until nothing more can be done.
    pub fn run(&mut self) -> Result<(), Error> {
        self.run_observed(|_, _| {})
    }

    /// As `run`. `observe` is shown the commands of each step.
    pub fn run_observed(
        &mut self,
        mut observe: impl FnMut(&mut Self, &[Command]),
    ) -> Result<(), Error> {
        loop {
            let effects = self.controllers.sync()?;
            self.carry_out(effects);
            let Some(commands) = self.simulator.step(self.now) else {
                return Ok(());
            };
            self.now += STEP;
            observe(self, &commands);
            for command in commands {
                self.record(command);
            }
        }
    }

    /// How many pods have had an outcome.
    pub fn decided(&self) -> usize {
        self.positions.len()
    }

    pub fn placement(&self, uid: &str) -> Option<&Placement> {
        self.placements[*self.positions.get(uid)?].as_ref()
    }

    /// The pods in the queue, in the order first decided.
    pub fn waiting(&mut self) -> Vec<Arc<Pod>> {
        let pods = self.simulator.scheduler().pods();
        let mut waiting: Vec<_> = pods
            .take_while(|(_, node)| node.is_none())
            .map(|(pod, _)| pod.clone())
            .collect();
        waiting.sort_by_key(|pod| self.positions.get(&pod.uid));
        waiting
    }

    fn entry(&mut self, pod: &Arc<Pod>) -> &mut Placement {
        let next = self.placements.len();
        let position = *self.positions.entry(pod.uid.clone()).or_insert(next);
        if position == next {
            self.placements.push(None);
        }
        self.placements[position].get_or_insert_with(|| Placement::new(pod))
    }

    fn settle(&mut self, pod: &Arc<Pod>, node: Option<Name>, message: Option<String>) {
        let placement = self.entry(pod);
        placement.node = node;
        placement.message = message;
    }

    fn record(&mut self, command: Command) {
        match command {
            Command::Bind(binding) => {
                self.controllers.set_placed(&binding.pod.uid, true);
                self.settle(&binding.pod, Some(binding.node), None);
            }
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
        self.entry(pod)
            .victims
            .extend(victims.iter().map(Arc::to_string));
        for victim in victims {
            let is_replaced = self.controllers.evict(victim);
            // A pod that was on its node from the start has no placement to correct.
            if !self.positions.contains_key(&victim.uid) {
                continue;
            }
            if is_replaced {
                self.withdraw(&victim.uid);
            } else {
                self.settle(victim, None, Some(format!("preempted by {pod}")));
            }
        }
    }

    fn record_finding(&mut self, finding: Finding) {
        let plugin = finding.plugin;
        let shadows = &mut self.entry(&finding.pod).shadows;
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

    /// Ends the simulation. The simulator keeps the cluster as it has become.
    pub fn take_outcome(&mut self) -> Outcome {
        let scheduling_seconds = self.started.elapsed().as_secs_f64();
        let plugin_failures = PluginFailures::new(self.simulator.take_failures());
        for pod in std::mem::take(&mut self.gated).values() {
            self.settle(pod, None, Some(GATED.into()));
        }
        let mut placements: Vec<_> = self.placements.drain(..).flatten().collect();
        self.positions.clear();
        for placement in &mut placements {
            match placement
                .subject
                .as_ref()
                .filter(|pod| self.simulator.needs_devices(pod))
            {
                Some(pod) if placement.node.is_some() => {
                    placement.devices = self.simulator.devices_of(pod)
                }
                Some(pod) => placement.shortages = self.simulator.shortages(pod),
                None => {}
            }
        }
        placements.extend(self.controllers.refused().map(|refused| Placement {
            message: Some(refused.message.clone()),
            ..Placement::new(&refused.pod.clone().into())
        }));

        let stuck = self
            .controllers
            .unfinished()
            .map(|(workload, message)| Stuck {
                workload: workload.to_string(),
                message,
            });
        let placed = placements.iter().filter(|it| it.node.is_some()).count();
        Outcome {
            stats: Stats {
                placed,
                unschedulable: placements.len() - placed,
                plugin_failures,
                cache_hits: self.simulator.core().profiles().cache_hits(),
                scheduling_seconds,
            },
            placements,
            deleted: std::mem::take(&mut self.deleted),
            stuck: stuck.collect(),
        }
    }
}
