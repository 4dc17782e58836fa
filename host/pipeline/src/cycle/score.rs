//! PreScore, Score and normalising.

use std::borrow::Cow;

use berth_cluster::NodeId;
use berth_plugin::{ExtensionPoint, Failure};

use super::{Cycle, Ranking, Scene, ids};
use crate::pipeline::Slot;
use crate::{NodeSet, OnFailure};

impl Cycle<'_> {
    /// Keeps as many feasible nodes as the profile scores, resuming where the last sample ended.
    pub fn sample(&mut self, feasible: NodeSet) -> NodeSet {
        let size = self.pipeline.profile.sampling.size(feasible.len());
        self.draw_in_turn(feasible, size)
    }

    pub fn draw_in_turn(&mut self, feasible: NodeSet, size: usize) -> NodeSet {
        if size >= feasible.count_ones(..) {
            return feasible;
        }
        let ids = ids(&feasible);
        let (before, after) =
            ids.split_at(ids.partition_point(|id| (*id as usize) < self.pipeline.next_sample));
        let mut sample = self.scene.no_nodes();
        for id in after.iter().chain(before).take(size) {
            sample.insert(*id as usize);
            self.pipeline.next_sample = *id as usize + 1;
        }
        sample
    }

    /// `observe` sees each plugin's slot and normalised scores, in order of node id.
    pub fn score(
        &mut self,
        nodes: &NodeSet,
        mut observe: impl FnMut(usize, &[f64]),
    ) -> Result<Ranking, Failure> {
        let list = ids(nodes);
        let mut totals = vec![0.0; list.len()];
        for (position, weight) in &self.pipeline.profile.score {
            let slot = &mut self.pipeline.slots[*position];
            let result = slot
                .scores(&mut self.scene, nodes, &list, self.cache_hits)
                .map(|scores| {
                    let Some(scores) = scores else { return };
                    observe(*position, &scores);
                    let weight = f64::from(*weight);
                    totals
                        .iter_mut()
                        .zip(&*scores)
                        .for_each(|(total, score)| *total += weight * score);
                });
            slot.settle(result, OnFailure::Skip, self.scene.pod, self.scene.now)?;
        }
        Ok(Ranking {
            nodes: list,
            totals,
        })
    }
}

impl Slot {
    /// The normalised scores of the nodes, or None if the plugin does not score this pod.
    fn scores(
        &mut self,
        scene: &mut Scene,
        nodes: &NodeSet,
        list: &[NodeId],
        cache_hits: &mut u64,
    ) -> Result<Option<Cow<'_, [f64]>>, Failure> {
        self.enter(scene);
        let (plugin, table) = (&mut self.plugin, &mut self.memo.class.scores);
        if !self.cacheable || plugin.declared().feasible {
            table.clear();
        }
        table.refresh(scene.cluster);
        if table.prepared == Some(false) {
            return Ok(None);
        }
        let unknown = table.unknown_among(nodes);
        if !unknown.is_clear() {
            if !*table
                .prepared
                .insert(plugin.pre_score(scene.call(&mut table.reads), list)?)
            {
                return Ok(None);
            }
            let batch = ids(&unknown);
            let scores = plugin.score(scene.call(&mut table.reads), &batch)?;
            table.fill(&unknown, &batch, scores.into_iter());
        }
        let hits = list.len() - unknown.count_ones(..);
        *cache_hits += hits as u64;
        plugin.note_cache_hits(hits);

        let raw: Cow<[f64]> = if list.len() == nodes.len() {
            table.cells[..list.len()].into()
        } else {
            list.iter().map(|id| table.cells[*id as usize]).collect()
        };
        if !plugin.module().exports(ExtensionPoint::Normalize) {
            return Ok(Some(raw));
        }
        // Normalising sees only the raw scores, and those of taints or affinity seldom change.
        let (last_raw, normalized) = &mut self.memo.last_normalized;
        let is_same = |(a, b): (&[f64], &[f64])| {
            a.iter()
                .zip(b)
                .fold(true, |so_far, (a, b)| so_far & (a == b))
        };
        if last_raw.len() != raw.len() || !last_raw.chunks(64).zip(raw.chunks(64)).all(is_same) {
            *normalized = plugin.normalize(scene.call(&mut table.reads), raw.to_vec())?;
            if self.cacheable {
                (*raw).clone_into(last_raw);
            }
        }
        Ok(Some(normalized.as_slice().into()))
    }
}
