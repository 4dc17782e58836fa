use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_cluster::{Name, Pod, Time};
use berth_pipeline::{Change, Command, Engine, Event, Finding, GATED, Opinion, Preemption};
use indexmap::IndexMap;
use serde::Serialize;

/// Time passes only as far as a paused plugin needs in order to be tried again.
const STEP: Duration = Duration::from_millis(1);

#[derive(Default, Serialize)]
pub struct Outcome {
    pub placements: Vec<Placement>,
    pub stats: Stats,
}

#[derive(Default, Serialize)]
pub struct Placement {
    pub pod: String,
    pub node: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<String>,
    /// The shadow plugins that would have decided otherwise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<Dissent>,
}

#[derive(Serialize)]
pub struct Dissent {
    pub plugin: Name,
    pub node: Option<Name>,
    pub reason: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub placed: usize,
    pub unschedulable: usize,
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
        (placement.node, placement.message) = (node, message);
    }

    fn note(
        &mut self,
        Finding {
            plugin,
            pod,
            opinion,
            ..
        }: Finding,
    ) {
        let shadows = &mut self.of(&pod).shadows;
        shadows.retain(|earlier| earlier.plugin != plugin);
        match opinion {
            Opinion::Differs { node, reason } => shadows.push(Dissent {
                plugin,
                node,
                reason,
            }),
            Opinion::Fails(reason) => shadows.push(Dissent {
                plugin,
                node: None,
                reason,
            }),
            Opinion::Agrees | Opinion::Skipped => {}
        }
    }
}

/// Schedules the pods one after another. `progress` hears how many have been decided.
pub fn simulate(
    engine: &mut Engine,
    pending: Vec<Pod>,
    mut now: Time,
    mut progress: impl FnMut(usize),
) -> Outcome {
    let started = Instant::now();
    let (gated, pending): (Vec<_>, Vec<_>) =
        pending.into_iter().partition(|pod| !pod.gates.is_empty());
    pending
        .into_iter()
        .for_each(|pod| engine.apply(Event::Pod(Change::Applied(pod)), now));

    let mut placements = Placements::default();
    while engine.step(now) {
        now += STEP;
        for command in engine.commands() {
            match command {
                Command::Bind(binding) => placements.settle(&binding.pod, Some(binding.node), None),
                Command::Report(report) => {
                    placements.settle(&report.pod, None, Some(report.message))
                }
                Command::Preempt(Preemption { pod, victims, .. }) => {
                    placements
                        .of(&pod)
                        .victims
                        .extend(victims.iter().map(Arc::to_string));
                    for victim in victims {
                        if placements.0.contains_key(&victim.uid) {
                            placements.settle(&victim, None, Some(format!("preempted by {pod}")));
                        }
                        engine.remove_pod(&victim.uid);
                    }
                }
                Command::Shadowed(finding) => placements.note(finding),
                Command::Write(..) | Command::ClearNomination(_) => {}
            }
        }
        progress(placements.0.len());
    }
    gated
        .iter()
        .for_each(|pod| placements.settle(pod, None, Some(GATED.into())));

    let placements: Vec<_> = placements.0.into_values().collect();
    let placed = placements
        .iter()
        .filter(|placement| placement.node.is_some())
        .count();
    let (cache_hits, scheduling_seconds) = (engine.cache_hits(), started.elapsed().as_secs_f64());
    Outcome {
        stats: Stats {
            placed,
            unschedulable: placements.len() - placed,
            cache_hits,
            scheduling_seconds,
        },
        placements,
    }
}
