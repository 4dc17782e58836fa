//! The bodies that pass between a scheduler and an agent, as `docs/rest-api.md` describes them.
//!
//! They are those of Vela, the Polaris scheduler. All that Berth adds stands under the key `berth`,
//! which Vela ignores. A sample has two forms: Vela's is [`plain`], and Berth's is [`compact`].

pub mod compact;
mod envelope;
pub mod plain;

pub use envelope::{Envelope, InvalidRequest};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Has the agent create a pod, and bind it to a given node.
pub const COMMIT_ROUTE: &str = "agent/scheduling-decision";
/// Asks how a commit ended, and makes sure that it cannot land later.
pub const SETTLE_ROUTE: &str = "agent/settle";
/// How many requests for samples may travel together.
pub const MAX_BATCH_LEN: usize = 64;
/// Starts the message of a commit that left nothing behind.
pub const COMMIT_FAILED: &str = "SchedulingDecisionCommitFailed";

/// Asks for nodes that fit a pod.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SampleRequest<'a> {
    pub pod_info: PodInfo<'a>,
    /// The share of the cluster's nodes, in hundredths of a percent.
    pub nodes_to_sample_bp: u32,
    pub berth: &'a compact::SampleOptions,
}

/// A pod, and how many of its attempts have failed.
#[derive(Serialize)]
pub struct PodInfo<'a> {
    pub pod: &'a RawValue,
    #[serde(rename = "SchedulingRetryCount")]
    pub retries: u32,
}

/// The body of a commit, and of the request to settle one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SchedulingDecision<'a> {
    pub pod: &'a RawValue,
    pub node_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub berth: Option<DecisionExtension>,
}

/// What a Berth scheduler adds to a commit.
#[derive(Serialize, Deserialize)]
pub struct DecisionExtension {
    /// From the sample that the node was in.
    pub ticket: String,
}

/// The answer to a commit that has succeeded, at least so far.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Committed {
    pub namespace: String,
    pub pod_name: String,
    pub node_name: String,
    pub timings: Option<Timings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub berth: Option<CommittedExtension>,
}

/// What a Berth agent adds to its answer, if the commit had a ticket.
#[derive(Serialize, Deserialize)]
pub struct CommittedExtension {
    /// The write is yet to come, and settling tells how it went.
    pub provisional: bool,
}

/// How long each step of a commit took at the agent, in milliseconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Timings {
    pub queue_time: i64,
    pub node_lock_time: i64,
    pub fetch_node_info: i64,
    pub binding_pipeline: i64,
    pub commit_decision: i64,
    pub create_pod: i64,
    pub create_binding: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(
    tag = "state",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
/// How a commit ended.
pub enum Settled {
    Committed {
        node_name: String,
    },
    /// It has not landed, and never will.
    Aborted {
        /// Why, if it was tried.
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        /// The cluster refused the pod, so another node would not help.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        rejected: bool,
    },
}

/// A duration in the unit of [`Timings`].
pub fn millis(duration: std::time::Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
