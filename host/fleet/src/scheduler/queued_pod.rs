//! A pod that the scheduler has yet to place, as its task knows it.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use berth_cluster::Pod;
use jiff::Timestamp;

use super::priority_semaphore::QueueOrder;
use super::store::Accepted;
use crate::random::unique_number;
use crate::submission::{InvalidPod, PodKey, Submission};

/// One submission of a pod. A later one of the same name is another `QueuedPod`.
pub struct QueuedPod {
    pub key: PodKey,
    /// What is stored, and sent in a commit.
    pub record: Arc<Accepted>,
    /// What plugins see. Its UID is the digest of the submission.
    pub pod: Arc<Pod>,
}

impl QueuedPod {
    /// Reads what a client has just submitted.
    pub fn submitted(body: &[u8]) -> Result<Self, InvalidPod> {
        let mut submission = Submission::parse(body)?;
        if !submission.has_name()
            && let Some(prefix) = submission.name_prefix()
        {
            // Longer than an API server's suffix, since a clash here replaces a pod.
            let name = format!("{prefix}{:012x}", unique_number() >> 16);
            submission.set_name(&name);
        }
        let key = submission.validate()?;
        let record = Accepted {
            pod: submission.to_json()?,
            digest: submission.digest(),
            accepted_at: Timestamp::now(),
        };
        Self::new(key, record, submission)
    }

    /// Reads what an earlier run has stored.
    pub fn restored(key: PodKey, record: Accepted) -> Result<Self, InvalidPod> {
        let submission = Submission::parse(record.pod.get().as_bytes())?;
        Self::new(key, record, submission)
    }

    fn new(key: PodKey, record: Accepted, submission: Submission) -> Result<Self, InvalidPod> {
        let pod = submission.into_pod(Some(&record.digest))?;
        Ok(Self {
            key,
            record: Arc::new(record),
            pod: Arc::new(pod),
        })
    }

    /// Its place in the queue, as kube-scheduler's PrioritySort would give it.
    pub fn order(&self) -> QueueOrder {
        let created = self.pod.created().unwrap_or(self.record.accepted_at);
        (Reverse(self.pod.priority), created)
    }
}

/// For logs. The names are escaped, since no API server has checked them.
impl fmt::Display for QueuedPod {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let namespace = self.key.namespace.escape_debug();
        let name = self.key.name.escape_debug();
        write!(formatter, "{namespace}/{name}")
    }
}
