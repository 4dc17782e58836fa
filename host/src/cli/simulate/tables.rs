//! The findings for people: a summary first, and then a screenful of pods with their replicas grouped.

use berth_cluster::Name;
use berth_preview::{DrainReport, Outcome, Placement, Side};
use indexmap::{IndexMap, IndexSet};

use super::findings::Findings;
use crate::cli::output::{self, SCREENFUL, counted, or_none, some_of};

/// How many budgets or stuck workloads the summary names.
const NAMED: usize = 5;

/// A pod, with the node that it had on the other side of a comparison.
type Row<'a> = (&'a Placement, Option<&'a Name>);

pub fn print(findings: &Findings, all: bool) -> anyhow::Result<()> {
    let Findings {
        before,
        after,
        comparison,
        drain,
    } = findings;
    let mut summary = match comparison {
        Some(comparison) => vec![comparison.headline()],
        None => totals(after),
    };
    if let Some(drain) = drain {
        summary.insert(0, drain_verdict(drain, findings));
        summary.extend(drain_obstacles(drain, all));
    }
    summary.extend(remarks(&after.outcome, all));
    output::print_lines(summary)?;

    let Some((comparison, before)) = comparison.as_ref().zip(*before) else {
        return print_pods(&after.outcome.placements, all);
    };
    let mut rows: Vec<Row> = comparison
        .changes()
        .map(|it| (it.placement, it.from))
        .collect();
    let others = newly_pending(findings).into_iter();
    let stopped = comparison.stopped_fitting.len();
    rows.splice(stopped..stopped, others.map(|placement| (placement, None)));
    print_rows(rows, true, all)?;
    let mut table = output::table(["", &before.label, &after.label]).align_right(1..3);
    for (label, [before, after]) in comparison.figures() {
        table.add_row([label, before, after]);
    }
    output::print(format_args!("\n{table}"))
}

/// The pods that a comparison would pass over, since they have no node on either side, although
/// they are not pending in the cluster. A chart makes such pods, and so does a victim's workload.
fn newly_pending<'a>(findings: &Findings<'a>) -> Vec<&'a Placement> {
    let before = findings
        .before
        .iter()
        .flat_map(|side| &side.outcome.placements);
    let known = before.filter(|it| findings.drain.is_none() || it.node.is_some());
    let known: IndexSet<&str> = known.map(|it| &*it.pod).collect();
    let is_stored = |it: &Placement| it.subject.as_ref().is_some_and(|pod| pod.is_stored());
    let pending = findings
        .after
        .outcome
        .placements
        .iter()
        .filter(|it| it.node.is_none());
    pending
        .filter(|it| !known.contains(&*it.pod) && !is_stored(it))
        .collect()
}

fn totals(Side { outcome, usage, .. }: &Side) -> Vec<String> {
    let stats = &outcome.stats;
    let mut lines = vec![
        if outcome.placements.is_empty() && outcome.stuck.is_empty() {
            "The input has no pending pods.".into()
        } else {
            format!(
                "{} placed, {} unschedulable, in {:.3} s.",
                stats.placed, stats.unschedulable, stats.scheduling_seconds
            )
        },
    ];
    let cost = |cost| {
        format!(
            "Nodes in use: {} of {}, at a cost of {cost:.2}.",
            usage.nodes_in_use,
            usage.nodes.len()
        )
    };
    lines.extend(usage.cost.map(cost));
    lines
}

/// What the rows would not show.
fn remarks(outcome: &Outcome, all: bool) -> Vec<String> {
    let stuck = outcome
        .stuck
        .iter()
        .map(|it| format!("{}: {}.", it.workload, it.message));
    let mut lines = first_few(stuck.collect(), "stuck workload", all);
    let victims: Vec<_> = outcome
        .placements
        .iter()
        .flat_map(|it| &it.victims)
        .collect();
    for (pods, fate) in [
        (victims, "Preempted"),
        (
            outcome.deleted.iter().collect(),
            "Deleted by their workloads",
        ),
    ] {
        if !pods.is_empty() {
            lines.push(format!("{fate}: {}.", names(&pods, all)));
        }
    }
    lines.extend(outcome.stats.plugin_failures.sentences());
    lines
}

fn drain_verdict(drain: &DrainReport, findings: &Findings) -> String {
    let unplaced = findings
        .comparison
        .as_ref()
        .map_or(0, |it| it.stopped_fitting.len());
    let victims = findings
        .after
        .outcome
        .placements
        .iter()
        .map(|it| it.victims.len())
        .sum();
    let troubles = [
        (unplaced, "pod", "would not fit"),
        (
            drain.blocking_budgets(),
            "disruption budget",
            "would block it",
        ),
        (drain.unmanaged.len(), "pod", "would not come back"),
        (victims, "other pod", "would be preempted"),
        (newly_pending(findings).len(), "new pod", "would be pending"),
    ];
    let troubles = troubles.into_iter().filter(|(count, ..)| *count > 0);
    let troubles: Vec<_> = troubles
        .map(|(count, noun, fate)| format!("{} {fate}", counted(count, noun)))
        .collect();
    let nodes = some_of(&drain.nodes, drain.nodes.len());
    if troubles.is_empty() {
        return format!("Draining {nodes}: every pod finds another node.");
    }
    format!("Draining {nodes}: {}.", troubles.join(", "))
}

fn drain_obstacles(drain: &DrainReport, all: bool) -> Vec<String> {
    let budgets = drain.budgets.iter().map(|limit| {
        let effect = if limit.blocks { "blocks" } else { "slows" };
        format!(
            "The budget {} {effect} it: {}.",
            limit.budget, limit.message
        )
    });
    let mut lines = first_few(budgets.collect(), "budget", all);
    if !drain.unmanaged.is_empty() {
        let pods: Vec<_> = drain.unmanaged.iter().collect();
        lines.push(format!(
            "No controller would bring back {}.",
            names(&pods, all)
        ));
    }
    lines
}

fn names(pods: &[&String], all: bool) -> String {
    if all {
        return Vec::from_iter(pods.iter().map(|it| it.as_str())).join(", ");
    }
    some_of(pods, pods.len())
}

fn first_few(mut lines: Vec<String>, noun: &str, all: bool) -> Vec<String> {
    if !all && lines.len() > NAMED {
        let more = lines.split_off(NAMED).len();
        lines.push(format!(
            "--all shows {}.",
            counted(more, &format!("more {noun}"))
        ));
    }
    lines
}

/// The pending pods come first.
pub fn print_pods(placements: &[Placement], all: bool) -> anyhow::Result<()> {
    let mut rows: Vec<Row> = placements.iter().map(|it| (it, None)).collect();
    rows.sort_by_key(|(placement, _)| placement.node.is_some());
    print_rows(rows, false, all)
}

fn print_rows(rows: Vec<Row>, is_comparison: bool, all: bool) -> anyhow::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut groups = IndexMap::<_, Vec<Row>>::new();
    for row @ (placement, from) in rows {
        let workload = placement.workload().filter(|_| !all);
        let kin = workload.map_or_else(|| placement.pod.clone(), |it| it.to_string());
        groups
            .entry((kin, from.is_some(), notes(placement)))
            .or_default()
            .push(row);
    }
    let rest = groups.split_off(if all {
        groups.len()
    } else {
        groups.len().min(SCREENFUL)
    });

    let mut table = if is_comparison {
        output::table(["POD", "FROM", "TO", "NOTE"])
    } else {
        output::table(["POD", "NODE", "NOTE"])
    };
    for ((workload, _, notes), rows) in groups {
        let name = match &rows[..] {
            [(only, _)] => only.pod.clone(),
            _ => format!("{workload} ({} pods)", rows.len()),
        };
        let from = is_comparison.then(|| nodes(rows.iter().map(|(_, from)| *from)));
        let to = nodes(rows.iter().map(|(placement, _)| placement.node.as_ref()));
        table.add_row([name].into_iter().chain(from).chain([to, notes]));
    }
    output::print(format_args!("\n{table}"))?;
    match rest.values().map(Vec::len).sum() {
        0 => Ok(()),
        more => output::print(format_args!("--all shows {}.", counted(more, "more pod"))),
    }
}

fn nodes<'a>(nodes: impl Iterator<Item = Option<&'a Name>>) -> String {
    let distinct: IndexSet<_> = nodes.map(or_none).collect();
    some_of(&distinct, distinct.len())
}

/// Why a pod is pending or whom it preempts, its devices, and what shadow plugins would have done with it.
fn notes(placement: &Placement) -> String {
    let mut notes = Vec::new();
    if let Some(message) = &placement.message {
        notes.push(message.clone());
        let gates = placement.subject.as_ref().map_or(&[][..], |pod| &pod.gates);
        notes.extend(gates.iter().map(|gate| format!("waits for {gate}")));
    } else if !placement.victims.is_empty() {
        notes.push(format!("preempts {}", placement.victims.join(", ")));
    }
    if !placement.devices.is_empty() {
        let devices: Vec<_> = placement.devices.iter().map(ToString::to_string).collect();
        notes.push(format!("gets {}", devices.join(", ")));
    }
    let lacking = placement.shortages.iter().filter(|it| it.nodes == 0);
    notes.extend(lacking.map(|shortage| format!("no node has {shortage}")));
    for shadow in &placement.shadows {
        let node = or_none(shadow.node.as_ref());
        notes.push(format!(
            "with {}: {node} ({})",
            shadow.plugin, shadow.reason
        ));
    }
    notes.join("; ")
}
