use std::collections::HashMap;
use std::time::Duration;

use berth_sdk::k8s::{LabelSelector, Labels};
use berth_sdk::pods::Selection;
use berth_sdk::{
    BatchFilter, BatchScore, Node, Nodes, Normalize, ObjectRef, Plugin, Pod, PreFilter, Rejection,
    Reservation, Reserve, Reserved, Result, Unreserve, Verdict, Verdicts, Wait, host, normalize,
    objects,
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

berth_sdk::export!(Policy: BatchFilter, BatchScore, Normalize, Reserve, Unreserve);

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

    fn score_batch(&self, weights: &Weights, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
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
                .write(
                    ledger,
                    &HashMap::from([("data", HashMap::from([("pod", pod.name())]))]),
                )
                .wait(wait);
        }
        Ok(Reserved::Accept(reservation))
    }
}

impl Unreserve for Policy {
    fn unreserve(&self, pod: &Pod, node: &str) {
        host::info(&format!("unreserved {} from {node}", pod.name()));
    }
}
