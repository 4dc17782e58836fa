//! The `SchedulingSuccess` record that each placement logs. Its fields are those of Vela's.

use std::time::{Duration, Instant};

use berth_cluster::Name;
use jiff::Timestamp;

use super::candidates::Selection;
use super::queued_pod::QueuedPod;
use super::sample::ClusterSample;
use crate::wire::{Timings, millis};

/// The counts and times of an attempt so far.
#[derive(Clone, Copy)]
pub struct Progress {
    sampled_nodes: usize,
    feasible_nodes: usize,
    candidates: usize,
    refusals: usize,
    /// Earlier attempts count as time in the queue.
    queue_time: Duration,
    started: Instant,
    /// When the samples were in, counted from `started`.
    sampled: Duration,
    /// When the candidates were chosen, counted from `started`.
    selected: Duration,
}

/// An attempt that has placed its pod.
pub struct Success {
    pub cluster: Name,
    pub node: Name,
    progress: Progress,
    /// When the commit ended, counted from the attempt's start.
    committed: Duration,
    agent: Timings,
}

impl Progress {
    pub fn start(queued: &QueuedPod) -> Self {
        let since_accepted = Timestamp::now().duration_since(queued.record.accepted_at);
        Self {
            sampled_nodes: 0,
            feasible_nodes: 0,
            candidates: 0,
            refusals: 0,
            queue_time: since_accepted.try_into().unwrap_or_default(),
            started: Instant::now(),
            sampled: Duration::ZERO,
            selected: Duration::ZERO,
        }
    }

    pub fn sampled(&mut self, samples: &[ClusterSample]) {
        for group in samples.iter().flat_map(|sample| &sample.groups) {
            self.sampled_nodes = self.sampled_nodes.saturating_add(group.count);
        }
        self.sampled = self.started.elapsed();
    }

    pub fn selected(&mut self, selection: &Selection) {
        self.feasible_nodes = self.feasible_nodes.saturating_add(selection.feasible);
        self.candidates += selection.candidates.len();
        self.selected = self.started.elapsed();
    }

    pub fn refused(&mut self) {
        self.refusals += 1;
    }

    pub fn placed(self, cluster: Name, node: Name, agent: Timings) -> Success {
        Success {
            cluster,
            node,
            progress: self,
            committed: self.started.elapsed(),
            agent,
        }
    }
}

impl Success {
    pub fn log(&self, queued: &QueuedPod) {
        let progress = &self.progress;
        tracing::info!(
            pod = %queued,
            cluster = &*self.cluster,
            targetNode = &*self.node,
            unixTimestampMs = Timestamp::now().as_millisecond(),
            sampledNodes = progress.sampled_nodes,
            eligibleNodes = progress.feasible_nodes,
            multiBindCandidates = progress.candidates,
            queueTimeMs = millis(progress.queue_time),
            samplingDurationMs = millis(progress.sampled),
            pipelineDurationMs = millis(progress.selected - progress.sampled),
            commitDurationMs = millis(self.committed - progress.selected),
            e2eDurationMs = millis(self.committed),
            agentQueueTimeMs = self.agent.queue_time,
            agentNodeLockTimeMs = self.agent.node_lock_time,
            agentFetchNodeInfoMs = self.agent.fetch_node_info,
            agentBindingPipelineMs = self.agent.binding_pipeline,
            agentCreatePodMs = self.agent.create_pod,
            agentCreateBindingMs = self.agent.create_binding,
            agentCommitDecisionMs = self.agent.commit_decision,
            commitRetries = progress.refusals,
            "SchedulingSuccess"
        );
    }
}
