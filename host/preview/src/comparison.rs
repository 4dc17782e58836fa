//! What changes between two simulations of one input, for `--against` and `--reschedule`.

use std::collections::HashMap;

use berth_cluster::Name;
use indexmap::IndexMap;
use serde::Serialize;

use crate::outcome::{Outcome, Placement};
use crate::usage::Usage;

/// One of the two things compared: what a policy made of the input, or the input as it is.
pub struct Side {
    pub label: String,
    pub outcome: Outcome,
    pub usage: Usage,
}

/// The pods whose node differs between two sides, and each side's usage.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison<'a> {
    pub moved: Vec<Change<'a>>,
    pub stopped_fitting: Vec<Change<'a>>,
    pub started_fitting: Vec<Change<'a>>,
    pub unchanged: usize,
    pub before: &'a Usage,
    pub after: &'a Usage,
    #[serde(skip)]
    sides: [&'a Side; 2],
}

/// A pod's node on each side. None means that it is pending there.
#[derive(Serialize)]
pub struct Change<'a> {
    pub pod: &'a str,
    #[serde(skip)]
    pub placement: &'a Placement,
    pub from: Option<&'a Name>,
    pub to: Option<&'a Name>,
    /// Why it has no node now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<&'a str>,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a Side, after: &'a Side) -> Self {
        let earlier: HashMap<_, _> = before
            .outcome
            .placements
            .iter()
            .map(|it| (&*it.pod, it.node.as_ref()))
            .collect();
        let mut comparison = Self {
            moved: Vec::new(),
            stopped_fitting: Vec::new(),
            started_fitting: Vec::new(),
            unchanged: 0,
            before: &before.usage,
            after: &after.usage,
            sides: [before, after],
        };
        for placement in &after.outcome.placements {
            let from = earlier.get(&*placement.pod).copied().flatten();
            let to = placement.node.as_ref();
            let change = Change {
                pod: &placement.pod,
                placement,
                from,
                to,
                message: placement.message.as_deref(),
            };
            match (from, to) {
                _ if from == to => comparison.unchanged += 1,
                (None, _) => comparison.started_fitting.push(change),
                (_, None) => comparison.stopped_fitting.push(change),
                _ => comparison.moved.push(change),
            }
        }
        comparison
    }

    pub fn headline(&self) -> String {
        format!(
            "Pods that move: {}. Stop fitting: {}. Start fitting: {}. Unchanged: {}.",
            self.moved.len(),
            self.stopped_fitting.len(),
            self.started_fitting.len(),
            self.unchanged
        )
    }

    /// Every change, with the pods that stop fitting first.
    pub fn changes(&self) -> impl Iterator<Item = &Change<'a>> {
        self.stopped_fitting
            .iter()
            .chain(&self.started_fitting)
            .chain(&self.moved)
    }

    /// Each figure's value before and after, by its label. A side that lacks it has a dash.
    pub fn figures(&self) -> IndexMap<String, [String; 2]> {
        let mut figures = IndexMap::<_, [String; 2]>::new();
        for (column, side) in self.sides.into_iter().enumerate() {
            for (label, value) in side.figures() {
                let row = figures
                    .entry(label)
                    .or_insert_with(|| ["-".into(), "-".into()]);
                row[column] = value;
            }
        }
        figures
    }
}

impl Side {
    /// Its totals and its usage, each with a label, for tables.
    pub fn figures(&self) -> Vec<(String, String)> {
        let Outcome {
            placements, stats, ..
        } = &self.outcome;
        let victims = placements.iter().map(|it| it.victims.len()).sum();
        let pods = [
            ("pods placed", stats.placed),
            ("pods pending", stats.unschedulable),
            ("pods preempted", victims),
        ];
        let failures = (!stats.plugin_failures.is_empty()).then(|| {
            (
                "plugin failures".into(),
                stats.plugin_failures.total().to_string(),
            )
        });
        pods.map(|(label, count)| (label.into(), count.to_string()))
            .into_iter()
            .chain(failures)
            .chain(self.usage.figures())
            .collect()
    }
}
