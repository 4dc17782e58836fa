//! Vela's `SchedulingSuccess` record, filled in as an attempt goes.

use std::time::{Duration, Instant};

use berth_cluster::Name;
use jiff::Timestamp;

use super::book::Job;
use super::sampling::Offer;
use super::shortlist::Shortlist;
use crate::wire::{Timings, millis};

pub struct Success {
    pub cluster: Name,
    pub node: Name,
    pub refusals: usize,
    sampled_nodes: usize,
    eligible_nodes: usize,
    candidates: usize,
    /// Earlier attempts count as time in the queue.
    queued: Duration,
    started: Instant,
    /// Since the start.
    sampled: Duration,
    decided: Duration,
    committed: Duration,
    agent: Timings,
}

impl Success {
    pub fn starting(job: &Job) -> Self {
        let (cluster, node, refusals, sampled_nodes, eligible_nodes, candidates) =
            Default::default();
        let (sampled, decided, committed, agent) = Default::default();
        let queued = Timestamp::now()
            .duration_since(job.record.accepted_at)
            .try_into()
            .unwrap_or_default();
        let started = Instant::now();
        Self {
            cluster,
            node,
            refusals,
            sampled_nodes,
            eligible_nodes,
            candidates,
            queued,
            started,
            sampled,
            decided,
            committed,
            agent,
        }
    }

    pub fn sampled(&mut self, offers: &[Offer]) {
        let counts = offers
            .iter()
            .flat_map(|offer| &offer.groups)
            .map(|group| group.count);
        self.sampled_nodes = counts.fold(self.sampled_nodes, usize::saturating_add);
        self.sampled = self.started.elapsed();
    }

    pub fn decided(&mut self, shortlist: &Shortlist) {
        self.eligible_nodes = self.eligible_nodes.saturating_add(shortlist.eligible);
        self.candidates += shortlist.candidates.len();
        self.decided = self.started.elapsed();
    }

    pub fn placed(self, cluster: Name, node: Name, agent: Timings) -> Self {
        Self {
            cluster,
            node,
            agent,
            committed: self.started.elapsed(),
            ..self
        }
    }

    pub fn log(&self, job: &Job) {
        tracing::info!(
            pod = %job,
            cluster = &*self.cluster,
            targetNode = &*self.node,
            unixTimestampMs = Timestamp::now().as_millisecond(),
            sampledNodes = self.sampled_nodes,
            eligibleNodes = self.eligible_nodes,
            multiBindCandidates = self.candidates,
            queueTimeMs = millis(self.queued),
            samplingDurationMs = millis(self.sampled),
            pipelineDurationMs = millis(self.decided - self.sampled),
            commitDurationMs = millis(self.committed - self.decided),
            e2eDurationMs = millis(self.committed),
            agentQueueTimeMs = self.agent.queue_time,
            agentNodeLockTimeMs = self.agent.node_lock_time,
            agentFetchNodeInfoMs = self.agent.fetch_node_info,
            agentBindingPipelineMs = self.agent.binding_pipeline,
            agentCreatePodMs = self.agent.create_pod,
            agentCreateBindingMs = self.agent.create_binding,
            agentCommitDecisionMs = self.agent.commit_decision,
            commitRetries = self.refusals,
            "SchedulingSuccess"
        );
    }
}
