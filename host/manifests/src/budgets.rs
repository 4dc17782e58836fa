//! PodDisruptionBudgets: the pods that each covers, and the status that its controller would give it.

use berth_cluster::{Pod, Selector};
use serde::Deserialize;
use serde_json::json;

use crate::controllers::Count;
use crate::error::Error;
use crate::inventory::{Inventory, Item};
use crate::pod_index::PodIndex;

const KIND: &str = "policy/v1/PodDisruptionBudget";

/// A budget, as the API for evictions sees it.
pub struct Budget<'a> {
    /// As `NAMESPACE/NAME`.
    pub name: String,
    pub pods: Vec<&'a Pod>,
    /// How many more of its ready pods may be evicted.
    pub allowed: usize,
    /// Whether its pods that are not ready may be evicted regardless.
    pub lets_unready_go: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<Selector>,
    min_available: Option<Count>,
    max_unavailable: Option<Count>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: Option<i32>,
}

/// `has_shrunk` says that pods have gone since the budgets' statuses were written.
pub fn all<'a>(
    inventory: &Inventory,
    pods: &'a [Pod],
    has_shrunk: bool,
) -> Result<Vec<Budget<'a>>, Error> {
    let index = index(pods);
    inventory
        .all(KIND)
        .map(|item| budget(item, &index, has_shrunk))
        .collect()
}

/// Gives a status to each budget that has none. Preemption would take it for one that allows nothing.
pub fn give_statuses(inventory: &mut Inventory, pods: &[Pod]) -> Result<(), Error> {
    let lacking = inventory
        .all(KIND)
        .filter(|it| !it.json.contains("\"disruptionsAllowed\""));
    let lacking: Vec<Item> = lacking.cloned().collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let index = index(pods);
    for item in lacking {
        let allowed = budget(&item, &index, false)?.allowed;
        inventory.put(item.patched(&json!({"status": {"disruptionsAllowed": allowed}}))?);
    }
    Ok(())
}

fn index(pods: &[Pod]) -> PodIndex<'_> {
    PodIndex::new(pods.iter().filter(|pod| !pod.finished && !pod.terminating))
}

fn budget<'a>(item: &Item, index: &PodIndex<'a>, has_shrunk: bool) -> Result<Budget<'a>, Error> {
    let Written { spec, status } = item.decode()?;
    let selected = spec
        .selector
        .map(|selector| index.select(&item.namespace, &selector));
    let pods = selected.unwrap_or_default();
    let healthy = pods.iter().filter(|pod| pod.is_ready()).count();
    let desired = match (spec.max_unavailable, spec.min_available) {
        (Some(most), _) => pods.len().saturating_sub(most.rounded_up(pods.len())),
        (None, fewest) => fewest.map_or(0, |it| it.rounded_up(pods.len())),
    };
    let counted = healthy.saturating_sub(desired);
    let stated = status
        .disruptions_allowed
        .map_or(counted, |it| it.max(0) as usize);
    Ok(Budget {
        name: format!("{}/{}", item.namespace, item.name),
        allowed: if has_shrunk {
            stated.min(counted)
        } else {
            stated
        },
        lets_unready_go: healthy >= desired || spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        pods,
    })
}
