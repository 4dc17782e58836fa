//! `simulate --drain`: which nodes it means, and what would stand in the way of `kubectl drain`.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, ensure};
use berth_cluster::{Name, Node, Pod, Selector};
use berth_manifests::{Budget, Manifests};
use serde::Serialize;
use serde_json::json;

use crate::outcome::Outcome;

/// The nodes to drain.
pub struct Drain {
    nodes: HashSet<Name>,
}

/// It serialises as `drain` in the output of `berth simulate -o json`.
#[derive(Serialize)]
pub struct DrainReport {
    pub nodes: Vec<Name>,
    /// Those that allow fewer evictions at once than the drain needs.
    pub budgets: Vec<Limit>,
    /// The pods that no controller would bring back.
    pub unmanaged: Vec<String>,
}

/// A disruption budget that blocks the drain, or makes it wait for replacements.
#[derive(Serialize)]
pub struct Limit {
    pub budget: String,
    pub blocks: bool,
    pub message: String,
}

impl Drain {
    /// Each target is a node's name, or else a label selector. It must match some node.
    pub fn select(targets: &[String], nodes: &[Node]) -> anyhow::Result<Self> {
        let mut selected = HashSet::new();
        for target in targets {
            let name = target.strip_prefix("node/").unwrap_or(target);
            if let Some(node) = nodes.iter().find(|node| *node.name == *name) {
                selected.insert(node.name.clone());
                continue;
            }
            let selector = Selector::parse(target).with_context(|| {
                format!(
                    "--drain {target}: this is neither a node of the input nor a label selector"
                )
            })?;
            let matching: Vec<_> = nodes
                .iter()
                .filter(|node| selector.matches(&node.labels()))
                .collect();
            ensure!(
                !matching.is_empty(),
                "--drain {target}: no node of the input has this name or these labels"
            );
            selected.extend(matching.into_iter().map(|node| node.name.clone()));
        }
        Ok(Self { nodes: selected })
    }

    pub fn has(&self, pod: &Pod) -> bool {
        pod.node_name
            .as_ref()
            .is_some_and(|node| self.nodes.contains(node))
    }

    pub fn cordon(&self, nodes: &mut [Node]) -> anyhow::Result<()> {
        for node in nodes
            .iter_mut()
            .filter(|node| self.nodes.contains(&node.name))
        {
            *node = node.patched(&json!({"spec": {"unschedulable": true}}))?;
        }
        Ok(())
    }

    /// `before` is the input, and `after` is what has become of the pods that were on the nodes.
    pub fn report(&self, before: &Manifests, after: &Outcome) -> anyhow::Result<DrainReport> {
        let is_evicted = |pod: &Pod| {
            self.has(pod) && !pod.finished && !pod.terminating && !pod.belongs_to_node()
        };
        let evicted = before.pods.iter().filter(|pod| is_evicted(pod));
        let unmanaged: Vec<_> = evicted
            .filter(|pod| !before.controllers.would_replace(pod))
            .collect();
        let pending = after.placements.iter().filter(|it| it.node.is_none());
        let pending = pending.filter_map(|it| it.subject.as_deref());
        let lost: HashSet<&Name> = pending
            .chain(unmanaged.iter().copied())
            .map(|pod| &pod.uid)
            .collect();

        let mut budgets = before.budgets()?;
        let mut coverage = HashMap::<&Name, usize>::new();
        for budget in &mut budgets {
            budget.pods.retain(|pod| is_evicted(pod));
            for pod in &budget.pods {
                *coverage.entry(&pod.uid).or_default() += 1;
            }
        }
        let limits = budgets
            .iter()
            .filter_map(|budget| Limit::of(budget, &lost, &coverage));
        let mut limits: Vec<_> = limits.collect();
        limits.sort_by_key(|limit| !limit.blocks);
        let mut nodes: Vec<_> = self.nodes.iter().cloned().collect();
        nodes.sort();
        Ok(DrainReport {
            nodes,
            budgets: limits,
            unmanaged: unmanaged.into_iter().map(Pod::to_string).collect(),
        })
    }
}

impl Limit {
    /// The budget has only its pods that are evicted. Those that are `lost` do not come back.
    fn of(
        budget: &Budget,
        lost: &HashSet<&Name>,
        coverage: &HashMap<&Name, usize>,
    ) -> Option<Self> {
        let limit = |blocks, message| Self {
            budget: budget.name.clone(),
            blocks,
            message,
        };
        if let Some(pod) = budget.pods.iter().find(|pod| coverage[&pod.uid] > 1) {
            return Some(limit(
                true,
                format!("{pod} is under another budget too, and such a pod cannot be evicted"),
            ));
        }
        let counted = budget
            .pods
            .iter()
            .filter(|pod| pod.is_ready() || !budget.lets_unready_go);
        let needed = counted.clone().count();
        let lost = counted.filter(|pod| lost.contains(&pod.uid)).count();
        let allowed = budget.allowed;
        let demand = format!("the drain needs {needed} of its pods gone, and it allows {allowed}");
        if needed <= allowed {
            None
        } else if allowed == 0 {
            Some(limit(true, demand))
        } else if lost >= allowed {
            Some(limit(true, format!("{demand}; {lost} would not come back")))
        } else {
            Some(limit(
                false,
                format!("{demand} at a time, so the others wait for replacements"),
            ))
        }
    }
}

impl DrainReport {
    pub fn blocking_budgets(&self) -> usize {
        self.budgets.iter().filter(|limit| limit.blocks).count()
    }
}
