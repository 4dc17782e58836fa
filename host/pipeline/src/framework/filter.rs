//! The first half of an evaluation: PreFilter and Filter, with and without nominated pods.

use berth_cluster::{Cluster, NodeId, Placement, ReadLog};
use berth_plugin::{ExtensionPoint, Failure, PreFiltered, Rejection};

use super::Framework;
use super::decision::Decision;
use super::diagnosis::{Diagnosis, RejectedNodes};
use super::running_plugin::RunningPlugin;
use crate::cycle::CycleContext;
use crate::node_set::NodeSet;
use crate::nominations::Nominations;
use crate::policy::{PluginId, PluginLists};

/// Runs some Filters for one pod.
pub(super) struct Filtering<'a> {
    plugins: &'a mut [RunningPlugin],
    cycle: &'a mut CycleContext,
    lists: &'a PluginLists,
    nominations: Option<&'a Nominations>,
}

/// The outcome of one pass over the Filters. It refers to their tables, so the next pass spoils it.
struct Pass {
    feasible: NodeSet,
    exclusions: Vec<Exclusion>,
}

/// The nodes that one plugin ruled out.
struct Exclusion {
    plugin: PluginId,
    nodes: NodeSet,
    by: ExcludedBy,
}

enum ExcludedBy {
    /// Its PreFilter rejected the pod.
    Outright(Rejection),
    /// Its PreFilter named other nodes.
    NotNamed,
    /// Its Filter did, and its table has the reasons.
    Verdicts,
}

/// A plugin whose Filter is to run.
struct Proceeding {
    plugin: PluginId,
    pre_filter_was_called: bool,
}

impl Framework {
    pub(super) fn filtering<'a>(
        &'a mut self,
        cycle: &'a mut CycleContext,
        lists: &'a PluginLists,
        nominations: Option<&'a Nominations>,
    ) -> Filtering<'a> {
        Filtering {
            plugins: &mut self.plugins,
            cycle,
            lists,
            nominations,
        }
    }
}

impl Filtering<'_> {
    /// Filters many nodes at once, and then looks again at those with nominated pods.
    pub fn find_feasible(
        &mut self,
        cluster: &mut Cluster,
        nodes: NodeSet,
        diagnose: bool,
    ) -> Result<Decision, Failure> {
        let pass = self.run_filters(cluster, nodes)?;
        let with_nominees: Vec<NodeId> = (self.nominations.into_iter())
            .flat_map(Nominations::nodes)
            .filter_map(|name| cluster.node_id(name))
            .filter(|node| pass.feasible.contains(*node))
            .collect();
        // The next pass spoils this one, so this is the last chance to say why nothing fits.
        let may_end_with_none = pass.feasible.len() == with_nominees.len();
        let mut diagnosis = Diagnosis::default();
        if diagnose || may_end_with_none {
            diagnosis = self.diagnose(&pass);
        }
        let mut feasible = pass.feasible;
        for node in with_nominees {
            if let Some(rejected) = self.dry_run_beside_nominees(cluster, node)? {
                feasible.remove(node);
                diagnosis.groups.push(rejected);
            }
        }
        Ok(Decision::unscored(feasible, diagnosis))
    }

    /// Filters one node as kube-scheduler does: beside its nominated pods first, and then without
    /// them, since they may never come.
    pub fn check_one(&mut self, cluster: &mut Cluster, node: NodeId) -> Result<Decision, Failure> {
        let mut rejected = self.dry_run_beside_nominees(cluster, node)?;
        if rejected.is_none() {
            rejected = self.dry_run(cluster, node)?;
        }
        let feasible = NodeSet::of(cluster.node_count(), rejected.is_none().then_some(node));
        let diagnosis = Diagnosis {
            groups: Vec::from_iter(rejected),
            is_outright: false,
        };
        Ok(Decision::unscored(feasible, diagnosis))
    }

    fn dry_run_beside_nominees(
        &mut self,
        cluster: &mut Cluster,
        node: NodeId,
    ) -> Result<Option<RejectedNodes>, Failure> {
        let Some(nominations) = self.nominations else {
            return Ok(None);
        };
        let name = cluster.node(node).name.clone();
        let rivals = nominations.rivals_of(&self.cycle.pod, &name);
        if rivals.is_empty() {
            return Ok(None);
        }
        let mut with_rivals = cluster.begin();
        for pod in rivals {
            with_rivals.add_pod(Placement {
                pod,
                node: name.clone(),
                assumed: true,
            });
        }
        self.dry_run(&mut with_rivals, node)
    }

    /// The node's first rejection, in the cluster as it stands.
    fn dry_run(
        &mut self,
        cluster: &mut Cluster,
        node: NodeId,
    ) -> Result<Option<RejectedNodes>, Failure> {
        let pass = self.run_filters(cluster, NodeSet::of(cluster.node_count(), [node]))?;
        Ok(self.diagnose(&pass).groups.pop())
    }

    /// Runs every PreFilter, and then each Filter on the nodes that are left.
    fn run_filters(&mut self, cluster: &mut Cluster, nodes: NodeSet) -> Result<Pass, Failure> {
        cluster.trim_columns();
        cluster.work.passes += 1;
        let mut pass = Pass {
            feasible: nodes,
            exclusions: Vec::new(),
        };
        for Proceeding {
            plugin,
            pre_filter_was_called,
        } in self.run_pre_filters(cluster, &mut pass)?
        {
            let running = &mut self.plugins[plugin];
            if let Err(failure) =
                running.filter(cluster, self.cycle, &pass.feasible, pre_filter_was_called)
            {
                running.tolerate(failure, self.cycle)?;
                self.cycle.reads.note_volatile();
                continue;
            }
            self.cycle.reads.add_all(&running.verdicts().table.reads);
            if let Some(rejection) = for_lack_of_rights(&running.verdicts().table.reads, cluster) {
                pass.reject_outright(plugin, rejection);
                break;
            }
            let rejected = &running.verdicts().rejected;
            if !pass.feasible.is_disjoint(rejected) {
                let kept = pass.feasible.without(rejected);
                pass.narrow_to(kept, plugin, ExcludedBy::Verdicts);
            }
        }
        Ok(pass)
    }

    /// Takes out the nodes that PreFilters rule out, and returns the plugins that go on to Filter.
    fn run_pre_filters(
        &mut self,
        cluster: &mut Cluster,
        pass: &mut Pass,
    ) -> Result<Vec<Proceeding>, Failure> {
        let mut proceeding = Vec::new();
        let mut outright = None;
        for plugin in self.lists.at(ExtensionPoint::Filter) {
            let running = &mut self.plugins[plugin];
            let pre_filter_was_called = match running.pre_filter(cluster, self.cycle) {
                Ok(was_called) => was_called,
                Err(failure) => {
                    running.tolerate(failure, self.cycle)?;
                    self.cycle.reads.note_volatile();
                    continue;
                }
            };
            self.cycle.reads.add_all(&running.verdicts().table.reads);
            if let Some(rejection) = for_lack_of_rights(&running.verdicts().table.reads, cluster) {
                outright = Some((plugin, rejection));
                break;
            }
            match &running.verdicts().table.prepared {
                None | Some(PreFiltered::Skip) => continue,
                Some(PreFiltered::Proceed) => {}
                Some(PreFiltered::Only(names)) => {
                    let mut others = pass.feasible.clone();
                    cluster.for_each_named(names, |node| others.remove(node));
                    pass.narrow_to(pass.feasible.without(&others), plugin, ExcludedBy::NotNamed);
                }
                Some(PreFiltered::Reject(rejection)) => {
                    outright = Some((plugin, rejection.clone()));
                    // A later plugin may yet show that preemption is pointless.
                    if rejection.preemption_may_help {
                        continue;
                    }
                    break;
                }
            }
            proceeding.push(Proceeding {
                plugin,
                pre_filter_was_called,
            });
        }
        if let Some((plugin, rejection)) = outright {
            pass.reject_outright(plugin, rejection);
            proceeding.clear();
        }
        Ok(proceeding)
    }

    fn diagnose(&self, pass: &Pass) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        for Exclusion { plugin, nodes, by } in &pass.exclusions {
            let running = &self.plugins[*plugin];
            let group = |rejection, nodes| RejectedNodes {
                plugin: *plugin,
                plugin_name: running.name().clone(),
                rejection,
                nodes,
            };
            match by {
                ExcludedBy::Outright(rejection) => {
                    diagnosis
                        .groups
                        .push(group(rejection.clone(), nodes.to_vec()));
                    diagnosis.is_outright = true;
                }
                ExcludedBy::NotNamed if nodes.is_empty() => {}
                ExcludedBy::NotNamed => diagnosis
                    .groups
                    .push(group(not_named_by(running.name()), nodes.to_vec())),
                ExcludedBy::Verdicts => {
                    for (rejection, nodes) in running.verdicts().group(nodes) {
                        diagnosis.groups.push(group(rejection.clone(), nodes));
                    }
                }
            }
        }
        diagnosis
    }
}

impl Pass {
    /// Keeps only these of the feasible nodes, and puts the others down to one plugin.
    fn narrow_to(&mut self, kept: NodeSet, plugin: PluginId, by: ExcludedBy) {
        let mut nodes = std::mem::replace(&mut self.feasible, kept);
        nodes.remove_all(&self.feasible);
        self.exclusions.push(Exclusion { plugin, nodes, by });
    }

    /// Puts every node down to one plugin, those that others had ruled out included.
    fn reject_outright(&mut self, plugin: PluginId, rejection: Rejection) {
        for earlier in self.exclusions.drain(..) {
            self.feasible.add_all(&earlier.nodes);
        }
        let none = NodeSet::none(self.feasible.node_count());
        self.narrow_to(none, plugin, ExcludedBy::Outright(rejection));
    }
}

/// Overrules a plugin that has read a forbidden kind, since it took the objects for missing.
pub(super) fn for_lack_of_rights(reads: &ReadLog, cluster: &Cluster) -> Option<Rejection> {
    let kind = reads.forbidden_kind(cluster)?;
    Some(Rejection {
        reasons: vec![format!(
            "the pod needs {kind}, which the scheduler is forbidden to watch"
        )],
        preemption_may_help: false,
        retry_at: None,
    })
}

fn not_named_by(plugin: &str) -> Rejection {
    Rejection {
        reasons: vec![format!("node(s) didn't satisfy plugin(s) [{plugin}]")],
        preemption_may_help: false,
        retry_at: None,
    }
}
