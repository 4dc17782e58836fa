//! Why a commit did not bind its pod, and what a scheduler may conclude from that.

use berth_pipeline::CommitError;

use crate::submission::PodKey;

/// The step at which a commit failed.
#[derive(Debug, thiserror::Error)]
pub enum CommitFailure {
    #[error("the ticket is spent or has expired")]
    TicketSpent,
    /// The node failed a check, or a Reserve plugin refused it.
    #[error(transparent)]
    Engine(#[from] CommitError),
    /// The engine gave the reservation up, and reported this message.
    #[error("{0}")]
    Abandoned(String),
    #[error("the name {0} is taken")]
    NameTaken(PodKey),
    #[error("the pod was not created: {0}")]
    NotCreated(berth_kube::Error),
    #[error("the created pod did not appear in the watch")]
    NotInWatch,
    #[error("the pod changed before it was bound")]
    Superseded,
    #[error("the binding was refused: {0}")]
    BindingRefused(String),
    #[error("the cluster does not say whether the pod exists: {0}")]
    Unresolved(berth_kube::Error),
}

/// What a failure means for the pod.
#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// Nothing was placed, and another node may do.
    Conflict,
    /// Nothing was placed, because the cluster does not take this pod.
    Rejected,
    /// The pod may or may not be placed.
    Unknown,
}

/// What is kept of a failure, for whoever settles the commit.
#[derive(Clone)]
pub struct FailureSummary {
    pub kind: FailureKind,
    pub message: String,
}

impl CommitFailure {
    pub fn kind(&self) -> FailureKind {
        match self {
            Self::TicketSpent
            | Self::Engine(_)
            | Self::Abandoned(_)
            | Self::NotInWatch
            | Self::Superseded => FailureKind::Conflict,
            Self::NameTaken(_) | Self::NotCreated(_) | Self::BindingRefused(_) => {
                FailureKind::Rejected
            }
            Self::Unresolved(_) => FailureKind::Unknown,
        }
    }

    /// After how many refusals in a row this one counts as final. None if room is all that it lacks.
    pub fn refusals_allowed(&self) -> Option<u32> {
        // About half a minute, which lets a new namespace get its service account.
        const FEW: u32 = 8;
        // About ten minutes, since a namesake may be slow to terminate.
        const MANY: u32 = 26;
        match self {
            Self::NameTaken(_) => Some(MANY),
            Self::BindingRefused(_) => Some(FEW),
            Self::NotCreated(error) if error.to_string().contains("exceeded quota") => None,
            Self::NotCreated(error) => error.is_definite().then_some(FEW),
            _ => None,
        }
    }

    pub fn summary(&self) -> FailureSummary {
        FailureSummary {
            kind: self.kind(),
            message: self.to_string(),
        }
    }
}
