use berth_tests::objects::{Extend, condition, node, object, pod};
use berth_tests::{Action, eventually};
use serde_json::{Value, json};

use crate::site::Site;

fn site() -> Site {
    let site = Site::new();
    let class = |name, policy| {
        object(
            "scheduling.k8s.io/v1/PriorityClass",
            name,
            json!({"value": 10, "preemptionPolicy": policy}),
        )
    };
    site.api().create_all([
        class("high", "PreemptLowerPriority"),
        class("polite", "Never"),
        node("a", 1),
        pod("victim", "1").on("a"),
    ]);
    site
}

fn of_class(name: &str, class: &str) -> Value {
    pod(name, "1").spec(json!({"priorityClassName": class}))
}

#[test]
fn a_victim_is_marked_and_deleted_and_its_room_goes_to_the_nominee_even_after_a_restart() {
    let site = site();
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}});
    site.api().create_all([
        node("b", 1),
        pod("guarded", "1").label("app", "db").on("b"),
        object("policy/v1/PodDisruptionBudget", "db", budget),
    ]);
    let berth = site.start();
    site.api().create(&of_class("patient", "polite"));
    site.pending(
        "patient",
        "preemption: not eligible due to preemptionPolicy=Never.",
    );
    site.api().delete(&pod("patient", "1"));

    site.api().create(&of_class("p", "high"));
    let victim = eventually("the deletion", || {
        Some(site.pod("victim")).filter(|pod| pod["metadata"]["deletionTimestamp"].is_string())
    });
    let mark = condition(&victim, "DisruptionTarget").unwrap();
    assert_eq!(
        [&mark["reason"], &mark["message"]],
        [
            "PreemptionByScheduler",
            "berth: preempting to accommodate a higher priority pod"
        ]
    );
    let uid = site.pod("p")["metadata"]["uid"].take();
    assert_eq!(
        site.event("Preempted", "victim")["note"],
        format!("Preempted by pod {} on node a", uid.as_str().unwrap())
    );
    eventually("the nomination", || {
        (site.pod("p")["status"]["nominatedNodeName"] == "a").then_some(())
    });

    drop(berth);
    let _berth = site.start();
    site.pending(
        "p",
        "not eligible due to a terminating pod on the nominated node",
    );
    site.api().create(&pod("opportunist", "1"));
    site.api().delete(&victim);
    assert_eq!(site.bound("p"), "a");
    site.pending("opportunist", "Insufficient cpu");
    assert!(site.pod("guarded")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_victim_that_is_gone_already_delays_nobody() {
    let site = site();
    let (proxy, _berth) = site.start_behind_proxy();
    proxy.set_rule(|request| {
        if request.method == "DELETE" {
            Action::Answer(404)
        } else {
            Action::Pass
        }
    });
    site.api().create(&of_class("p", "high"));
    eventually("the deletion", || {
        proxy
            .seen("/victim")
            .into_iter()
            .find(|request| request.method == "DELETE")
    });
    site.api().delete(&pod("victim", "1"));
    assert_eq!(site.bound("p"), "a");
    assert!(site.events("Preempted").is_empty());
}
