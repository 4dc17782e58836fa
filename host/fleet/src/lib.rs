//! Scheduling across clusters, in two roles that talk over REST.
//!
//! - The [`scheduler`] accepts pods and stores them. For each, it asks some clusters for a sample
//!   of fitting nodes, ranks those, and asks the best node's cluster to commit the pod.
//! - An [`agent`] runs in each cluster. It answers for samples, and carries out commits: it checks
//!   the node once more, and then creates and binds the pod.
//!
//! The API is that of Vela, the Polaris scheduler, so either role can work with Vela's other one.
//! `docs/rest-api.md` describes it. Start reading at `scheduler/attempt.rs` and `agent/commit.rs`.

pub mod agent;
mod engine_thread;
mod in_flight;
mod random;
pub mod scheduler;
mod submission;
mod wire;

pub use engine_thread::Reload;
pub use random::unique_number;

const REST_API: berth_server::Service = berth_server::Service {
    name: "the REST API",
    power: "run pods",
};
