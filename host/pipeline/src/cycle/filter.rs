//! PreFilter and Filter.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{NodeId, Pod};
use berth_plugin::{Failure, PreFiltered, Rejection, Verdicts};

use super::diagnosis::{Diagnosis, Group};
use super::{Cycle, ids};
use crate::pipeline::Slot;
use crate::{NodeSet, OnFailure};

/// The outcome of one evaluation. It refers to the plugins' tables, so it is good until the next.
pub(crate) struct Filtered {
    pub feasible: NodeSet,
    /// For each plugin that ruled out nodes: its slot, how, and those nodes.
    exclusions: Vec<(usize, Exclusion, NodeSet)>,
}

enum Exclusion {
    Outright(Rejection),
    NotNamed,
    ByVerdicts,
}

impl Cycle<'_> {
    /// The nodes that fit. The diagnosis is whole if none does, or if `explain` is set.
    pub fn find_feasible(&mut self, explain: bool) -> Result<(NodeSet, Diagnosis), Failure> {
        let filtered = self.filter(self.scene.all_nodes(), |_| true)?;
        let promised = self
            .nominations
            .nodes()
            .filter_map(|name| self.scene.cluster.node_id(name));
        let promised: Vec<_> = promised
            .filter(|id| filtered.feasible.contains(*id as usize))
            .collect();
        let mut diagnosis = Diagnosis::default();
        if explain || filtered.feasible.count_ones(..) == promised.len() {
            diagnosis = self.diagnose(&filtered);
        }
        let mut feasible = filtered.feasible;
        for node in promised {
            if let Some(group) = self.obstacle_beside_nominees(node)? {
                feasible.remove(node as usize);
                diagnosis.groups.push(group);
            }
        }
        Ok((feasible, diagnosis))
    }

    /// The slots of the custom plugins that reject nodes which all the standard ones pass.
    pub fn custom_blockers(&mut self, diagnosis: &Diagnosis) -> Vec<usize> {
        let is_standard: Vec<_> = self
            .pipeline
            .slots
            .iter()
            .map(|slot| slot.is_standard)
            .collect();
        let custom = || {
            diagnosis
                .groups
                .iter()
                .filter(|group| !is_standard[group.slot])
        };
        let mut nodes = self.scene.no_nodes();
        nodes.extend(
            custom()
                .flat_map(|group| &group.nodes)
                .map(|node| *node as usize),
        );
        if nodes.is_clear() {
            return Vec::new();
        }
        let Ok(Filtered { feasible, .. }) = self.filter(nodes, |slot| is_standard[slot]) else {
            return Vec::new();
        };
        let blocks = |group: &&Group| {
            group
                .nodes
                .iter()
                .any(|node| feasible.contains(*node as usize))
        };
        custom()
            .filter(blocks)
            .map(|group| group.slot)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Why the pod does not fit a node, with or without the pods that are nominated to it.
    pub fn obstacle(&mut self, node: NodeId) -> Result<Option<Group>, Failure> {
        match self.obstacle_beside_nominees(node)? {
            None => self.obstacle_among(node, |_| true),
            found => Ok(found),
        }
    }

    fn obstacle_beside_nominees(&mut self, node: NodeId) -> Result<Option<Group>, Failure> {
        let pod = self.scene.pod;
        let nominees = self
            .nominations
            .on(&self.scene.cluster.node(node).name)
            .iter();
        let rivals: Vec<&Arc<Pod>> = nominees
            .filter(|it| it.uid != pod.uid && it.priority >= pod.priority)
            .collect();
        if rivals.is_empty() {
            return Ok(None);
        }
        rivals
            .iter()
            .for_each(|rival| self.scene.cluster.attach(node, rival));
        let obstacle = self.obstacle_among(node, |_| true);
        rivals
            .iter()
            .for_each(|rival| self.scene.cluster.detach(node, &rival.uid));
        obstacle
    }

    /// The first rejection of a node by the Filters whose slots are `wanted`.
    pub fn obstacle_among(
        &mut self,
        node: NodeId,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Option<Group>, Failure> {
        self.trials = self.trials.saturating_add(1);
        let mut nodes = self.scene.no_nodes();
        nodes.insert(node as usize);
        let filtered = self.filter(nodes, wanted)?;
        Ok(self.diagnose(&filtered).groups.pop())
    }

    /// One evaluation: every PreFilter, then each Filter on the nodes that are left.
    pub fn filter(
        &mut self,
        mut nodes: NodeSet,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Filtered, Failure> {
        self.scene.cluster.trim_columns();
        let mut exclusions = Vec::new();
        let mut proceeding = Vec::new();
        let mut outright = None;
        for position in 0..self.pipeline.profile.filter.len() {
            let slot = self.pipeline.profile.filter[position];
            if !wanted(slot) {
                continue;
            }
            let called = self.pre_filter(slot);
            let Some(called) = self.settle_filter(slot, called)? else {
                continue;
            };
            match &self.pipeline.slots[slot].memo.class.verdicts.table.prepared {
                None | Some(PreFiltered::Skip) => {}
                Some(PreFiltered::Proceed) => proceeding.push((slot, called)),
                Some(PreFiltered::Only(names)) => {
                    proceeding.push((slot, called));
                    let mut others = nodes.clone();
                    self.scene
                        .cluster
                        .for_each_named(names, |id| others.remove(id as usize));
                    nodes.difference_with(&others);
                    exclusions.push((slot, Exclusion::NotNamed, others));
                }
                Some(PreFiltered::Reject(rejection)) => {
                    outright = Some((slot, Exclusion::Outright(rejection.clone())));
                    // Otherwise a later plugin may yet show that preemption is pointless.
                    if !rejection.preemption_may_help {
                        break;
                    }
                }
            }
        }
        if let Some((slot, exclusion)) = outright {
            exclusions
                .iter()
                .for_each(|(_, _, others)| nodes.union_with(others));
            return Ok(Filtered {
                feasible: self.scene.no_nodes(),
                exclusions: vec![(slot, exclusion, nodes)],
            });
        }

        for (slot, called) in proceeding {
            let judged = self.judge(slot, &nodes, called);
            if self.settle_filter(slot, judged)?.is_none() {
                continue;
            }
            let rejected = &self.pipeline.slots[slot].memo.class.verdicts.rejected;
            if !nodes.is_disjoint(rejected) {
                let mut excluded = nodes.clone();
                nodes.difference_with(rejected);
                excluded.difference_with(&nodes);
                exclusions.push((slot, Exclusion::ByVerdicts, excluded));
            }
        }
        Ok(Filtered {
            feasible: nodes,
            exclusions,
        })
    }

    /// Brings the plugin's table up to date, and returns whether that took a call of PreFilter.
    fn pre_filter(&mut self, slot: usize) -> Result<bool, Failure> {
        let slot = &mut self.pipeline.slots[slot];
        slot.enter(&self.scene);
        let verdicts = &mut slot.memo.class.verdicts;
        if !slot.cacheable {
            verdicts.table.clear();
        }
        verdicts.refresh(self.scene.cluster);
        let needs_call = verdicts.table.prepared.is_none();
        if needs_call {
            verdicts.table.prepared = Some(
                slot.plugin
                    .pre_filter(self.scene.call(&mut verdicts.table.reads))?,
            );
        }
        Ok(needs_call)
    }

    /// Asks the plugin about those of the nodes whose verdict is not known.
    fn judge(&mut self, slot: usize, nodes: &NodeSet, is_prepared: bool) -> Result<(), Failure> {
        let Slot { plugin, memo, .. } = &mut self.pipeline.slots[slot];
        let verdicts = &mut memo.class.verdicts;
        let unknown = verdicts.table.unknown_among(nodes);
        let batch = ids(&unknown);
        let hits = nodes.count_ones(..) - batch.len();
        *self.cache_hits += hits as u64;
        plugin.note_cache_hits(hits);
        if batch.is_empty() {
            return Ok(());
        }
        let reads = &mut verdicts.table.reads;
        // The outcome of PreFilter is cached, but the state that it leaves in the guest is not.
        let outcome = if is_prepared {
            PreFiltered::Proceed
        } else {
            plugin.pre_filter(self.scene.call(reads))?
        };
        let answer = match outcome {
            PreFiltered::Proceed | PreFiltered::Only(_) => {
                plugin.filter(self.scene.call(reads), &batch)?
            }
            PreFiltered::Skip => Verdicts {
                codes: vec![0; batch.len()],
                rejections: Vec::new(),
            },
            PreFiltered::Reject(rejection) => Verdicts {
                codes: vec![1; batch.len()],
                rejections: vec![rejection],
            },
        };
        verdicts.fill(&unknown, &batch, answer);
        Ok(())
    }

    fn settle_filter<T>(
        &mut self,
        slot: usize,
        result: Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        self.pipeline.slots[slot].settle(result, OnFailure::Reject, self.scene.pod, self.scene.now)
    }

    pub fn diagnose(&self, filtered: &Filtered) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        for (slot, exclusion, nodes) in &filtered.exclusions {
            let mut add = |rejection, nodes| {
                diagnosis.groups.push(Group {
                    slot: *slot,
                    rejection,
                    nodes,
                })
            };
            match exclusion {
                Exclusion::Outright(rejection) => {
                    add(rejection.clone(), ids(nodes));
                    diagnosis.is_outright = true;
                }
                Exclusion::NotNamed if nodes.is_clear() => {}
                Exclusion::NotNamed => {
                    let reason = format!(
                        "node(s) didn't satisfy plugin(s) [{}]",
                        self.pipeline.name_of(*slot)
                    );
                    add(
                        Rejection {
                            reasons: vec![reason],
                            preemption_may_help: false,
                            retry_at: None,
                        },
                        ids(nodes),
                    );
                }
                Exclusion::ByVerdicts => {
                    let verdicts = &self.pipeline.slots[*slot].memo.class.verdicts;
                    let mut by_code = vec![Vec::new(); verdicts.rejections.len()];
                    nodes.ones().for_each(|id| {
                        by_code[verdicts.table.cells[id] as usize - 1].push(id as NodeId)
                    });
                    let groups = verdicts
                        .rejections
                        .iter()
                        .zip(by_code)
                        .filter(|(_, nodes)| !nodes.is_empty());
                    groups.for_each(|(rejection, nodes)| add(rejection.clone(), nodes));
                }
            }
        }
        diagnosis
    }
}
