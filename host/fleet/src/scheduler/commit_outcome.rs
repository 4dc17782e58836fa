//! What an agent's answer proves about a commit. A commit counts as refused only if it can never
//! land, since the pod is then sent elsewhere.

use berth_cluster::Name;
use http::StatusCode;

use super::remote::{Answer, NoAnswer, truncate};
use crate::wire::{COMMIT_FAILED, Committed, Settled, Timings};

/// The client errors that a proxy may answer to a request which it has passed on.
const INCONCLUSIVE_STATUSES: [u16; 3] = [408, 429, 499];

/// Vela's agent reports every failure alike. Only these words show that it was a refusal: those of
/// its own conflict check, and those of the API server's client errors.
const VELA_REFUSALS: [&str; 6] = [
    "does not have enough resources",
    "is forbidden",
    "is invalid",
    "not found",
    "already exists",
    "denied the request",
];

/// How a commit ended.
pub enum CommitOutcome {
    /// The pod is bound. If an earlier commit bound it, the node may not be the one asked for.
    Placed { node: Name, timings: Timings },
    /// The commit has not landed, and never will.
    Refused {
        cause: String,
        /// Another node of that cluster would not help.
        by_whole_cluster: bool,
    },
}

impl CommitOutcome {
    pub fn refused_by_node(cause: String) -> Self {
        Self::Refused {
            cause,
            by_whole_cluster: false,
        }
    }
}

/// What follows from one answer.
pub enum Conclusion {
    Certain(CommitOutcome),
    /// The agent has reserved the room, and has yet to write the pod.
    Provisional(Timings),
    /// Nothing does, for this reason.
    Unknown(String),
}

impl Conclusion {
    /// Reads the answer to a commit that was sent for the first time.
    pub fn of_commit(answer: Result<Answer, NoAnswer>, is_vela: bool) -> Self {
        let answer = match answer {
            Ok(answer) => answer,
            Err(error @ NoAnswer::NotConnected(_)) => {
                return Self::refused(error.to_string(), true);
            }
            Err(error) => return Self::Unknown(error.to_string()),
        };
        let status = answer.status;
        if status == StatusCode::CREATED {
            return Self::of_created(&answer.body);
        }
        let message = answer.message();
        if let Some(cause) = message.strip_prefix(COMMIT_FAILED) {
            let cause = cause.trim_matches([' ', '[', ']']);
            if is_vela
                && status.is_server_error()
                && !VELA_REFUSALS.iter().any(|words| cause.contains(words))
            {
                return Self::Unknown(cause.into());
            }
            return Self::refused(cause.into(), status == StatusCode::UNPROCESSABLE_ENTITY);
        }
        if status.is_client_error() && !INCONCLUSIVE_STATUSES.contains(&status.as_u16()) {
            return Self::refused(message, true);
        }
        if is_vela && status == StatusCode::INTERNAL_SERVER_ERROR && answer.body.is_empty() {
            return Self::refused("the agent does not know the node".into(), false);
        }
        Self::Unknown(message)
    }

    /// Reads the answer to a request to settle. `timings` are those of a provisional answer, if
    /// any.
    pub fn of_settlement(answer: Result<Answer, NoAnswer>, timings: Timings) -> Self {
        let body = match answer {
            Ok(answer) if answer.status == StatusCode::OK => answer.body,
            Ok(answer) => return Self::Unknown(answer.message()),
            Err(error) => return Self::Unknown(error.to_string()),
        };
        match serde_json::from_slice(&body) {
            Ok(Settled::Committed { node_name }) => Self::placed(node_name.into(), timings),
            Ok(Settled::Aborted { message, rejected }) => {
                let cause = message.as_deref().unwrap_or("the commit was aborted");
                Self::refused(truncate(cause), rejected)
            }
            Err(error) => Self::unreadable(error),
        }
    }

    /// Reads the answer to a commit that was repeated, because Vela's agent cannot settle one.
    ///
    /// A refusal proves nothing here, since the pod itself may be what fills the node.
    pub fn of_repeated_commit(answer: Result<Answer, NoAnswer>, node: &Name) -> Self {
        match Self::of_commit(answer, true) {
            Self::Certain(CommitOutcome::Refused { cause, .. }) | Self::Unknown(cause) => {
                if cause.contains("already exists") {
                    Self::placed(node.clone(), Timings::default())
                } else {
                    Self::Unknown(cause)
                }
            }
            accepted => accepted,
        }
    }

    fn of_created(body: &[u8]) -> Self {
        let committed: Committed = match serde_json::from_slice(body) {
            Ok(committed) => committed,
            Err(error) => return Self::unreadable(error),
        };
        let timings = committed.timings.unwrap_or_default();
        if committed.berth.is_some_and(|berth| berth.provisional) {
            Self::Provisional(timings)
        } else {
            Self::placed(committed.node_name.into(), timings)
        }
    }

    fn placed(node: Name, timings: Timings) -> Self {
        Self::Certain(CommitOutcome::Placed { node, timings })
    }

    fn refused(cause: String, by_whole_cluster: bool) -> Self {
        Self::Certain(CommitOutcome::Refused {
            cause,
            by_whole_cluster,
        })
    }

    fn unreadable(error: serde_json::Error) -> Self {
        Self::Unknown(format!("the reply cannot be read: {error}"))
    }
}
