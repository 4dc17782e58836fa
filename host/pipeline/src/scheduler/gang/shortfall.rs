//! Says in the gang's terms how far it is from fitting.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::plan::{Cause, Remedy, Shortfall};
use super::roster::Roster;
use super::setback::Setback;
use crate::framework::Diagnosis;
use crate::gangs::Obstacle;

impl Setback {
    pub fn of_shortfall(roster: &Roster, Shortfall { cause, remedy }: &Shortfall) -> Self {
        let (placed, needed) = (roster.settled(), roster.settled() + roster.demand.total);
        let mut diagnoses = Vec::new();
        let mut setback = match cause {
            Cause::MinResources {
                resource,
                needed,
                free,
            } => {
                let unit = if resource == "cpu" { "m" } else { "" };
                let text = format!(
                    "its minResources have {needed}{unit} of {resource}, and only {free}{unit} is free"
                );
                Self::new(Obstacle::Room, &text)
            }
            Cause::Quota {
                admitted,
                diagnosis,
            } => {
                diagnoses.push(diagnosis);
                let reasons: Vec<&str> = diagnosis.reasons().map(|(reason, _)| reason).collect();
                let text = format!(
                    "{} of {needed} are within quota; {}",
                    placed + admitted,
                    reasons.join(", ")
                );
                Self::new(Obstacle::Quota, &text)
            }
            Cause::Room(trial, nodes) => {
                diagnoses.extend(trial.misfits.iter().map(|(_, diagnosis)| diagnosis));
                let mut text = format!("{} of {needed} fit", placed + trial.seats.len());
                if let Some(key) = &roster.group.required_topology {
                    text += &format!(" in one {key}");
                }
                text += &match diagnoses.first() {
                    Some(first) => format!(
                        "; {} {}. For the next pod, {}",
                        trial.lacking.total,
                        lack(first),
                        first.message(*nodes)
                    ),
                    None => "; no node has that label.".into(),
                };
                Self::new(Obstacle::Room, &text)
            }
        };
        setback.plugins = diagnoses.iter().flat_map(|it| it.plugins()).collect();
        setback.retry_at = diagnoses.iter().filter_map(|it| it.retry_at()).min();
        let remark = match remedy {
            Remedy::None => return setback,
            Remedy::Evict(_) | Remedy::AwaitVictims => {
                setback.obstacle = Obstacle::Victims;
                "It waits for the pods that it has preempted"
            }
            Remedy::Hold(_) => "Room that is freed is held for it",
            Remedy::NeverFits => return setback,
        };
        setback.text = format!("{}. {remark}", setback.text.trim_end_matches('.'));
        setback
    }
}

/// Names the resource that most nodes lack, if any does.
fn lack(diagnosis: &Diagnosis) -> String {
    let mut nodes: BTreeMap<&str, usize> = BTreeMap::new();
    for (reason, count) in diagnosis.reasons() {
        if let Some(resource) = reason.strip_prefix("Insufficient ") {
            *nodes.entry(resource).or_default() += count;
        }
    }
    // Of several, an extended resource is the likeliest to be meant.
    match nodes
        .into_iter()
        .min_by_key(|(resource, count)| (Reverse(*count), !resource.contains('/')))
    {
        Some((resource, _)) => format!("lack {resource}"),
        None => "fit nowhere".into(),
    }
}
