//! Chooses the nodes on which freed room is held for a starving gang. Nobody is evicted for it.
//!
//! The members that fit now keep those places. The others get the nodes that have least to drain.

use berth_cluster::{Cluster, Name, NodeId, Transaction};
use berth_plugin::Failure;
use foldhash::HashMap;
use ordered_float::OrderedFloat;

use super::trial::{Planner, Trial};
use crate::node_set::NodeSet;

impl Planner<'_> {
    /// None if the gang would not fit even once the nodes' other pods have ended.
    pub fn find_room_to_hold(
        &mut self,
        cluster: &mut Cluster,
        among: &NodeSet,
    ) -> Result<Option<Vec<(usize, NodeId)>>, Failure> {
        let trial = self.trial(cluster, false, |planner, cluster, trial| {
            planner.fill(cluster, planner.everyone(), among, trial)?;
            let nodes = planner.nodes_to_drain(cluster, trial);
            // A node that is too full for one member is so for the rest of its class.
            let mut cursors: HashMap<u64, usize> = HashMap::default();
            for member in std::mem::take(&mut trial.unseated) {
                if !trial.lacking.wants(&planner.roster.members[member]) {
                    continue;
                }
                let cursor = cursors
                    .entry(planner.class_of(cluster, member))
                    .or_default();
                while let Some(node) = nodes.get(*cursor)
                    && !planner.seat_once_drained(cluster, member, *node, trial)?
                {
                    *cursor += 1;
                }
            }
            Ok(())
        })?;
        Ok(trial.is_whole().then(|| trial.nodes()))
    }

    /// The nodes that are held already come first, so that they go on draining.
    fn nodes_to_drain(&self, cluster: &mut Cluster, trial: &Trial) -> Vec<NodeId> {
        let resolvable = trial
            .misfits
            .iter()
            .flat_map(|(_, diagnosis)| diagnosis.resolvable_nodes());
        let mut nodes = NodeSet::of(cluster.node_count(), resolvable).to_vec();
        let nominated = self
            .roster
            .members
            .iter()
            .filter_map(|member| member.nominated);
        let held = NodeSet::of(cluster.node_count(), nominated);

        // The share of a member's requests that each node has free, in the resource that it lacks most.
        let mut shares = vec![1.0_f64; cluster.node_count()];
        let first = trial
            .unseated
            .first()
            .map(|member| &self.roster.members[*member].pod);
        for (resource, request) in first.iter().flat_map(|pod| pod.requests.iter()) {
            for (share, free) in shares.iter_mut().zip(cluster.free(resource)) {
                *share = share.min(free as f64 / request as f64);
            }
        }
        nodes.sort_by_key(|node| (!held.contains(*node), OrderedFloat(-shares[*node as usize])));
        nodes
    }

    fn seat_once_drained(
        &mut self,
        cluster: &mut Transaction,
        member: usize,
        node: NodeId,
        trial: &mut Trial,
    ) -> Result<bool, Failure> {
        let others = cluster
            .pods_on(node)
            .iter()
            .filter(|pod| pod.group.as_ref() != Some(&self.roster.key));
        let ending: Vec<Name> = others
            .filter(|pod| !pod.belongs_to_node())
            .map(|pod| pod.uid.clone())
            .collect();
        for uid in ending {
            cluster.remove_pod(&uid);
        }
        let only = NodeSet::of(cluster.node_count(), [node]);
        Ok(self.seat(cluster, member, &only, trial)?.is_none())
    }
}
