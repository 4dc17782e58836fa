//! `berth run` on etcd and kube-apiserver.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod chart;
mod controllers;
mod credentials;
mod dashboard;
mod decisions;
mod devices;
mod election;
mod faults;
mod fleet;
mod gangs;
mod guide;
mod inspection;
mod languages;
mod link;
mod monitoring;
mod points;
mod preemption;
mod profiles;
mod registries;
mod reload;
mod rollout;
mod scheduling;
mod site;
mod sources;
mod versions;
mod volumes;
