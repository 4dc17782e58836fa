//! Three real clusters, too many pods, lost replies and killed processes, all at once.

use std::collections::BTreeMap;

use berth_tests::objects::{name_of, pod};
use berth_tests::{Action, ControlPlane, Gate, eventually};
use serde_json::json;

use super::*;
use crate::site::by_node;

const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const NODES: [u32; 10] = [4; 10];
const SLOTS: usize = 120;
const PODS: usize = 150;

#[test]
fn every_slot_fills_once_and_every_pod_is_accounted_for() {
    let planes = std::thread::scope(|scope| {
        CLUSTERS
            .map(|_| scope.spawn(ControlPlane::start))
            .map(|it| it.join().unwrap())
    });
    let mut agents = [0, 1, 2].map(|number| {
        planes[number].api.create_all(nodes(&NODES));
        BERTH.agent(
            &planes[number].admin_kubeconfig(),
            json!({"cutoffBeforeCommit": number == 2}),
        )
    });
    let (proxies, late) = (agents.each_ref().map(Member::proxy), Gate::default());
    for (seed, proxy) in (0..).zip(&proxies) {
        let (mut random, late) = (fastrand::Rng::with_seed(seed), late.clone());
        proxy.set_rule(move |request| match random.u8(..10) {
            0 | 1 => Action::PassAndAnswer(502),
            2 if request.path == COMMIT => Action::LandLate(late.clone()),
            _ => Action::Pass,
        });
    }
    let clusters: Vec<_> = CLUSTERS
        .into_iter()
        .zip(proxies.iter().map(|proxy| &*proxy.url))
        .collect();
    let mut scheduler = BERTH.scheduler(&clusters, json!({"nodesToSampleBp": 3000}));
    // A second scheduler competes for the same nodes.
    let rival = BERTH.scheduler(&clusters, json!({"nodesToSampleBp": 3000}));
    let is_rivals = |number: usize| number.is_multiple_of(5);

    for number in 0..PODS {
        (if is_rivals(number) {
            &rival
        } else {
            &scheduler
        })
        .submit(&pod(&format!("p{number}"), "1"));
        match number {
            31 | 71 | 111 => scheduler.restart(),
            50 => agents[0].kill(),
            80 => agents[0].restart(),
            100 => agents[2].restart(),
            _ => {}
        }
        // Only the late commits of the first half land while there is still room for them.
        if number == PODS / 2 {
            late.open();
        }
    }
    let statuses = eventually("every slot to fill", || {
        let status = |number| {
            (if is_rivals(number) {
                &rival
            } else {
                &scheduler
            })
            .status(&format!("p{number}"))
        };
        let statuses: Vec<_> = (0..PODS).map(status).collect();
        let count = |state| {
            statuses
                .iter()
                .filter(|status| status["state"] == state)
                .count()
        };
        assert!(count("placed") <= SLOTS);
        ([count("placed"), count("waiting")] == [SLOTS, PODS - SLOTS]).then_some(statuses)
    });

    let mut running = BTreeMap::new();
    for (cluster, plane) in CLUSTERS.into_iter().zip(&planes) {
        let mut pods = plane.api.list("/api/v1/pods");
        // A creation that a killed agent had sent may land late. It is never bound, and is swept in time.
        pods.retain(|pod| pod["spec"]["nodeName"].is_string());
        assert_eq!(
            by_node(&pods).values().map(Vec::len).collect::<Vec<_>>(),
            NODES.map(|cpus| cpus as usize)
        );
        for pod in pods {
            let earlier = running.insert(
                name_of(&pod).to_owned(),
                json!([cluster, pod["spec"]["nodeName"]]),
            );
            assert_eq!(earlier, None, "{} runs twice", name_of(&pod));
        }
    }
    let placed = statuses.iter().filter(|status| status["state"] == "placed");
    let reported = placed.map(|it| {
        (
            it["name"].as_str().unwrap().to_owned(),
            json!([it["cluster"], it["node"]]),
        )
    });
    assert_eq!(reported.collect::<BTreeMap<_, _>>(), running);
    assert!(
        proxies[..2]
            .iter()
            .all(|proxy| !proxy.seen(SETTLE).is_empty()),
        "no reply was lost"
    );
}
