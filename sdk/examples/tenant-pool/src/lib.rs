use berth_sdk::{Filter, Node, Plugin, Pod, Verdict};

/// Keeps each tenant's pods on that tenant's nodes.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Tenant {
    label: String,
}

impl Plugin for Tenant {
    const READS: &[&str] = &["pod:metadata.labels", "node:metadata.labels"];
}

impl Filter for Tenant {
    fn filter(&self, pod: &Pod, node: Node) -> Verdict {
        Verdict::require(
            node.label(&self.label) == pod.label(&self.label),
            "node(s) had another tenant",
        )
    }
}

berth_sdk::export!(Tenant: Filter);

#[test]
fn a_pod_passes_only_its_own_tenants_nodes() {
    use berth_sdk::testing::{Cluster, json, labelled};

    let of = |tenant: &str| labelled(json!({"tenant": tenant}));
    let mut cluster = Cluster::new().node("a", of("red")).node("b", of("blue"));
    let verdicts = cluster.filter(
        &Tenant {
            label: "tenant".into(),
        },
        of("red"),
    );
    assert_eq!(verdicts, ["pass", "node(s) had another tenant"]);
}
