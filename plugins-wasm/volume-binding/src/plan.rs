//! What would become of each claim on each node.

use berth_sdk::{Nodes, Rejection, Result, Verdicts};

use crate::claims::{Claims, Waiting};
use crate::model::{SELECTED_NODE, Storage};
use crate::provisioning::Provisioning;

pub const OUT_OF_REACH: &str = "node(s) didn't match PersistentVolume's node affinity";
pub const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
pub const NO_STORAGE: &str = "node(s) did not have enough free storage";
const VOLUME_MISSING: &str =
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";

pub struct Plan<'a> {
    pub verdicts: Verdicts,
    /// For each waiting claim and each node, the volume that it takes. With none, one is made.
    pub volumes: Vec<Vec<Option<&'a Storage>>>,
}

impl<'a> Plan<'a> {
    pub fn new(claims: &'a Claims, nodes: &Nodes) -> Result<Self> {
        // A node has the first problem of its bound claims, and the first of its waiting ones.
        let mut bound = Problems(vec![None; nodes.len()]);
        for volume in &claims.bound {
            match volume {
                Some(volume) => bound.unless(volume.reach(nodes), OUT_OF_REACH),
                None => bound.unless(vec![false; nodes.len()], VOLUME_MISSING),
            }
        }

        let mut waiting = Problems(vec![None; nodes.len()]);
        let mut volumes = Vec::new();
        for each in &claims.waiting {
            if let Some(node) = each.claim.metadata.annotations.get(SELECTED_NODE) {
                waiting.unless(nodes.field("metadata.name").is_any_of(&[node]), NO_VOLUME);
            }
            volumes.push(choose(each, nodes, &volumes));
        }
        for (Waiting { claim, .. }, chosen) in claims.waiting.iter().zip(&volumes) {
            let Provisioning {
                allowed,
                has_capacity,
            } = Provisioning::of(claim, nodes)?;
            let or_chosen = |flags: Vec<bool>| {
                flags
                    .iter()
                    .zip(chosen)
                    .map(|(flag, it)| *flag || it.is_some())
                    .collect()
            };
            waiting.unless(or_chosen(allowed), NO_VOLUME);
            waiting.unless(or_chosen(has_capacity), NO_STORAGE);
        }

        let mut verdicts = Verdicts::passing(nodes.len());
        for (problems, reason) in [
            (&bound, OUT_OF_REACH),
            (&waiting, NO_VOLUME),
            (&waiting, NO_STORAGE),
            (&bound, VOLUME_MISSING),
        ] {
            verdicts.reject_also(
                problems.0.iter().map(|problem| *problem == Some(reason)),
                || match reason {
                    // The watch of claims may be ahead of the watch of volumes.
                    VOLUME_MISSING => Rejection::unresolvable(reason).transient(),
                    _ => Rejection::unresolvable(reason),
                },
            );
        }
        Ok(Self { verdicts, volumes })
    }
}

/// For each node, the smallest volume in its reach that no earlier claim takes there.
fn choose<'a>(
    waiting: &'a Waiting,
    nodes: &Nodes,
    earlier: &[Vec<Option<&Storage>>],
) -> Vec<Option<&'a Storage>> {
    let mut chosen = vec![None; nodes.len()];
    let mut unserved = nodes.len();
    for volume in &waiting.candidates {
        for (node, _) in volume
            .reach(nodes)
            .into_iter()
            .enumerate()
            .filter(|(_, reaches)| *reaches)
        {
            let is_taken = || {
                earlier
                    .iter()
                    .filter_map(|it| it[node])
                    .any(|it| it.metadata.name == volume.metadata.name)
            };
            if chosen[node].is_none() && !is_taken() {
                chosen[node] = Some(volume);
                unserved -= 1;
            }
        }
        if unserved == 0 {
            break;
        }
    }
    chosen
}

struct Problems(Vec<Option<&'static str>>);

impl Problems {
    fn unless(&mut self, is_fine: Vec<bool>, reason: &'static str) {
        self.0
            .iter_mut()
            .zip(is_fine)
            .filter(|(_, is_fine)| !is_fine)
            .for_each(|(problem, _)| _ = problem.get_or_insert(reason));
    }
}
