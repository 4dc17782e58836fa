//! The second half of an evaluation: each plugin's scores, weighted and summed.

use berth_cluster::{Cluster, Feature};
use berth_plugin::{ExtensionPoint, Failure};

use super::Framework;
use super::decision::PluginScores;
use super::ranking::Ranking;
use crate::cycle::CycleContext;
use crate::node_set::NodeSet;
use crate::policy::PluginLists;

impl Framework {
    /// Ranks the nodes. Each plugin's scores are added to `by_plugin`, if that is given.
    pub(super) fn score(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
        lists: &PluginLists,
        nodes: &NodeSet,
        mut by_plugin: Option<&mut Vec<PluginScores>>,
    ) -> Result<Ranking, Failure> {
        let mut ranking = Ranking::unscored(nodes.to_vec());
        for enabled in &lists[ExtensionPoint::Score] {
            let running = &mut self.plugins[enabled.plugin];
            // kube-scheduler's DynamicResources cannot skip a pod, and so gives 0 to those without claims.
            let is_shown_as_zero = by_plugin.is_some()
                && running.is_standard
                && cluster.version().has(Feature::DRAPrioritizedListScore)
                && running.plugin.declared().reads_device_claims();
            let scores = match running.score(cluster, cycle, nodes, &ranking.nodes) {
                Ok(Some(scores)) => scores,
                Ok(None) if is_shown_as_zero => vec![0.0; ranking.nodes.len()].into(),
                Ok(None) => continue,
                Err(failure) => {
                    running.tolerate(failure, cycle)?;
                    continue;
                }
            };
            let weight = f64::from(enabled.weight);
            for (total, score) in ranking.totals.iter_mut().zip(&*scores) {
                *total += weight * score;
            }
            if let Some(by_plugin) = &mut by_plugin {
                let scores = scores.into_owned();
                by_plugin.push(PluginScores {
                    plugin: running.name().clone(),
                    scores,
                });
            }
        }
        Ok(ranking)
    }

    /// See [`Simulator::raw_scores`](crate::Simulator::raw_scores).
    pub fn raw_scores(
        &mut self,
        cluster: &mut Cluster,
        cycle: &CycleContext,
        name: &str,
    ) -> Option<Vec<f64>> {
        // With several profiles, a plugin is named `NAME@PROFILE`.
        let is_named = |plugin: &usize| self.name_of(*plugin).split('@').next() == Some(name);
        let plugin = self.lists.at(ExtensionPoint::Score).find(is_named)?;
        self.plugins[plugin].raw_scores(cluster, cycle)
    }
}
