//! `berth run` on etcd and kube-apiserver.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod chart;
mod election;
mod faults;
mod fleet;
mod inspection;
mod languages;
mod preemption;
mod reload;
mod rollout;
mod scheduling;
mod site;
mod sources;
mod volumes;
