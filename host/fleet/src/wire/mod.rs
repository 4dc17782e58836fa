//! The bodies that pass between a scheduler and an agent.
//!
//! They are Vela's. All that Berth adds stands under the key `berth`, which Vela ignores.

pub mod compact;
pub mod plain;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const COMMIT: &str = "agent/scheduling-decision";
pub const SETTLE: &str = "agent/settle";
pub const MOST_IN_A_BATCH: usize = 64;
/// Starts the message of a commit that left nothing behind.
pub const COMMIT_FAILED: &str = "SchedulingDecisionCommitFailed";

/// An object whose keys match in any letter case, as they do in Go.
#[derive(Deserialize)]
pub struct Envelope<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Envelope<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, String> {
        serde_json::from_slice(json)
            .map_err(|error| format!("the body is not a JSON object: {error}"))
    }

    pub fn optional<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>, String> {
        let Some((_, json)) = self
            .0
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(key))
        else {
            return Ok(None);
        };
        serde_json::from_str(json.get()).map_err(|error| format!("{key}: {error}"))
    }

    pub fn required<T: Deserialize<'a>>(&self, key: &str) -> Result<T, String> {
        self.optional(key)?
            .ok_or_else(|| format!("{key}: it is required"))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SampleRequest<'a> {
    pub pod_info: PodInfo<'a>,
    pub nodes_to_sample_bp: u32,
    pub berth: &'a compact::Wanted,
}

#[derive(Serialize)]
pub struct PodInfo<'a> {
    pub pod: &'a RawValue,
    #[serde(rename = "SchedulingRetryCount")]
    pub retries: u32,
}

/// The body of a commit, and of the request to settle one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision<'a> {
    pub pod: &'a RawValue,
    pub node_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub berth: Option<Attempt>,
}

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    /// From the sample that the node was in.
    pub ticket: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Committed {
    pub namespace: String,
    pub pod_name: String,
    pub node_name: String,
    pub timings: Option<Timings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub berth: Option<Standing>,
}

#[derive(Serialize, Deserialize)]
pub struct Standing {
    /// The write is yet to come, and settling tells how it went.
    pub provisional: bool,
}

/// In milliseconds.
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

pub fn millis(duration: std::time::Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
