//! One decision on one pod, put together from what a step of the engine leaves behind.

use std::collections::HashMap;
use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_pipeline::{Command, Evidence, Finding, Opinion, PolicySummary, Scheduler};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_MESSAGE_BYTES: usize = 4 << 10;
const MAX_VICTIMS: usize = 256;

/// An item of the output of `berth why -o json`.
#[derive(Serialize, Deserialize)]
pub struct Decision {
    #[serde(flatten)]
    pub record: Record,
    #[serde(flatten)]
    pub policy: PolicySummary,
}

/// A decision without its policy, which many share.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub time: Timestamp,
    /// It tells apart the pods that have had one name.
    pub uid: Name,
    pub node: Option<Name>,
    /// Why there is no node.
    pub message: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominated_node: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<ShadowFinding>,
}

/// What a shadow plugin would have done.
#[derive(Serialize, Deserialize)]
pub struct ShadowFinding {
    pub plugin: Name,
    pub agrees: bool,
    /// It gave no opinion, and `reason` says why.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    pub node: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A record on its way to the journal's thread.
pub(super) struct Entry {
    pub pod: Arc<Pod>,
    pub policy: Arc<PolicySummary>,
    pub record: Record,
}

/// The entries of one step, by UID.
struct Step<'a> {
    scheduler: &'a Scheduler,
    time: Timestamp,
    entries: Vec<Entry>,
    positions: HashMap<Name, usize>,
}

/// An attempt that only repeats a pod's last message gives no entry.
pub(super) fn entries(scheduler: &mut Scheduler, commands: &[Command]) -> Vec<Entry> {
    let testimonies = scheduler.take_testimonies();
    if testimonies.is_empty() && commands.is_empty() {
        return Vec::new();
    }
    let mut step = Step {
        scheduler,
        time: Timestamp::now(),
        entries: Vec::new(),
        positions: HashMap::new(),
    };
    let mut noted = 0;
    for testimony in testimonies {
        let earlier = commands
            .get(noted..testimony.earlier_commands)
            .unwrap_or_default();
        earlier.iter().for_each(|command| step.note(command));
        noted += earlier.len();
        let record = step.begin_record(&testimony.pod);
        record.node = testimony.node;
        record.evidence = testimony.evidence;
    }
    commands[noted..]
        .iter()
        .for_each(|command| step.note(command));
    step.entries.retain(|Entry { record, .. }| {
        record.node.is_some() || record.message.is_some() || !record.victims.is_empty()
    });
    step.entries
}

impl Step<'_> {
    /// The decision was made under the policy of `decider`, which is another pod for a victim.
    fn record_of(&mut self, pod: &Arc<Pod>, decider: &Pod) -> &mut Record {
        let next = self.entries.len();
        let position = *self.positions.entry(pod.uid.clone()).or_insert(next);
        if position == next {
            self.entries.push(Entry {
                pod: pod.clone(),
                policy: self
                    .scheduler
                    .policy_for(decider)
                    .cloned()
                    .unwrap_or_default(),
                record: Record {
                    time: self.time,
                    uid: pod.uid.clone(),
                    ..Record::default()
                },
            });
        }
        &mut self.entries[position].record
    }

    /// What the pod's entry has so far is about an earlier attempt.
    fn begin_record(&mut self, pod: &Arc<Pod>) -> &mut Record {
        self.positions.remove(&pod.uid);
        self.record_of(pod, pod)
    }

    fn note(&mut self, command: &Command) {
        match command {
            Command::Report(report) if !report.is_reminder => {
                let mut record = self.record_of(&report.pod, &report.pod);
                if record.node.is_some() {
                    record = self.begin_record(&report.pod);
                }
                record.message = Some(shortened(&report.message));
                record.nominated_node = report.nominated_node.clone();
            }
            Command::Preempt(preemption) => {
                let pod = &preemption.pod;
                let record = self.record_of(pod, pod);
                record.nominated_node = Some(preemption.node.clone());
                let victims = preemption.victims.iter().take(MAX_VICTIMS);
                record.victims.extend(victims.map(Arc::to_string));
                for victim in &preemption.victims {
                    let node = victim.node_name.as_ref().unwrap_or(&preemption.node);
                    self.record_of(victim, pod).message =
                        Some(format!("chosen as a victim of {pod} on {node}"));
                }
            }
            Command::Shadowed(finding) => {
                let record = self.record_of(&finding.pod, &finding.pod);
                record.shadows.extend(ShadowFinding::of(finding));
            }
            _ => {}
        }
    }
}

impl ShadowFinding {
    fn of(finding: &Finding) -> Option<Self> {
        let (node, reason) = match &finding.opinion {
            Opinion::Agrees => (finding.enforced.clone(), None),
            Opinion::Differs { node, reason } => (node.clone(), Some(shortened(reason))),
            Opinion::Fails(cause) => (None, Some(shortened(cause))),
            Opinion::Skipped => return None,
        };
        Some(Self {
            plugin: finding.plugin.clone(),
            agrees: reason.is_none(),
            failed: matches!(finding.opinion, Opinion::Fails(_)),
            node,
            reason,
        })
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].into()
}
