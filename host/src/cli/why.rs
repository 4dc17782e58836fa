//! `berth why`: the decisions that a running scheduler has recorded on one pod.

use std::io::{self, Write};

use anyhow::bail;
use berth_monitor::{Decision, Record};
use berth_pipeline::PolicySummary;

use super::client::ClientArgs;
use super::output::{self, Format, counted, escape, or_none, short_digest, some_of};

/// An older decision gets one line, and those before these get none.
const DECISIONS_SHOWN: usize = 5;

#[derive(clap::Args)]
#[command(mut_arg("server", |server| server.required(true)))]
pub struct Args {
    /// As NAME or NAMESPACE/NAME
    pod: String,
    #[arg(short, long, default_value = "default")]
    namespace: String,
    #[command(flatten)]
    client: ClientArgs,
    /// Show every decision in full, and not only the newest
    #[arg(long)]
    all: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (namespace, name) = match args.pod.split_once('/') {
        Some(("pod" | "pods", name)) => (&*args.namespace, name),
        split => split.unwrap_or((&args.namespace, &args.pod)),
    };
    let pod = format!("{namespace}/{name}");
    let decisions: Vec<Decision> = args.client.get("decisions", &[("pod", &pod)])?;
    if decisions.is_empty() {
        let similar: Vec<String> = args.client.get("decisions/pods", &[("search", name)])?;
        if similar.is_empty() {
            bail!(
                "the record has no decision on {pod}; another scheduler may have made it, or it has made room for newer ones"
            );
        }
        bail!(
            "the record has no decision on {pod}, but it has on {}",
            some_of(&similar, similar.len())
        );
    }
    if args.output == Format::Json {
        return output::print_json(&decisions);
    }
    output::with_stdout(|out| {
        let shown = if args.all {
            decisions.len()
        } else {
            DECISIONS_SHOWN
        };
        let mut newer: Option<&Record> = None;
        for Decision { record, policy } in decisions.iter().take(shown) {
            let subject = match newer {
                Some(newer) if newer.uid != record.uid => &format!("an earlier pod named {pod}"),
                _ => &pod,
            };
            write_outcome(subject, record, out)?;
            if args.all || newer.is_none() {
                write_evidence(record, policy, out)?;
            }
            newer.get_or_insert(record);
        }
        match decisions.len().saturating_sub(shown) {
            0 => Ok(()),
            more => writeln!(out, "--all shows {}.", counted(more, "older decision")),
        }
    })
}

fn write_outcome(pod: &str, record: &Record, out: &mut dyn Write) -> io::Result<()> {
    let time = format!("{:.0}", record.time);
    let mut lines = vec![match &record.node {
        Some(node) => format!("{time} {pod} was placed on {node}."),
        None => format!(
            "{time} {pod}: {}",
            record.message.as_deref().unwrap_or("not placed")
        ),
    }];
    if !record.victims.is_empty() {
        let node = or_none(record.nominated_node.as_ref());
        lines.push(format!(
            "It preempted {} on {node}.",
            record.victims.join(", ")
        ));
    }
    for shadow in &record.shadows {
        lines.push(match &shadow.reason {
            None => format!("The shadow {} agreed.", shadow.plugin),
            Some(cause) if shadow.failed => format!("The shadow {} failed: {cause}", shadow.plugin),
            Some(reason) => format!(
                "The shadow {} would have chosen {}: {reason}",
                shadow.plugin,
                or_none(shadow.node.as_ref())
            ),
        });
    }
    lines
        .iter()
        .try_for_each(|line| writeln!(out, "{}", escape(line)))
}

fn write_evidence(record: &Record, policy: &PolicySummary, out: &mut dyn Write) -> io::Result<()> {
    let evidence = &record.evidence;
    let version = |plugin: &str| {
        policy
            .policy
            .get(plugin)
            .map(|it| short_digest(it))
            .unwrap_or_default()
    };
    match evidence.candidates.first() {
        Some(best) if !best.scores.is_empty() => {
            let names = evidence.candidates.iter().map(|it| &*it.name);
            let headers = ["SCORE", "VERSION", "WEIGHT"].into_iter().chain(names);
            let mut table = output::table(headers).align_right(2..usize::MAX);
            for plugin in best.scores.keys() {
                let weight = policy
                    .weights
                    .get(plugin)
                    .map(i32::to_string)
                    .unwrap_or_default();
                let scores = evidence
                    .candidates
                    .iter()
                    .filter_map(|it| it.scores.get(plugin));
                let start = [plugin.to_string(), version(plugin), weight];
                table.add_row(
                    start
                        .into_iter()
                        .chain(scores.map(|score| format!("{score:.1}"))),
                );
            }
            let totals = evidence
                .candidates
                .iter()
                .map(|it| format!("{:.1}", it.total));
            table.add_row(
                ["total", "", ""]
                    .map(String::from)
                    .into_iter()
                    .chain(totals),
            );
            let fitted = counted(evidence.feasible, "node");
            writeln!(
                out,
                "It fitted {fitted}, of which {} were scored.\n\n{table}",
                evidence.ranked
            )?;
        }
        Some(_) if evidence.feasible == 1 => {
            writeln!(out, "It fitted one node, so none was scored.")?
        }
        Some(_) => writeln!(
            out,
            "No node was scored: it had been nominated to one, or no Score applied."
        )?,
        None => {}
    }
    if !evidence.rejections.is_empty() {
        let mut table = output::table(["NODES", "REJECTED BY", "VERSION", "REASONS"]);
        for it in &evidence.rejections {
            table.add_row([
                &some_of(&it.examples, it.nodes),
                &*it.plugin,
                &version(&it.plugin),
                &it.reason,
            ]);
        }
        writeln!(out, "\n{table}")?;
    }
    writeln!(out)
}
