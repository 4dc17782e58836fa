//! What would become of each claim on each node.

use berth_sdk::{Nodes, Rejection, Result, Verdicts};

use crate::claims::{Claims, Supply, Waiting};
use crate::model::SELECTED_NODE;
use crate::pool::{Choices, Chosen, Purpose};
use crate::provisioning::Provisioning;

pub const OUT_OF_REACH: &str = "node(s) didn't match PersistentVolume's node affinity";
pub const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
pub const NO_STORAGE: &str = "node(s) did not have enough free storage";
const VOLUME_MISSING: &str =
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";

pub struct Plan {
    pub verdicts: Verdicts,
    /// For each waiting claim and each node, the volume that it takes. With none, one is made.
    pub volumes: Vec<Vec<Option<Chosen>>>,
}

impl Plan {
    pub fn new(claims: &Claims, nodes: &Nodes, purpose: Purpose) -> Result<Self> {
        // A node has the first problem of its bound claims, and the first of its waiting ones.
        let mut bound = Problems(vec![None; nodes.len()]);
        for volume in &claims.bound {
            match volume {
                Some(volume) => bound.unless(volume.reach(nodes), OUT_OF_REACH),
                None => bound.unless(vec![false; nodes.len()], VOLUME_MISSING),
            }
        }

        let mut waiting = Problems(vec![None; nodes.len()]);

        for each in &claims.waiting {
            if let Some(node) = each.claim.metadata.annotations.get(SELECTED_NODE) {
                waiting.unless(nodes.field("metadata.name").is_any_of(&[node]), NO_VOLUME);
            }
        }
        let volumes = choose(&claims.waiting, nodes, purpose)?;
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

/// For each claim and each node, the existing volume that it takes. Only Reserve is told the name.
pub fn choose(
    waiting: &[Waiting],
    nodes: &Nodes,
    purpose: Purpose,
) -> Result<Vec<Vec<Option<Chosen>>>> {
    let chosen = |name: &str, bytes| {
        let name = if purpose == Purpose::Reserve {
            name
        } else {
            ""
        };
        Chosen {
            name: name.into(),
            bytes,
        }
    };
    let mut volumes = vec![Vec::new(); waiting.len()];
    for (position, Waiting { claim, supply }) in waiting.iter().enumerate() {
        match supply {
            Supply::Provisioned => volumes[position] = vec![None; nodes.len()],
            Supply::Promised(volume) => {
                let reach = volume.reach(nodes).into_iter();
                volumes[position] = reach
                    .map(|reaches| reaches.then(|| chosen(&volume.metadata.name, volume.bytes())))
                    .collect();
            }
            // It chose together with an earlier claim of its class.
            Supply::Pool if !volumes[position].is_empty() => {}
            Supply::Pool => {
                let is_rival = |it: &Waiting| {
                    matches!(it.supply, Supply::Pool) && it.claim.class() == claim.class()
                };
                let rivals: Vec<usize> = (position..waiting.len())
                    .filter(|it| is_rival(&waiting[*it]))
                    .collect();
                let claims: Vec<_> = rivals.iter().map(|it| &waiting[*it].claim).collect();
                let choices =
                    Choices::new(claim.class().unwrap_or_default(), &claims, nodes, purpose)?;
                for (turn, rival) in rivals.into_iter().enumerate() {
                    volumes[rival] = choices
                        .of(turn)
                        .map(|volume| volume.map(|it| chosen(&it.name, it.bytes)))
                        .collect();
                }
            }
        }
    }
    Ok(volumes)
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
