//! A plugin for tests. It logs each call, and its configuration says how it behaves.

use berth_sdk::{
    BatchFilter, BatchScore, Node, Nodes, ObjectRef, Plugin, Pod, PreFilter, Rejection,
    Reservation, Reserve, Reserved, Result, Unreserve, Verdict, Verdicts, Wait, host, objects,
};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Probe {
    /// Declared beside the names of the pod and the node. Without any, it declares nothing.
    reads: Vec<String>,
    /// The only node that Filter passes.
    only: Option<String>,
    /// The node that scores 100.
    favourite: Option<String>,
    /// The nodes that Reserve refuses.
    refuses: Vec<String>,
    /// A label of the pod that PreFilter reads, and panics on if it is there.
    panics_on: Option<String>,
    /// Filter rejects every node before this time.
    opens_at: Option<i64>,
    /// A kind. Filter passes only while its object `default/gate` exists.
    gate: Option<String>,
    /// Reserve writes the node to the ConfigMap `default/ledger`, and waits for its `data.ready`.
    uses_ledger: bool,
    /// It writes `data.second` as well, in a write of its own.
    writes_twice: bool,
}

berth_sdk::export!(Probe: BatchFilter, BatchScore, Reserve, Unreserve);

impl Plugin for Probe {
    fn reads(&self) -> Vec<String> {
        let names = ["pod:metadata.name", "node:metadata.name"].map(String::from);
        names
            .into_iter()
            .filter(|_| !self.reads.is_empty())
            .chain(self.reads.clone())
            .collect()
    }
}

impl BatchFilter for Probe {
    type State = ();

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<()>> {
        host::debug(&format!("pre-filter {}", pod.name()));
        assert!(
            self.panics_on
                .as_ref()
                .is_none_or(|label| pod.label(label).is_none()),
            "poisoned"
        );
        if let Some(time) = self.opens_at.filter(|time| host::now() < *time) {
            return Ok(PreFilter::Reject(
                Rejection::new("too early").retry_at(time),
            ));
        }
        match &self.gate {
            Some(kind)
                if objects::get::<serde::de::IgnoredAny>(kind, "default", "gate")?.is_none() =>
            {
                Ok(PreFilter::Reject(Rejection::new("the gate is shut")))
            }
            _ => Ok(PreFilter::Proceed(())),
        }
    }

    fn filter_batch(&self, (): &(), _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        host::debug(&format!("filter {}", nodes.len()));
        let passes = |node: Node| self.only.as_ref().is_none_or(|only| node.name() == only);
        Ok(nodes
            .iter()
            .map(|node| Verdict::require(passes(node), "node(s) were not the chosen one"))
            .collect())
    }
}

impl BatchScore for Probe {
    type State = ();

    fn pre_score(&self, pod: &Pod) -> Result<Option<()>> {
        host::debug(&format!("pre-score {}", pod.name()));
        Ok(Some(()))
    }

    fn score_batch(&self, (): &(), _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        host::debug(&format!("score {}", nodes.len()));
        Ok(nodes
            .iter()
            .map(|node| {
                if self.favourite.as_deref() == Some(node.name()) {
                    100.0
                } else {
                    0.0
                }
            })
            .collect())
    }
}

impl Reserve for Probe {
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved> {
        if self.refuses.iter().any(|name| name == node.name()) {
            return Ok(Reserved::Reject(Rejection::new("node(s) were refused")));
        }
        host::debug(&format!("reserve {} {}", pod.name(), node.name()));
        let mut reservation = Reservation::default().annotate("example.com/probe", node.name());
        if self.uses_ledger {
            let ledger = ObjectRef::new("v1/ConfigMap", "default", "ledger");
            reservation = reservation
                .write(
                    ledger.clone(),
                    &serde_json::json!({"data": {"node": node.name()}}),
                )
                .wait(
                    Wait::new(ledger, std::time::Duration::from_secs(60)).until("data.ready", None),
                );
        }
        if self.writes_twice {
            let ledger = ObjectRef::new("v1/ConfigMap", "default", "ledger");
            reservation =
                reservation.write(ledger, &serde_json::json!({"data": {"second": "yes"}}));
        }
        Ok(Reserved::Accept(reservation))
    }
}

impl Unreserve for Probe {
    fn unreserve(&self, pod: &Pod, node: &str) {
        host::debug(&format!("unreserve {} {node}", pod.name()));
    }
}
