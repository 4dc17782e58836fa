//! The sets of nodes on which to try a gang that must or should stay in one rack, block or zone.
//!
//! An estimate of each node's room only puts them in order. The plugins say whether the gang fits.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_cluster::{Cluster, NodeId, Pod, Scope, ValueColumn};
use berth_plugin::Failure;
use foldhash::HashSet;

use super::Scheduler;
use super::trial::Planner;
use crate::framework::{Detail, Nodes, Request};
use crate::node_set::NodeSet;

/// Estimates can be wrong in the same way for every domain, so a preference is not pursued further.
const MAX_PREFERRED: usize = 8;

/// The nodes that have one value of a label.
#[derive(Clone, Default)]
pub(super) struct Domain {
    nodes: Vec<NodeId>,
    /// About how many members fit.
    room: usize,
    /// Some members are placed here, or nominated.
    is_in_use: bool,
}

pub(super) struct Domains {
    /// Where to try the gang, in order.
    pub tries: Vec<Domain>,
    /// Where it is allowed to be, with the most room first.
    pub allowed: Vec<Domain>,
}

/// Where the members that a gang has placed keep a further one.
#[derive(Default)]
pub(in crate::scheduler) struct Confines {
    /// With the label.
    pub required: Option<(String, NodeSet)>,
    pub preferred: Option<NodeSet>,
}

impl Domain {
    pub fn nodes(&self, cluster: &Cluster) -> NodeSet {
        NodeSet::of(cluster.node_count(), self.nodes.iter().copied())
    }

    /// The tightest that holds them all sorts first, which keeps large domains for large gangs.
    fn rank(&self, members: usize) -> impl Ord + use<> {
        let spare = self.room.checked_sub(members);
        (!self.is_in_use, spare.is_none(), spare, Reverse(self.room))
    }
}

impl Planner<'_> {
    pub fn domains(&mut self, cluster: &mut Cluster) -> Result<Domains, Failure> {
        let (group, members) = (&self.roster.group, self.roster.members.len());
        let everywhere = Domain {
            nodes: (0..cluster.node_count() as NodeId).collect(),
            ..Domain::default()
        };
        let mut allowed = vec![everywhere];
        if group.required_topology.is_none() && group.preferred_topology.is_none() {
            return Ok(Domains {
                tries: allowed.clone(),
                allowed,
            });
        }
        let rooms = self.rooms(cluster)?;
        let placed = || self.roster.placed_on.iter().flatten().copied();
        let nominated = self
            .roster
            .members
            .iter()
            .filter_map(|member| member.nominated);
        let in_use = NodeSet::of(cluster.node_count(), placed().chain(nominated));
        let split = |domain: &Domain, labels: &[u32]| {
            let mut parts: BTreeMap<u32, Domain> = BTreeMap::new();
            for node in domain
                .nodes
                .iter()
                .filter(|node| labels[**node as usize] != 0)
            {
                let part = parts.entry(labels[*node as usize]).or_default();
                part.nodes.push(*node);
                part.room += rooms[*node as usize];
                part.is_in_use |= in_use.contains(*node);
            }
            let mut parts: Vec<Domain> = parts.into_values().collect();
            parts.sort_by_key(|part| (part.rank(members), part.nodes[0]));
            parts
        };

        if let Some(key) = &group.required_topology {
            let labels = label_column(cluster, key);
            allowed = split(&allowed[0], &labels);
            if let Some(fixed) = nodes_beside(&labels, placed()) {
                allowed.retain(|domain| fixed.contains(domain.nodes[0]));
            }
        }
        let mut tries = Vec::new();
        let mut fallbacks = Vec::new();
        let preferred = group
            .preferred_topology
            .as_ref()
            .map(|key| label_column(cluster, key));
        for domain in &allowed {
            if let Some(labels) = &preferred {
                let parts = split(domain, labels);
                tries.extend(
                    parts
                        .iter()
                        .filter(|it| it.room >= members)
                        .take(MAX_PREFERRED)
                        .cloned(),
                );
                fallbacks.extend(fewest(parts, members));
            }
            fallbacks.push(domain.clone());
        }
        tries.sort_by_key(|domain| domain.rank(members));
        tries.truncate(MAX_PREFERRED);
        tries.extend(fallbacks);
        allowed.sort_by_key(|domain| (!domain.is_in_use, Reverse(domain.room)));
        Ok(Domains { tries, allowed })
    }

    /// For each node, how many copies of the first member it has the resources for.
    fn rooms(&mut self, cluster: &mut Cluster) -> Result<Vec<usize>, Failure> {
        let mut cycle = self.cycle_of(0);
        let request = Request {
            plugins: &self.framework.lists.clone(),
            nodes: Nodes::All,
            nominations: None,
            detail: Detail::Outcome,
        };
        let feasible = self
            .framework
            .filter(cluster, &mut cycle, request)?
            .feasible;
        let mut rooms = vec![0; cluster.node_count()];
        for node in feasible.iter() {
            rooms[node as usize] = self.roster.members.len() << 10;
        }
        for (resource, request) in cycle.pod.requests.iter().chain([("pods", 1)]) {
            for (room, free) in rooms.iter_mut().zip(cluster.free(resource)) {
                // A feasible node has room for one, though it may be in devices.
                *room = (*room).min((free / request).max(1) as usize);
            }
        }
        Ok(rooms)
    }
}

impl Scheduler {
    /// For a member that is placed on its own, since its gang has its minimum.
    pub(in crate::scheduler) fn confines_of(&mut self, pod: &Pod) -> Confines {
        let Some((gang, group)) = self.gangs.of(pod) else {
            return Confines::default();
        };
        let cluster = &mut self.core.cache.cluster;
        let mut beside = |key: &String| {
            let labels = label_column(cluster, key);
            let placed = gang
                .placements(cluster)
                .filter_map(|it| cluster.node_id(&it.node));
            let labelled = (0..labels.len() as NodeId).filter(|node| labels[*node as usize] != 0);
            nodes_beside(&labels, placed).unwrap_or_else(|| NodeSet::of(labels.len(), labelled))
        };
        Confines {
            required: group
                .required_topology
                .as_ref()
                .map(|key| (key.clone(), beside(key))),
            preferred: group.preferred_topology.as_ref().map(beside),
        }
    }
}

/// For each node, the id of its value of the label, or 0.
fn label_column(cluster: &mut Cluster, key: &str) -> Arc<[u32]> {
    let name = format!("metadata.labels[{key}]");
    cluster.values(ValueColumn::new(&name), Scope::Cluster)
}

/// The nodes that have the same label as one of these. None if these have no such label.
fn nodes_beside(labels: &[u32], nodes: impl Iterator<Item = NodeId>) -> Option<NodeSet> {
    let values = nodes.map(|node| labels[node as usize]);
    let values: HashSet<u32> = values.filter(|value| *value != 0).collect();
    let beside =
        (0..labels.len() as NodeId).filter(|node| values.contains(&labels[*node as usize]));
    (!values.is_empty()).then(|| NodeSet::of(labels.len(), beside))
}

/// The roomiest domains together, and the tightest one that holds the rest of the members.
fn fewest(mut parts: Vec<Domain>, members: usize) -> Option<Domain> {
    let mut union = Domain::default();
    parts.retain(|part| part.room > 0);
    parts.sort_by_key(|part| (part.is_in_use, part.room));
    while union.room < members {
        let rest = members - union.room;
        let has_used_one = parts.last()?.is_in_use;
        let last = parts
            .iter()
            .position(|part| part.room >= rest)
            .filter(|_| !has_used_one);
        let part = parts.remove(last.unwrap_or(parts.len() - 1));
        union.nodes.extend(part.nodes);
        union.room += part.room;
    }
    Some(union)
}
