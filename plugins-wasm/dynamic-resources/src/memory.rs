//! Work that need not be done again: decoded pools, and the outcomes of searches.
//!
//! Everything here is filed under the host's stamp for a node, which changes with any slice or
//! allocation that concerns the node. So a replica costs a search only where something has changed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::{Rc, Weak};

use berth_sdk::{Nodes, Result};

use crate::budget::Budget;
use crate::features::Features;
use crate::pools::{Inventory, Pool, Reached, Usage};
use crate::problem::{Fault, Problem};
use crate::search::{self, Found};

const STAMPS: &str = "deviceStamp";
const POOLS: &str = "devicePools";
const MAX_PROBLEMS: usize = 64;

#[derive(Clone)]
pub enum Outcome {
    Fits {
        score: u32,
    },
    Lacks(Cow<'static, str>),
    /// The call's budget ran out before it was this node's turn.
    Unfinished,
}

#[derive(Default)]
pub struct Memory {
    /// The rules under which `nodes` were made.
    features: Features,
    nodes: ByNode<Rc<[Rc<Pool>]>>,
    /// By the pool's stamp. Each lives as long as some node has it.
    inventories: BTreeMap<i64, Weak<Inventory>>,
    /// The latest comes last.
    problems: Vec<(Problem, ByNode<Outcome>)>,
}

/// A value for each node id, with the stamp that the node had.
struct ByNode<T>(Vec<Option<(i64, T)>>);

/// What one call has fetched, for the pools that many nodes share.
#[derive(Default)]
struct Fetched {
    usage: BTreeMap<i64, Usage>,
    pools: BTreeMap<Reached, Option<Rc<Pool>>>,
}

impl<T> Default for ByNode<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> ByNode<T> {
    fn get(&self, node: u32, stamp: i64) -> Option<T> {
        let (known, value) = self.0.get(node as usize)?.as_ref()?;
        (*known == stamp).then(|| value.clone())
    }

    fn set(&mut self, node: u32, stamp: i64, value: T) {
        let length = self.0.len().max(node as usize + 1);
        self.0.resize(length, None);
        self.0[node as usize] = Some((stamp, value));
    }
}

impl Memory {
    /// Fills in the outcomes of the nodes at these positions.
    pub fn judge(
        &mut self,
        problem: Problem,
        nodes: &Nodes,
        positions: &[usize],
        outcomes: &mut [Outcome],
    ) -> std::result::Result<(), Fault> {
        let mut known = match self
            .problems
            .iter()
            .position(|(other, _)| *other == problem)
        {
            Some(position) => self.problems.remove(position).1,
            None => ByNode::default(),
        };
        let stamps = nodes.integer_column(STAMPS);
        let mut fetched = Fetched::default();
        let mut budget = Budget::default();
        // Nodes that reach the same pools have the same outcome.
        let mut by_pools = BTreeMap::new();
        for &position in positions {
            let node = nodes.ids()[position];
            if let Some(outcome) = known.get(node, stamps[position]) {
                outcomes[position] = outcome;
                continue;
            }
            let outcome = match by_pools.entry(nodes.field(POOLS).ids()[position]) {
                Entry::Occupied(same) => same.into_mut(),
                Entry::Vacant(new) => {
                    let pools = self.fetch(problem.features, nodes, position, &mut fetched)?;
                    new.insert(match search::run(&problem, &pools, &mut budget)? {
                        Found::Picks(picks) => Outcome::Fits {
                            score: search::score(&problem, &picks),
                        },
                        Found::Nothing(reason) => Outcome::Lacks(reason),
                        Found::Unfinished => Outcome::Unfinished,
                    })
                }
            };
            if !matches!(outcome, Outcome::Unfinished) {
                known.set(node, stamps[position], outcome.clone());
            }
            outcomes[position] = outcome.clone();
        }
        if self.problems.len() == MAX_PROBLEMS {
            self.problems.remove(0);
        }
        self.problems.push((problem, known));
        Ok(())
    }

    /// The pools of one node, in the order in which they are searched.
    pub fn pools(
        &mut self,
        features: Features,
        nodes: &Nodes,
        position: usize,
    ) -> Result<Rc<[Rc<Pool>]>> {
        self.fetch(features, nodes, position, &mut Fetched::default())
    }

    fn fetch(
        &mut self,
        features: Features,
        nodes: &Nodes,
        position: usize,
        fetched: &mut Fetched,
    ) -> Result<Rc<[Rc<Pool>]>> {
        if features != self.features {
            self.features = features;
            self.nodes = ByNode::default();
        }
        let node = nodes.ids()[position];
        let stamp = nodes.integer_column(STAMPS)[position];
        if let Some(pools) = self.nodes.get(node, stamp) {
            return Ok(pools);
        }
        let reached: Vec<Reached> =
            serde_json::from_str(nodes.field(POOLS).get(position).unwrap_or("[]"))?;
        let mut pools = Vec::new();
        for reached in reached {
            pools.extend(self.pool(reached, fetched)?);
        }
        // Devices that are ready at once are preferred.
        let (slow, ready): (Vec<_>, Vec<_>) = pools
            .into_iter()
            .partition(|pool| features.binding_conditions && pool.has_binding_conditions());
        let pools: Rc<[Rc<Pool>]> = ready.into_iter().chain(slow).collect();
        self.nodes.set(node, stamp, pools.clone());
        Ok(pools)
    }

    fn pool(&mut self, reached: Reached, fetched: &mut Fetched) -> Result<Option<Rc<Pool>>> {
        if let Some(pool) = fetched.pools.get(&reached) {
            return Ok(pool.clone());
        }
        let usage = match fetched.usage.remove(&reached.stamp) {
            Some(usage) => usage,
            None => Usage::fetch(&reached, self.features)?,
        };
        let pool =
            Pool::new(self.inventory(&reached), &usage, &reached, self.features).map(Rc::new);
        fetched.usage.insert(reached.stamp, usage);
        fetched.pools.insert(reached, pool.clone());
        Ok(pool)
    }

    fn inventory(&mut self, reached: &Reached) -> Rc<Inventory> {
        if let Some(known) = self.inventories.get(&reached.stamp).and_then(Weak::upgrade) {
            return known;
        }
        if self.inventories.len().is_multiple_of(1024) {
            self.inventories
                .retain(|_, inventory| inventory.strong_count() > 0);
        }
        let inventory = Rc::new(Inventory::fetch(reached));
        self.inventories
            .insert(reached.stamp, Rc::downgrade(&inventory));
        inventory
    }
}
