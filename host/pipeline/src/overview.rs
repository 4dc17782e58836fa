//! A copy of what the live page shows, which any thread can read without the engine.

use std::collections::BTreeMap;

use berth_cluster::Name;
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// Bound and assumed pods.
    pub placed_pods: usize,
    pub pending_pods: usize,
    /// The commonest first. Rare ones may be left out.
    pub causes: Vec<PendingCause>,
    pub gang_count: usize,
    /// Those that wait come first. Some may be left out.
    pub gangs: Vec<GangState>,
    pub quotas: Vec<QuotaState>,
    /// Those that each node has amounts of.
    pub resources: Vec<String>,
    pub nodes: Vec<NodeState>,
}

/// The pending pods whose messages differ only in their numbers.
#[derive(Serialize)]
pub struct PendingCause {
    /// That of the pod which has waited longest.
    pub message: String,
    pub pods: usize,
    /// The pods that have waited longest.
    pub examples: Vec<String>,
}

#[derive(Serialize)]
pub struct GangState {
    pub name: String,
    /// None if its PodGroup is missing.
    pub minimum: Option<usize>,
    pub bound: usize,
    pub pending: usize,
    /// Why it waits.
    pub message: Option<String>,
}

/// An ElasticQuota. Amounts are in millicores for `cpu`, and in whole units otherwise.
#[derive(Serialize)]
pub struct QuotaState {
    pub namespace: Name,
    pub resources: BTreeMap<String, QuotaAmounts>,
}

#[derive(Default, Serialize)]
pub struct QuotaAmounts {
    pub used: i64,
    pub min: Option<i64>,
    pub max: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    pub name: Name,
    pub zone: String,
    pub is_cordoned: bool,
    /// For each of the overview's resources, what is requested and what is allocatable.
    pub amounts: Vec<[i64; 2]>,
}
