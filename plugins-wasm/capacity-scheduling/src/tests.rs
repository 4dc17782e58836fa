use berth_sdk::testing::{Cluster, json};
use serde_json::Value;

use super::*;

const OVER_MAX: &str = "the ElasticQuota of a would be over its max of cpu";
const OVER_MIN: &str = "the ElasticQuotas together would be over their min of cpu";

fn pod(namespace: &str, cpus: u32) -> Value {
    json!({"metadata": {"namespace": namespace}, "spec": {"containers": [{"resources": {"requests": {"cpu": cpus}}}]}})
}

fn with_quota(cluster: Cluster, namespace: &str, spec: Value) -> Cluster {
    let quota = json!({"metadata": {"name": "quota", "namespace": namespace}, "spec": spec});
    cluster.object("scheduling.x-k8s.io/v1alpha1/ElasticQuota", quota)
}

/// `a` is sure of 2 CPUs and may have 5, and `b` is sure of 4.
fn cluster() -> Cluster {
    let cluster = with_quota(
        Cluster::new().node("n", json!({})),
        "a",
        json!({"min": {"cpu": 2}, "max": {"cpu": "5"}}),
    );
    with_quota(cluster, "b", json!({"min": {"cpu": "4000m"}}))
}

fn verdict(mut cluster: Cluster, pod: Value) -> String {
    cluster.filter(&CapacityScheduling, pod).remove(0)
}

fn evictions(mut cluster: Cluster, pod: Value) -> Vec<Eviction> {
    let answers = cluster.victims(&CapacityScheduling, pod, "n");
    answers.into_iter().map(|it| it.eviction).collect()
}

#[test]
fn only_idle_guarantees_are_lent_and_only_up_to_the_max() {
    assert_eq!(verdict(cluster(), pod("a", 5)), "pass");
    assert_eq!(
        verdict(cluster().pod_on("n", pod("a", 5)), pod("a", 1)),
        OVER_MAX
    );
    assert_eq!(
        verdict(cluster().pod_on("n", pod("b", 3)), pod("a", 4)),
        OVER_MIN
    );
    assert_eq!(
        verdict(cluster().pod_on("n", pod("free", 99)), pod("b", 6)),
        "pass"
    );
    assert_eq!(
        verdict(cluster().pod_on("n", pod("b", 6)), pod("free", 99)),
        "pass"
    );
}

#[test]
fn a_max_leaves_extended_resources_open_and_closes_cpu_and_memory() {
    let quota = || {
        with_quota(
            cluster(),
            "a",
            json!({"min": {"nvidia.com/gpu": 2}, "max": {"cpu": 5}}),
        )
    };
    let asking = |requests| json!({"metadata": {"namespace": "a"}, "spec": {"containers": [{"resources": {"requests": requests}}]}});
    assert_eq!(
        verdict(quota(), asking(json!({"nvidia.com/gpu": 2}))),
        "pass"
    );
    assert_eq!(
        verdict(quota(), asking(json!({"memory": 1}))),
        OVER_MAX.replace("cpu", "memory")
    );
}

#[test]
fn nominees_hold_quota() {
    assert_eq!(
        verdict(cluster().nominee("n", pod("a", 5)), pod("a", 1)),
        OVER_MAX
    );
    assert_eq!(
        verdict(cluster().nominee("n", pod("b", 4)), pod("a", 3)),
        OVER_MIN
    );
    let mut urgent = pod("a", 1);
    urgent["spec"]["priority"] = 1.into();
    assert_eq!(verdict(cluster().nominee("n", pod("a", 5)), urgent), "pass");
}

#[test]
fn a_pod_within_its_min_takes_back_what_was_borrowed_and_no_more() {
    let borrowing = (0..4).fold(cluster(), |cluster, _| cluster.pod_on("n", pod("a", 1)));
    let answers = evictions(borrowing.pod_on("n", pod("free", 1)), pod("b", 4));
    assert_eq!(
        answers
            .iter()
            .filter(|it| **it == Eviction::Allowed)
            .count(),
        2
    );
    assert_eq!(
        answers
            .iter()
            .filter(|it| **it == Eviction::Forbidden)
            .count(),
        3
    );
}

#[test]
fn any_other_pod_preempts_only_among_its_own() {
    let full = || {
        ["a", "b", "free"]
            .into_iter()
            .fold(cluster(), |cluster, it| cluster.pod_on("n", pod(it, 3)))
    };
    let (open, closed) = (Eviction::ByPriority, Eviction::Forbidden);
    assert_eq!(evictions(full(), pod("b", 2)), [closed, open, closed]);
    assert_eq!(evictions(full(), pod("other", 2)), [closed, closed, open]);
}
