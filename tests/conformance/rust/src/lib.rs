#[cfg(test)]
mod cases;
mod survey;

use std::collections::HashMap;
use std::time::Duration;

use berth_sdk::k8s::{LabelSelector, Labels};
use berth_sdk::pods::Selection;
use berth_sdk::{
    BatchFilter, BatchScore, Candidate, Eviction, Node, Nodes, Normalize, ObjectRef, Plugin, Pod,
    PostBind, PostFilter, PreEnqueue, PreFilter, QueueSort, Rejection, Reservation, Reserve,
    Reserved, Result, Unreserve, Verdict, Verdicts, Victims, Wait, host, normalize, objects,
};
use serde::Deserialize;

const MAP: &str = "v1/ConfigMap";
const SEAT: &str = "metadata.annotations[example.com/seat]";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    label: String,
    seats: usize,
}

#[derive(Deserialize)]
struct Weights {
    data: HashMap<String, String>,
}

berth_sdk::export!(Policy: BatchFilter, BatchScore, Normalize, Reserve, Unreserve, QueueSort, PreEnqueue, Victims, PostFilter, PostBind);

impl Plugin for Policy {
    const READS: &[&str] = &[
        "pod:metadata",
        "pod:requests",
        "node:metadata",
        "node:allocatable",
        "node:requested",
        "cluster:pods",
        "objects:v1/ConfigMap",
        "time",
        "pod:spec",
        "pod:limits",
        "pod:nonZeroRequests",
        "node:spec.taints",
        "node:imageBytes",
        "node:lastPodAdded",
        "node:objects:v1/ConfigMap@data.node",
        "cluster:nominated",
    ];
}

impl BatchFilter for Policy {
    type State = Selection;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Selection>> {
        let match_labels = Labels(vec![(
            "app".into(),
            pod.label("app").unwrap_or_default().into(),
        )]);
        let siblings = Selection::new(
            pod.namespace(),
            LabelSelector {
                match_labels,
                ..Default::default()
            },
        );
        Ok(match pod.label("mode") {
            Some("skip") => PreFilter::Skip,
            Some("only") => PreFilter::Only(vec!["n1".into(), "n2".into()], siblings),
            Some("later") => PreFilter::Reject(
                Rejection::unresolvable("not yet, café").retry_at(host::now() + 60_000),
            ),
            Some("fail") => return Err("told to fail".into()),
            _ => PreFilter::Proceed(siblings),
        })
    }

    fn filter_batch(&self, siblings: &Selection, pod: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        match pod.label("mode") {
            Some("survey") => {
                return nodes
                    .iter()
                    .map(|node| Ok(Verdict::reject(survey::of(pod, node)?)))
                    .collect();
            }
            Some("undeclared") => _ = nodes.field("status.nodeInfo"),
            _ => {}
        }
        let verdict = |(node, siblings): (Node, u32)| match pod.label(&self.label) {
            Some(pool) if node.label(&self.label) != Some(pool) => {
                Verdict::Reject(Rejection::unresolvable("wrong pool"))
            }
            _ if node.free("cpu") < pod.request("cpu") => Verdict::reject("no room"),
            _ => Verdict::require(siblings < 2, "crowded"),
        };
        Ok(nodes
            .iter()
            .zip(nodes.count_pods(siblings))
            .map(verdict)
            .collect())
    }
}

impl BatchScore for Policy {
    type State = Weights;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Weights>> {
        let weights = objects::find(MAP, &[("metadata.name", "weights")])?.pop();
        Ok(weights.filter(|_| pod.annotation("unscored").is_none()))
    }

    fn score_batch(&self, weights: &Weights, pod: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        if pod.label("mode") == Some("unscorable") {
            return Err("no score".into());
        }
        let weight = |node: Node| weights.data.get(node.label(&self.label)?)?.parse().ok();
        Ok(nodes
            .iter()
            .map(|node| weight(node).unwrap_or(0.0) + node.free("cpu") as f64)
            .collect())
    }
}

impl Normalize for Policy {
    fn normalize(&self, scores: &mut [f64]) {
        normalize::stretch(scores);
    }
}

impl Reserve for Policy {
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved> {
        if node.pod_fields(SEAT).len() >= self.seats {
            return Ok(Reserved::Reject(Rejection::new("no seat")));
        }
        let taken: usize = Nodes::all()
            .iter()
            .map(|node| node.pod_fields(SEAT).len())
            .sum();
        let mut reservation =
            Reservation::default().annotate("example.com/seat", format!("{}/{taken}", node.name()));
        if pod.label("mode") == Some("ledger")
            && objects::get::<Weights>(MAP, "default", "ledger")?.is_some()
        {
            let ledger = ObjectRef::new(MAP, "default", "ledger");
            let wait = Wait::new(ledger.clone(), Duration::from_secs(60))
                .until("data.ready", None)
                .as_long_as("data.open", Some("yes"));
            reservation = reservation
                .write(ledger, &nested("data", "pod", pod.name()))
                .wait(wait);
        }
        Ok(Reserved::Accept(reservation))
    }
}

impl Unreserve for Policy {
    fn unreserve(&self, pod: &Pod, node: &str) {
        host::info(&format!("unreserved {} from {node}", pod.name()));
        if let Some(receipt) = receipt(pod) {
            objects::delete(&receipt);
        }
    }
}

impl QueueSort for Policy {
    fn queue_sort(&self, pod: &Pod) -> Result<Vec<f64>> {
        if pod.label("mode") == Some("fail") {
            return Err("no key".into());
        }
        Ok(vec![pod.label("rank").unwrap_or("0").parse()?])
    }
}

impl PreEnqueue for Policy {
    fn pre_enqueue(&self, pod: &Pod) -> Result<Verdict> {
        Ok(Verdict::require(
            pod.label("mode") != Some("held"),
            "held back",
        ))
    }
}

impl Victims for Policy {
    fn victims(&self, _: &Pod, _: Node, pods: &[Pod]) -> Result<Vec<Candidate>> {
        let candidate = |other: &Pod| Candidate {
            eviction: match other.label("eviction") {
                Some("allowed") => Eviction::Allowed,
                Some("forbidden") => Eviction::Forbidden,
                _ => Eviction::ByPriority,
            },
            cost: other.request("cpu") as f64,
            retry_at: None,
        };
        Ok(pods.iter().map(candidate).collect())
    }
}

impl PostFilter for Policy {
    fn post_filter(&self, pod: &Pod, rejected: &Nodes) -> Result<Option<String>> {
        Ok(receipt(pod).map(|receipt| {
            objects::patch(&receipt, &nested("data", "stuck", "yes"));
            format!("{} rejected", rejected.len())
        }))
    }
}

impl PostBind for Policy {
    fn post_bind(&self, pod: &Pod, node: &str) -> Result<()> {
        if let Some(receipt) = receipt(pod) {
            objects::create(&receipt, &nested("data", "node", node));
            let itself = ObjectRef::new("v1/Pod", pod.namespace(), pod.name());
            objects::patch_status(&itself, &nested("status", "message", "seated"));
        }
        Ok(())
    }
}

fn receipt(pod: &Pod) -> Option<ObjectRef> {
    (pod.label("mode") == Some("receipt")).then(|| ObjectRef::new(MAP, "default", pod.name()))
}

fn nested(outer: &str, inner: &str, value: &str) -> impl serde::Serialize {
    HashMap::from([(outer, HashMap::from([(inner, value)]))])
}
