//! The HTML page of `berth simulate --report`. It has no script, and fetches nothing.

use berth_manifests::written;
use indexmap::{IndexMap, IndexSet};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::usage::NodeUsage;
use crate::{Comparison, Side};

const STYLE: &str = include_str!("report.css");
/// A longer list starts folded.
const LONG_LIST: usize = 15;
/// With more nodes, cells are too small for the nodes' names.
const MANY_NODES: usize = 48;

/// The page for a simulation. With a side `before` it, the page compares the two.
pub fn report(before: Option<&Side>, after: &Side) -> String {
    let sides: Vec<_> = before.into_iter().chain([after]).collect();
    let comparison = before.map(|before| Comparison::new(before, after));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Berth simulation" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Berth simulation" }
                @match &comparison {
                    Some(comparison) => (compared(comparison, &sides)),
                    None => table #figures {
                        @for (label, value) in after.figures() { tr { th scope="row" { (label) } td.number { (value) } } }
                    },
                }
                (maps(&sides))
                h2 { "Pending pods" }
                div.sides #pending { @for side in &sides { section { h3 { (side.label) } (pending(side)) } } }
            }
        }
    }
    .into_string()
}

fn compared(comparison: &Comparison, sides: &[&Side]) -> Markup {
    html! {
        p #headline { (comparison.headline()) }
        div.sides {
            table #figures {
                tr { td {} @for side in sides { th.number scope="col" { (side.label) } } }
                @for (label, [before, after]) in comparison.figures() {
                    tr.changed[before != after] { th scope="row" { (label) } td.number { (before) } td.number { (after) } }
                }
            }
            div #changes {
                @for (title, changes) in [
                    ("Stop fitting", &comparison.stopped_fitting),
                    ("Start fitting", &comparison.started_fitting),
                    ("Move", &comparison.moved),
                ] {
                    @if !changes.is_empty() {
                        details open[changes.len() <= LONG_LIST] {
                            summary { (title) " (" (changes.len()) ")" }
                            table {
                                tr { th scope="col" { "Pod" } th scope="col" { "From" } th scope="col" { "To" } }
                                @for change in changes {
                                    tr {
                                        td { (change.pod) }
                                        @for node in [change.from, change.to] { td { (node.map_or("pending", |name| name)) } }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// A heat map of the nodes for each resource and each side.
fn maps(sides: &[&Side]) -> Markup {
    let resources: IndexSet<_> = sides
        .iter()
        .flat_map(|side| &side.usage.resources)
        .map(|it| &*it.name)
        .collect();
    html! {
        h2 { "Node utilisation" }
        p.legend {
            "Requests as a share of what is allocatable: "
            @for percent in [0, 25, 50, 75, 100] { span.cell style=(shade(percent.into())) {} (percent) "% " }
            span.cell.over {} "overcommitted " span.cell.lacking {} "has none"
        }
        @for (position, resource) in resources.iter().enumerate() {
            details.map open[position < 2] {
                summary { (resource) }
                div.sides { @for side in sides { section { h3 { (side.label) } (map(&side.usage.nodes, resource)) } } }
            }
        }
    }
}

fn map(nodes: &[NodeUsage], resource: &str) -> Markup {
    html! {
        @for zone in nodes.chunk_by(|a, b| a.zone == b.zone) {
            @if !zone[0].zone.is_empty() { h4 { (zone[0].zone) } }
            div.cells.named[nodes.len() <= MANY_NODES] {
                @for node in zone { (cell(node, resource, nodes.len() <= MANY_NODES)) }
            }
        }
    }
}

fn cell(node: &NodeUsage, resource: &str, is_named: bool) -> Markup {
    let (used, total) = node.amounts.get(resource).copied().unwrap_or_default();
    let percent = 100.0 * used as f64 / total.max(1) as f64;
    let title = format!(
        "{}: {} of {}, {} pods",
        node.name,
        written(resource, used),
        written(resource, total),
        node.pods
    );
    html! {
        span.cell.over[used > total].lacking[total == 0].dark[percent >= 60.0] style=(shade(percent)) title=(title) {
            @if is_named { small { (node.name) } @if total > 0 { (format!("{percent:.0}%")) } @else { "none" } }
        }
    }
}

fn shade(percent: f64) -> String {
    format!("--full:{:.0}%", percent.min(100.0))
}

/// The pending pods, grouped by their message.
fn pending(side: &Side) -> Markup {
    let mut by_message = IndexMap::<_, Vec<&str>>::new();
    for placement in &side.outcome.placements {
        if placement.node.is_none() {
            let message = placement
                .message
                .as_deref()
                .unwrap_or("pending in the input");
            by_message.entry(message).or_default().push(&placement.pod);
        }
    }
    by_message.sort_by(|_, a, _, b| b.len().cmp(&a.len()));
    html! {
        @if by_message.is_empty() { p { "None." } }
        @for (message, pods) in &by_message {
            details open[pods.len() <= LONG_LIST && by_message.len() <= LONG_LIST] {
                summary { b { (pods.len()) "× " } (message) }
                ul { @for pod in pods { li { (pod) } } }
            }
        }
    }
}
