//! The rules of dynamic resource allocation that differ between versions of Kubernetes.

use berth_sdk::host;

/// Each field is one of the host's features, whose names are in `ask`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Features {
    pub scores: bool,
    pub whole_pools: bool,
    pub limit_by_request: bool,
    pub partitions: bool,
    pub taints: bool,
    pub taint_rules: bool,
    pub consumable_capacity: bool,
    pub binding_conditions: bool,
    pub precise_messages: bool,
    pub config_for_all_requests: bool,
}

impl Features {
    pub fn ask() -> Self {
        Self {
            scores: host::feature("DRAPrioritizedListScore"),
            whole_pools: host::feature("DRAWholePools"),
            limit_by_request: host::feature("DRAClaimLimitByRequest"),
            partitions: host::feature("DRAPartitionableDevices"),
            taints: host::feature("DRADeviceTaints"),
            taint_rules: host::feature("DRADeviceTaintRules"),
            consumable_capacity: host::feature("DRAConsumableCapacity"),
            binding_conditions: host::feature("DRADeviceBindingConditions"),
            precise_messages: host::feature("DRAPreciseMessages"),
            config_for_all_requests: host::feature("DRAConfigForAllRequests"),
        }
    }
}
