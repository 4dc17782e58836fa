//! Reads the body of a commit, which is also that of a request to settle one.

use std::sync::Arc;

use berth_cluster::{Name, Pod};
use berth_config::AGENT_SCHEDULER_NAME;
use serde_json::value::RawValue;

use crate::random::unique_number;
use crate::submission::{PodKey, Submission, annotation, digest_of};
use crate::wire::{DecisionExtension, Envelope, InvalidRequest};

/// The annotation that names the commit which created a pod.
const TICKET_ANNOTATION: &str = "berth.dev/ticket";

/// A scheduler's request to create a pod and bind it to a node.
pub struct CommitRequest {
    pub key: PodKey,
    pub node: Name,
    /// Vela's scheduler sends none.
    pub ticket: Option<String>,
    /// Holds the pod's room in the engine until the pod exists. It has a made-up UID.
    pub stand_in: Arc<Pod>,
    /// The object to create.
    pub manifest: Submission,
    digest: String,
}

impl CommitRequest {
    pub fn parse(body: &[u8]) -> Result<Self, InvalidRequest> {
        let envelope = Envelope::parse(body)?;
        let pod: &RawValue = envelope.required("pod")?;
        let pod = Submission::parse(pod.get().as_bytes())?;
        let extension: Option<DecisionExtension> = envelope.optional("berth")?;
        let ticket = extension.map(|extension| extension.ticket);
        let node = envelope.required("nodeName")?;

        let key = pod.validate()?;
        let digest = pod.digest();
        let mut manifest = pod.into_manifest(AGENT_SCHEDULER_NAME, &digest);
        if let Some(ticket) = &ticket {
            manifest.annotate(TICKET_ANNOTATION, ticket);
        }
        let uid = format!("stand-in-{:016x}", unique_number());
        let stand_in = Arc::new(manifest.clone().into_pod(Some(&uid))?);
        Ok(Self {
            key,
            node,
            ticket,
            stand_in,
            manifest,
            digest,
        })
    }

    /// Whether this pod was created from the same submission, by any commit.
    pub fn has_same_submission(&self, pod: &Pod) -> bool {
        digest_of(pod).as_ref() == Some(&self.digest)
    }

    /// Whether this pod was created with this request's ticket.
    pub fn has_same_ticket(&self, pod: &Pod) -> bool {
        self.ticket.is_some() && annotation(pod, TICKET_ANNOTATION) == self.ticket
    }
}
