use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use berth_cluster::{Kind, Name, Node, Object, Pod};
use berth_kube::Reader;
use berth_pipeline::{Change, Event, Explanation, NodeVerdict, Verdict};
use berth_preview::Survey;
use indexmap::IndexMap;
use serde::Serialize;

use super::offline::{self, Offline};
use super::output::{self, Format, escape};

/// A table has this many feasible nodes, and this many names for each rejection. JSON has all.
const BEST_SHOWN: usize = 10;
const NAMES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A pod of the live cluster, as NAME or NAMESPACE/NAME
    #[arg(required_unless_present = "files", conflicts_with = "files")]
    pod: Option<String>,
    /// The pod's namespace [default: the kubeconfig's]
    #[arg(short, long, conflicts_with = "files")]
    namespace: Option<String>,
    /// The cluster to read [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    input: offline::Args,
}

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
    #[serde(skip_serializing_if = "Option::is_none")]
    bound_to: Option<Name>,
    nodes: &'a [NodeVerdict],
    #[serde(flatten)]
    survey: Option<Survey>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (
        Offline {
            mut simulator,
            pending,
            ..
        },
        bound_to,
    ) = match &args.pod {
        Some(pod) => args.read_live(pod)?,
        None => {
            let (_, policy, manifests) = args.input.load()?;
            (args.input.start(policy, manifests)?, None)
        }
    };
    let (is_live, args) = (args.pod.is_some(), args.input);
    if pending.is_empty() {
        return output::print(if args.output == Format::Json {
            "[]"
        } else {
            "The input has no pending pods."
        });
    }
    // Pods times nodes can be gigabytes, so each pod is printed as soon as it is judged.
    output::with_stdout(|out| {
        for (position, pod) in pending.iter().enumerate() {
            let explanation = simulator.explain(pod);
            let survey =
                (is_live || explanation.node.is_none()).then(|| Survey::of(&mut simulator, pod));
            let item = Item {
                bound_to: bound_to.clone(),
                survey,
                ..Item::new(pod, &explanation)
            };
            if args.output == Format::Json {
                out.write_all(if position == 0 { b"[" } else { b",\n" })?;
                out.write_all(&serde_json::to_vec(&item)?)?;
            } else {
                item.write_tables(out)?;
            }
        }
        if args.output == Format::Json {
            writeln!(out, "]")
        } else {
            Ok(())
        }
    })
}

impl Args {
    /// The cluster with this pod as the only pending one, and the node that it is on now.
    fn read_live(&self, pod: &str) -> anyhow::Result<(Offline, Option<Name>)> {
        let (loader, policy) = self.input.policy.sources.load()?;
        let reader = Reader::connect(
            self.kubeconfig
                .as_deref()
                .or(loader.config().kubeconfig.as_deref()),
        )?;
        let own_namespace = self.namespace.as_deref().unwrap_or(reader.namespace());
        let (namespace, name) = match pod.split_once('/') {
            Some(("pod" | "pods", name)) => (own_namespace, name),
            split => split.unwrap_or((own_namespace, pod)),
        };
        let mut pods = reader.list(&Kind::pod(), Pod::salvage)?;
        let position = pods
            .iter()
            .position(|pod| (&*pod.namespace, &*pod.name) == (namespace, name));
        let pod = pods.remove(
            position.with_context(|| format!("there is no unfinished pod {namespace}/{name}"))?,
        );
        let nodes = reader.list(&Kind::node(), |json| {
            Node::parse(json).ok().or_else(|| Node::salvage(json))
        })?;
        let objects = |kind: &Kind| reader.list(kind, |json| Object::parse(json).ok());
        let mut offline = self.input.start_with(policy, nodes, pods, objects)?;
        if !offline
            .simulator
            .core()
            .profiles()
            .scheduler_names()
            .contains(&pod.scheduler_name)
        {
            tracing::warn!(
                "{pod} is for the scheduler {}; this is how Berth would judge it",
                pod.scheduler_name
            );
        }
        // Room that is promised to other pending pods is not this one's.
        for rival in offline
            .pending
            .drain(..)
            .filter(|rival| rival.nominated_node.is_some())
        {
            offline
                .simulator
                .apply(Event::Pod(Change::Applied(rival)), offline.now);
        }
        offline.pending.push(pod.unbound()?);
        Ok((offline, pod.node_name))
    }
}

impl<'a> Item<'a> {
    fn new(
        pod: &Pod,
        Explanation {
            node,
            message,
            nodes,
            preemption,
        }: &'a Explanation,
    ) -> Self {
        Self {
            pod: pod.to_string(),
            node: node.as_deref(),
            message: message.as_deref(),
            nominated_node: preemption.as_ref().map(|it| &*it.node),
            victims: preemption
                .iter()
                .flat_map(|it| &it.victims)
                .map(Arc::to_string)
                .collect(),
            bound_to: None,
            nodes,
            survey: None,
        }
    }

    fn write_tables(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(node) = &self.bound_to {
            writeln!(
                out,
                "{}",
                escape(&format!(
                    "{} is on {node}. If it were pending now:",
                    self.pod
                ))
            )?;
        }
        let headline = match self.node {
            Some(node) => format!("{} goes to {node}.", self.pod),
            None => format!(
                "{} stays pending: {}",
                self.pod,
                self.message.unwrap_or_default()
            ),
        };
        writeln!(out, "{}", escape(&headline))?;
        if let Some(node) = self.nominated_node {
            writeln!(
                out,
                "{}",
                escape(&format!(
                    "It would preempt {} on {node}.",
                    self.victims.join(", ")
                ))
            )?;
        }

        let mut feasible = Vec::new();
        let mut rejected = IndexMap::<_, Vec<&str>>::new();
        for NodeVerdict { name, verdict } in self.nodes {
            match verdict {
                Verdict::Feasible { scores, total } => feasible.push((&**name, scores, *total)),
                Verdict::Rejected { by, reasons } => {
                    rejected.entry((&**by, reasons)).or_default().push(name)
                }
            }
        }
        feasible.sort_by(|a, b| {
            b.2.total_cmp(&a.2)
                .then((Some(b.0) == self.node).cmp(&(Some(a.0) == self.node)))
        });
        if let Some((_, scores, _)) = feasible.first() {
            let plugins = scores.keys().map(|plugin| &**plugin);
            let mut table = output::table(["NODE", "TOTAL"].into_iter().chain(plugins))
                .align_right(1..usize::MAX);
            for (name, scores, total) in feasible.iter().take(BEST_SHOWN) {
                let numbers = [total]
                    .into_iter()
                    .chain(scores.values())
                    .map(|score| format!("{score:.1}"));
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
                let more = if rest.is_empty() {
                    String::new()
                } else {
                    format!(" and {} more", rest.len())
                };
                table.add_row([&(shown.join(", ") + &more), plugin, &reasons.join(", ")]);
            }
            writeln!(out, "\n{table}")?;
        }
        self.survey
            .iter()
            .try_for_each(|survey| write_survey(survey, out))?;
        writeln!(out)
    }
}

fn write_survey(
    Survey {
        filters,
        nearest_misses,
    }: &Survey,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut table = output::table(["FILTER", "VERDICT"]);
    let (passing, others): (Vec<_>, Vec<_>) = filters
        .iter()
        .partition(|it| it.rejects == 0 && it.failure.is_none());
    for filter in others {
        let rejects = || {
            format!(
                "rejects {}; without it, {} more would fit",
                filter.rejects, filter.alone_rejects
            )
        };
        table.add_row([
            &*filter.plugin,
            &filter
                .failure
                .as_ref()
                .map_or_else(rejects, |cause| format!("fails: {cause}")),
        ]);
    }
    passing
        .iter()
        .for_each(|filter| table.add_row([&*filter.plugin, "passes every node"]));
    writeln!(out, "\n{table}")?;
    if !nearest_misses.is_empty() {
        let mut table = output::table(["NEAREST MISS", "OBSTACLE", "TO MAKE IT FIT"]);
        for miss in nearest_misses {
            miss.obstacles
                .iter()
                .for_each(|it| table.add_row([&*miss.node, &it.reason, &it.remedy]));
        }
        writeln!(out, "\n{table}")?;
    }
    Ok(())
}
