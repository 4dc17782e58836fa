//! `berth explain`: shows each plugin's verdict on a pod, and places nothing.
//!
//! The pods come from manifests, or one comes from a live cluster. Either way a simulator judges
//! them.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use berth_cluster::{Kind, Name, Node, Object, Pod, Unavailable};
use berth_kube::Reader;
use berth_pipeline::{Change, Device, Event, Explanation, NodeVerdict, Shortage, Verdict};
use berth_preview::{PluginFailures, Survey};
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

/// All that is shown of one pod. It serialises as an element of the output of `-o json`.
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
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    devices: &'a [Device],
    #[serde(rename = "deviceRequests", skip_serializing_if = "Vec::is_empty")]
    shortages: Vec<Shortage>,
    /// The node that a live pod is on now.
    #[serde(skip_serializing_if = "Option::is_none")]
    bound_to: Option<Name>,
    #[serde(skip_serializing_if = "PluginFailures::is_empty")]
    plugin_failures: PluginFailures,
    nodes: &'a [NodeVerdict],
    #[serde(flatten)]
    survey: Option<Survey>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (offline, bound_to) = match &args.pod {
        Some(pod) => args.read_live(pod)?,
        None => {
            let (_, policy, manifests) = args.input.load()?;
            (args.input.start(policy, manifests)?, None)
        }
    };
    let mut simulator = offline.simulator;
    // A member's outcome depends on the others of its gang.
    for pod in offline.pending.iter().filter(|pod| pod.group.is_some()) {
        simulator.apply(Event::Pod(Change::Applied(pod.clone())), offline.now);
    }
    let is_live = args.pod.is_some();
    let is_json = args.input.output == Format::Json;
    if offline.pending.is_empty() {
        return output::print(if is_json {
            "[]"
        } else {
            "The input has no pending pods."
        });
    }
    // The verdicts for every pod and node can take gigabytes, so each pod's are printed at once.
    output::with_stdout(|out| {
        for (position, pod) in offline.pending.iter().enumerate() {
            let explanation = simulator.explain(pod);
            let plugin_failures = PluginFailures::take(&mut simulator);
            let survey =
                (is_live || explanation.node.is_none()).then(|| Survey::of(&mut simulator, pod));
            let lacks_devices = explanation.node.is_none() && simulator.needs_devices(pod);
            let shortages = if lacks_devices {
                simulator.shortages(pod)
            } else {
                Vec::new()
            };
            // The survey reports its own failures.
            simulator.take_failures();
            let item = Item {
                plugin_failures,
                bound_to: bound_to.clone(),
                survey,
                shortages,
                ..Item::new(pod, &explanation)
            };
            if is_json {
                out.write_all(if position == 0 { b"[" } else { b",\n" })?;
                out.write_all(&serde_json::to_vec(&item)?)?;
            } else {
                item.write_tables(out)?;
            }
        }
        if is_json {
            writeln!(out, "]")?;
        }
        Ok(())
    })
}

impl Args {
    /// The cluster with this pod as the only pending one, and the node that it is on now.
    fn read_live(&self, pod: &str) -> anyhow::Result<(Offline, Option<Name>)> {
        let (loader, mut policy) = self.input.policy.load()?;
        let reader = Reader::connect(
            self.kubeconfig
                .as_deref()
                .or(loader.config().kubeconfig.as_deref()),
        )?;
        policy.kubernetes = policy.kubernetes.or_else(|| reader.version());
        let own_namespace = self.namespace.as_deref().unwrap_or(reader.namespace());
        let (namespace, name) = match pod.split_once('/') {
            Some(("pod" | "pods", name)) => (own_namespace, name),
            split => split.unwrap_or((own_namespace, pod)),
        };
        let mut pods = reader.list(&Kind::pod(), Pod::salvage)?;
        let position = pods
            .iter()
            .position(|pod| (&*pod.namespace, &*pod.name) == (namespace, name));
        let position =
            position.with_context(|| format!("there is no unfinished pod {namespace}/{name}"))?;
        let pod = pods.remove(position);
        let nodes = reader.list(&Kind::node(), |json| {
            Node::parse(json).ok().or_else(|| Node::salvage(json))
        })?;
        let data_sources = policy.data_sources.clone();
        let has_claims = pod.field("spec.resourceClaims").is_some();
        let objects = |kind: &Kind| match data_sources.iter().find(|source| source.kind == *kind) {
            Some(source) => Ok(reader
                .poll(source)
                .iter()
                .filter_map(|json| Object::parse(json).ok())
                .collect()),
            None => match reader.list(kind, |json| Object::parse(json).ok()) {
                Err(error) if kind.is_about_devices() && !has_claims => {
                    tracing::warn!("{error:#}; devices are left out");
                    Ok(Vec::new())
                }
                Err(error) if kind.is_pod_group() && pod.group.is_none() => {
                    tracing::warn!("{error:#}; gangs are left out");
                    Ok(Vec::new())
                }
                listed => listed,
            },
        };
        let mut offline = self.input.start_with(policy, nodes, pods, objects)?;
        let profiles = offline.simulator.core().profiles();
        if !profiles.scheduler_names().contains(&pod.scheduler_name) {
            tracing::warn!(
                "{pod} is for the scheduler {}; this is how Berth would judge it",
                pod.scheduler_name
            );
        }
        for kind in offline.simulator.core().watched_kinds() {
            if kind.is_pod_group() && reader.lacks(&kind) {
                offline
                    .simulator
                    .apply(Event::Unavailable(kind, Unavailable::Absent), offline.now);
            }
        }
        // Other pending pods matter only if they are of its gang, or if room is kept for them.
        for other in offline.pending.drain(..) {
            if other.nominated_node.is_some() || (other.group.is_some() && other.group == pod.group)
            {
                let event = Event::Pod(Change::Applied(other));
                offline.simulator.apply(event, offline.now);
            }
        }
        if pod.node_name.is_some() {
            offline.simulator.release_devices(&pod);
        }
        offline.pending.push(pod.unbound()?);
        Ok((offline, pod.node_name))
    }
}

impl<'a> Item<'a> {
    fn new(pod: &Pod, explanation: &'a Explanation) -> Self {
        let Explanation {
            node,
            message,
            nodes,
            preemption,
            devices,
        } = explanation;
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
            devices,
            shortages: Vec::new(),
            bound_to: None,
            plugin_failures: PluginFailures::default(),
            nodes,
            survey: None,
        }
    }

    fn write_tables(&self, out: &mut dyn Write) -> io::Result<()> {
        for line in self.summary() {
            writeln!(out, "{}", escape(&line))?;
        }
        self.write_devices(out)?;
        self.write_feasible(out)?;
        self.write_rejected(out)?;
        if let Some(survey) = &self.survey {
            write_filters(survey, out)?;
            write_nearest_misses(survey, out)?;
        }
        writeln!(out)
    }

    fn summary(&self) -> Vec<String> {
        let pod = &self.pod;
        let mut lines = Vec::new();
        if let Some(node) = &self.bound_to {
            lines.push(format!("{pod} is on {node}. If it were pending now:"));
        }
        lines.push(match self.node {
            Some(node) => format!("{pod} goes to {node}."),
            None => format!("{pod} stays pending: {}", self.message.unwrap_or_default()),
        });
        if let Some(node) = self.nominated_node {
            let victims = self.victims.join(", ");
            lines.push(format!("It would preempt {victims} on {node}."));
        }
        lines.extend(self.plugin_failures.sentences());
        lines
    }

    /// The devices that the pod gets, or else how many nodes could meet each of its requests.
    fn write_devices(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.devices.is_empty() {
            let mut table = output::table(["CLAIM", "REQUEST", "DEVICE"]);
            for device in self.devices {
                table.add_row([&device.claim, &device.request, &device.to_string()]);
            }
            writeln!(out, "\n{table}")?;
        }
        if !self.shortages.is_empty() {
            let mut table =
                output::table(["DEVICES WANTED", "NODES THAT HAVE THEM"]).align_right(1..2);
            for shortage in &self.shortages {
                table.add_row([shortage.to_string(), shortage.nodes.to_string()]);
            }
            writeln!(out, "\n{table}")?;
        }
        Ok(())
    }

    /// The best nodes, with each plugin's score.
    fn write_feasible(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut feasible = Vec::new();
        for NodeVerdict { name, verdict } in self.nodes {
            if let Verdict::Feasible { scores, total } = verdict {
                feasible.push((&**name, scores, *total));
            }
        }
        // Among nodes that tie, the chosen one comes first.
        let is_chosen = |name: &str| self.node == Some(name);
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
    fn write_rejected(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut rejected = IndexMap::<_, Vec<&str>>::new();
        for NodeVerdict { name, verdict } in self.nodes {
            if let Verdict::Rejected { by, reasons } = verdict {
                rejected.entry((&**by, reasons)).or_default().push(name);
            }
        }
        if rejected.is_empty() {
            return Ok(());
        }
        let mut table = output::table(["NODES", "REJECTED BY", "REASONS"]);
        for ((plugin, reasons), names) in rejected {
            let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
            let mut nodes = shown.join(", ");
            if !rest.is_empty() {
                nodes += &format!(" and {} more", rest.len());
            }
            table.add_row([&nodes, plugin, &reasons.join(", ")]);
        }
        writeln!(out, "\n{table}")
    }
}

/// Each Filter's verdict on its own. Those that pass every node come last.
fn write_filters(survey: &Survey, out: &mut dyn Write) -> io::Result<()> {
    let mut table = output::table(["FILTER", "VERDICT"]);
    let filters = survey.filters.iter();
    let (passing, others): (Vec<_>, Vec<_>) =
        filters.partition(|it| it.rejects == 0 && it.failure.is_none());
    for filter in others {
        let verdict = match &filter.failure {
            Some(cause) => format!("fails: {cause}"),
            None => format!(
                "rejects {}; without it, {} more would fit",
                filter.rejects, filter.alone_rejects
            ),
        };
        table.add_row([&*filter.plugin, &verdict]);
    }
    for filter in passing {
        table.add_row([&*filter.plugin, "passes every node"]);
    }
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
