//! `berth run` on etcd and kube-apiserver.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod faults;
mod preemption;
mod reload;
mod scheduling;
mod site;
mod volumes;
