//! A plugin for tests of the points around Filter and Score, and of the facts that a quota needs.

use std::cell::RefCell;

use berth_sdk::pods::{self, Selection};
use berth_sdk::{
    BatchFilter, Candidate, Eviction, Node, Nodes, ObjectRef, Plugin, Pod, PostBind, PostFilter,
    PreEnqueue, PreFilter, QueueSort, Rejection, Reservation, Reserve, Reserved, Result, Score,
    Unreserve, Verdict, Verdicts, Victims, objects,
};
use serde::Deserialize;
use serde_json::{Value, json};

const MAP: &str = "v1/ConfigMap";
/// A ConfigMap closes the nodes that either of these fields names.
const CLOSURES: &str = "v1/ConfigMap@data.node|nodeSelector";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Warden {
    /// The millicores that a namespace's placed and nominated pods may request.
    quota: Option<i64>,
    /// The namespace that uses the least CPU goes first.
    is_fair: bool,
    /// Filter rejects the nodes that a ConfigMap closes.
    has_closures: bool,
    /// A node stays open with this many closures.
    spare: usize,
    /// PostFilter, Unreserve and PostBind ask for writes.
    writes: bool,
    /// What PreFilter leaves for Score and Reserve: the pod's label `favourite`.
    #[serde(skip)]
    favourite: RefCell<String>,
}

berth_sdk::export!(Warden: QueueSort, PreEnqueue, BatchFilter, Victims, PostFilter, Score, Reserve, Unreserve, PostBind);

impl Plugin for Warden {
    const READS: &[&str] = &[
        "pod:metadata.labels",
        "pod:metadata.namespace",
        "pod:requests",
        "node:metadata.name",
        "cluster:pods",
        "cluster:nominated",
        "objects:v1/ConfigMap",
        "node:objects:v1/ConfigMap@data.node|nodeSelector",
    ];
}

fn number(pod: &Pod, label: &str) -> Option<i64> {
    pod.label(label)?.parse().ok()
}

fn panic_if_told(pod: &Pod, point: &str) {
    assert!(pod.label("panic") != Some(point), "told to panic");
}

fn cpu_in_use(pod: &Pod) -> i64 {
    pods::requested(&Selection::of_namespaces([pod.namespace()]), &["cpu"])[0]
}

fn map(name: &str) -> ObjectRef {
    ObjectRef::new(MAP, "default", name)
}

impl QueueSort for Warden {
    fn queue_sort(&self, pod: &Pod) -> Result<Vec<f64>> {
        panic_if_told(pod, "queue-sort");
        let share = if self.is_fair { cpu_in_use(pod) } else { 0 };
        Ok(vec![share as f64, number(pod, "rank").unwrap_or(0) as f64])
    }
}

impl PreEnqueue for Warden {
    fn pre_enqueue(&self, pod: &Pod) -> Result<Verdict> {
        panic_if_told(pod, "pre-enqueue");
        let Some(name) = pod.label("needs") else {
            return Ok(Verdict::Pass);
        };
        let exists = objects::get::<Value>(MAP, "default", name)?.is_some();
        Ok(Verdict::require(exists, format!("{name} is missing")))
    }
}

impl BatchFilter for Warden {
    type State = ();

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<()>> {
        self.favourite
            .replace(pod.label("favourite").unwrap_or_default().into());
        let Some(quota) = self.quota else {
            return Ok(PreFilter::Proceed(()));
        };
        let nominees = pods::nominated();
        let own = nominees
            .iter()
            .filter(|it| it.namespace() == pod.namespace());
        let promised: i64 = own.map(|it| it.request("cpu")).sum();
        if cpu_in_use(pod) + promised + pod.request("cpu") > quota {
            return Ok(PreFilter::Reject(Rejection::unresolvable("over quota")));
        }
        Ok(PreFilter::Proceed(()))
    }

    fn filter_batch(&self, (): &(), _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        if !self.has_closures {
            return Ok(Verdicts::passing(nodes.len()));
        }
        let closures = nodes.objects(CLOSURES, &["metadata.name"]);
        let verdict = |position| {
            let rows: Vec<Value> = serde_json::from_str(closures.get(position).unwrap_or("[]"))?;
            Ok(Verdict::require(
                rows.len() <= self.spare,
                "node(s) were closed",
            ))
        };
        (0..nodes.len()).map(verdict).collect()
    }
}

impl Victims for Warden {
    fn victims(&self, pod: &Pod, _: Node, pods: &[Pod]) -> Result<Vec<Candidate>> {
        panic_if_told(pod, "victims");
        let candidate = |other: &Pod| Candidate {
            eviction: match other.label("eviction") {
                Some("allowed") => Eviction::Allowed,
                Some("forbidden") => Eviction::Forbidden,
                _ => Eviction::ByPriority,
            },
            cost: number(other, "cost").unwrap_or(0) as f64,
            retry_at: None,
        };
        Ok(pods.iter().map(candidate).collect())
    }
}

impl PostFilter for Warden {
    fn post_filter(&self, pod: &Pod, rejected: &Nodes) -> Result<Option<String>> {
        let closure = pod.label("reopens").unwrap_or("closure");
        if !self.writes || objects::get::<Value>(MAP, "default", closure)?.is_none() {
            return Ok(None);
        }
        objects::delete(&map(closure));
        Ok(Some(format!("Reopening {} node(s).", rejected.len())))
    }
}

impl Score for Warden {
    fn score(&self, pod: &Pod, node: Node) -> f64 {
        panic_if_told(pod, "score");
        if node.name() == *self.favourite.borrow() {
            100.0
        } else {
            0.0
        }
    }
}

impl Reserve for Warden {
    fn reserve(&self, _: &Pod, _: Node) -> Result<Reserved> {
        let favourite = self.favourite.borrow().clone();
        let mut reservation = Reservation::default();
        if !favourite.is_empty() {
            reservation = reservation.annotate("example.com/favourite", favourite);
        }
        Ok(Reserved::Accept(reservation))
    }
}

impl Unreserve for Warden {
    fn unreserve(&self, _: &Pod, node: &str) {
        if self.writes {
            objects::create(&map(&format!("left-{node}")), &json!({}));
        }
    }
}

impl PostBind for Warden {
    /// Counts the bound pods, which comes out right only if no write is lost or doubled.
    fn post_bind(&self, _: &Pod, _: &str) -> Result<()> {
        if !self.writes {
            return Ok(());
        }
        let tally = objects::get::<Value>(MAP, "default", "tally")?.unwrap_or_default();
        let count: u32 = tally["data"]["count"].as_str().unwrap_or("0").parse()?;
        objects::patch(
            &map("tally"),
            &json!({"data": {"count": (count + 1).to_string()}}),
        );
        Ok(())
    }
}
