//! One pod's explanation for people. Rows that would say nothing are left out.

use std::io::{self, Write};

use berth_pipeline::{NodeVerdict, Verdict};
use berth_preview::{Alike, Explained, Survey};
use indexmap::IndexMap;

use crate::cli::output::{self, counted, escape};

/// JSON has all the feasible nodes.
const BEST_SHOWN: usize = 10;

/// `item` is about the first pod of `group`.
pub fn write(item: &Explained, group: &Alike, out: &mut dyn Write) -> io::Result<()> {
    for line in summary(item, group) {
        writeln!(out, "{}", escape(&line))?;
    }
    write_devices(item, out)?;
    write_feasible(item, out)?;
    // What holds whatever the node has been said once, in the summary.
    if item
        .survey
        .as_ref()
        .is_none_or(|survey| survey.obstacles.is_empty())
    {
        write_rejected(item, out)?;
    }
    let fits_somewhere = item
        .nodes
        .iter()
        .any(|it| matches!(it.verdict, Verdict::Feasible { .. }));
    if let Some(survey) = item.survey.as_ref().filter(|_| !fits_somewhere) {
        write_filters(survey, out)?;
        write_nearest_misses(survey, out)?;
    }
    writeln!(out)
}

fn summary(item: &Explained, group: &Alike) -> Vec<String> {
    let pod = &item.pod;
    let mut lines = Vec::new();
    if let Some(node) = &item.bound_to {
        lines.push(format!("{pod} is on {node}. If it were pending now:"));
    }
    lines.push(match &item.node {
        Some(node) => format!("{pod} goes to {node}."),
        None => format!(
            "{pod} stays pending: {}",
            item.message.as_deref().unwrap_or_default()
        ),
    });
    if let Some(workload) = group.workload.as_ref().filter(|_| group.pods.len() > 1) {
        lines.push(format!(
            "It stands for {} of {workload}.",
            counted(group.pods.len(), "pod")
        ));
    }
    for gate in &item.gates {
        lines.push(format!(
            "It waits until the gate {gate} is taken out of its spec.schedulingGates."
        ));
    }
    if let Some(node) = &item.nominated_node {
        lines.push(format!(
            "It would preempt {} on {node}.",
            item.victims.join(", ")
        ));
    }
    for obstacle in item.survey.iter().flat_map(|survey| &survey.obstacles) {
        lines.push(format!("Whatever the node, {}.", obstacle.remedy));
    }
    lines.extend(item.failure_messages.iter().cloned());
    lines
}

/// The devices that the pod gets, or else how many nodes could meet each of its requests.
fn write_devices(item: &Explained, out: &mut dyn Write) -> io::Result<()> {
    if !item.devices.is_empty() {
        let mut table = output::table(["CLAIM", "REQUEST", "DEVICE"]);
        for device in &item.devices {
            table.add_row([&device.claim, &device.request, &device.to_string()]);
        }
        writeln!(out, "\n{table}")?;
    }
    if !item.shortages.is_empty() {
        let mut table = output::table(["DEVICES WANTED", "NODES THAT HAVE THEM"]).align_right(1..2);
        for shortage in &item.shortages {
            table.add_row([shortage.to_string(), shortage.nodes.to_string()]);
        }
        writeln!(out, "\n{table}")?;
    }
    Ok(())
}

/// The best nodes, with each plugin's score.
fn write_feasible(item: &Explained, out: &mut dyn Write) -> io::Result<()> {
    let mut feasible = Vec::new();
    for NodeVerdict { name, verdict } in &item.nodes {
        if let Verdict::Feasible { scores, total } = verdict {
            feasible.push((&**name, scores, *total));
        }
    }
    // Among nodes that tie, the chosen one comes first.
    let is_chosen = |name: &str| item.node.as_deref() == Some(name);
    feasible.sort_by(|(a, _, a_total), (b, _, b_total)| {
        b_total
            .total_cmp(a_total)
            .then(is_chosen(b).cmp(&is_chosen(a)))
    });
    let Some((_, scores, _)) = feasible.first() else {
        return Ok(());
    };
    let plugins = scores.keys().map(|plugin| &**plugin);
    let headers = ["NODE", "TOTAL"].into_iter().chain(plugins);
    let mut table = output::table(headers).align_right(1..usize::MAX);
    for (name, scores, total) in feasible.iter().take(BEST_SHOWN) {
        let mut row = vec![name.to_string(), format!("{total:.1}")];
        row.extend(scores.values().map(|score| format!("{score:.1}")));
        table.add_row(row);
    }
    writeln!(out, "\n{table}")?;
    if feasible.len() > BEST_SHOWN {
        writeln!(out, "and {} more that fit", feasible.len() - BEST_SHOWN)?;
    }
    Ok(())
}

/// The rejected nodes, with one row for those that share a plugin and its reasons.
fn write_rejected(item: &Explained, out: &mut dyn Write) -> io::Result<()> {
    let mut rejected = IndexMap::<_, Vec<&str>>::new();
    for NodeVerdict { name, verdict } in &item.nodes {
        if let Verdict::Rejected { by, reasons } = verdict {
            rejected.entry((&**by, reasons)).or_default().push(name);
        }
    }
    if rejected.is_empty() {
        return Ok(());
    }
    let mut table = output::table(["NODES", "REJECTED BY", "REASONS"]);
    for ((plugin, reasons), names) in rejected {
        let nodes = output::some_of(&names, names.len());
        table.add_row([&nodes, plugin, &reasons.join(", ")]);
    }
    writeln!(out, "\n{table}")
}

/// The verdict of each Filter that objects, on its own.
fn write_filters(survey: &Survey, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = Vec::new();
    for filter in survey.filters.iter().filter(|it| !it.rejects_pod) {
        let verdict = match (&filter.failure, filter.rejects, filter.alone_rejects) {
            (Some(cause), _, _) => format!("fails: {cause}"),
            (None, 0, _) => continue,
            (None, rejects, 0) => format!("rejects {rejects}"),
            (None, rejects, alone) => format!("rejects {rejects}; without it, {alone} would fit"),
        };
        rows.push([filter.plugin.to_string(), verdict]);
    }
    if rows.is_empty() {
        return Ok(());
    }
    let mut table = output::table(["FILTER", "VERDICT"]);
    rows.into_iter().for_each(|row| table.add_row(row));
    writeln!(out, "\n{table}")
}

fn write_nearest_misses(survey: &Survey, out: &mut dyn Write) -> io::Result<()> {
    if survey.nearest_misses.is_empty() {
        return Ok(());
    }
    let mut table = output::table(["NEAREST MISS", "OBSTACLE", "TO MAKE IT FIT"]);
    for miss in &survey.nearest_misses {
        for obstacle in &miss.obstacles {
            table.add_row([&*miss.node, &obstacle.reason, &obstacle.remedy]);
        }
    }
    writeln!(out, "\n{table}")
}
