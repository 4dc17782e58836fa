use std::io::{self, Write};
use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_pipeline::{Explanation, NodeVerdict, Verdict};
use indexmap::IndexMap;
use serde::Serialize;

pub use super::offline::Args;
use super::offline::Offline;
use super::output::{self, Format, escape};

/// A table has this many feasible nodes, and this many names for each rejection. JSON has all.
const BEST_SHOWN: usize = 10;
const NAMES_SHOWN: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a> {
    pod: String,
    node: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nominated_node: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    victims: Vec<String>,
    nodes: Vec<NodeItem<'a>>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum NodeItem<'a> {
    Feasible { name: &'a str, feasible: bool, scores: IndexMap<&'a str, f64>, total: f64 },
    Rejected { name: &'a str, feasible: bool, rejected_by: &'a str, reasons: &'a [String] },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (_, Offline { mut engine, pending, now }) = args.load()?;
    if pending.is_empty() {
        return output::print(if args.output == Format::Json {
            "[]"
        } else {
            "The input has no pending pods."
        });
    }
    // Pods times nodes can be gigabytes, so each pod is printed as soon as it is judged.
    output::with_stdout(|out| {
        for (position, pod) in pending.into_iter().map(Arc::new).enumerate() {
            let explanation = engine.explain(&pod, now);
            let item = Item::new(&pod, &explanation);
            if args.output == Format::Json {
                out.write_all(if position == 0 { b"[" } else { b",\n" })?;
                out.write_all(&serde_json::to_vec(&item)?)?;
            } else {
                item.write_tables(out)?;
            }
        }
        if args.output == Format::Json { writeln!(out, "]") } else { Ok(()) }
    })
}

impl<'a> Item<'a> {
    fn new(pod: &Pod, Explanation { node, message, nodes, preemption }: &'a Explanation) -> Self {
        let node_item = |NodeVerdict { name, verdict }: &'a NodeVerdict| match verdict {
            Verdict::Feasible { scores, total } => {
                let scores = scores.iter().map(|(plugin, score): &(Name, f64)| (&**plugin, *score)).collect();
                NodeItem::Feasible { name, feasible: true, scores, total: *total }
            }
            Verdict::Rejected { by, reasons } => {
                NodeItem::Rejected { name, feasible: false, rejected_by: by, reasons }
            }
        };
        Self {
            pod: pod.to_string(),
            node: node.as_deref(),
            message: message.as_deref(),
            nominated_node: preemption.as_ref().map(|it| &*it.node),
            victims: preemption.iter().flat_map(|it| &it.victims).map(Arc::to_string).collect(),
            nodes: nodes.iter().map(node_item).collect(),
        }
    }

    fn write_tables(&self, out: &mut dyn Write) -> io::Result<()> {
        let headline = match self.node {
            Some(node) => format!("{} goes to {node}.", self.pod),
            None => format!("{} stays pending: {}", self.pod, self.message.unwrap_or_default()),
        };
        writeln!(out, "{}", escape(&headline))?;
        if let Some(node) = self.nominated_node {
            writeln!(out, "{}", escape(&format!("It would preempt {} on {node}.", self.victims.join(", "))))?;
        }

        let mut feasible = Vec::new();
        let mut rejected = IndexMap::<_, Vec<&str>>::new();
        for node in &self.nodes {
            match node {
                NodeItem::Feasible { name, scores, total, .. } => feasible.push((*name, scores, *total)),
                NodeItem::Rejected { name, rejected_by, reasons, .. } => {
                    rejected.entry((*rejected_by, *reasons)).or_default().push(name)
                }
            }
        }
        feasible.sort_by(|a, b| {
            b.2.total_cmp(&a.2).then((Some(b.0) == self.node).cmp(&(Some(a.0) == self.node)))
        });
        if let Some((_, scores, _)) = feasible.first() {
            let mut table =
                output::table(["NODE", "TOTAL"].iter().chain(scores.keys())).align_right(1..usize::MAX);
            for (name, scores, total) in feasible.iter().take(BEST_SHOWN) {
                let numbers = [total].into_iter().chain(scores.values()).map(|score| format!("{score:.1}"));
                table.add_row([name.to_string()].into_iter().chain(numbers));
            }
            writeln!(out, "\n{table}")?;
        }
        if feasible.len() > BEST_SHOWN {
            writeln!(out, "and {} more that fit", feasible.len() - BEST_SHOWN)?;
        }
        if !rejected.is_empty() {
            let mut table = output::table(["NODES", "REJECTED BY", "REASONS"]);
            for ((plugin, reasons), names) in rejected {
                let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
                let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
                table.add_row([&(shown.join(", ") + &more), plugin, &reasons.join(", ")]);
            }
            writeln!(out, "\n{table}")?;
        }
        writeln!(out)
    }
}
