use berth_tests::objects::{Extend, pod};
use berth_tests::{Action, Gate, Signal, eventually, free_port};
use serde_json::{Value, json};

use super::*;

fn cancel(scheduler: &Member, route: &str) -> Reply {
    scheduler.call("DELETE", &format!("/pods/default/{route}"), &Value::Null)
}

#[test]
fn a_pod_can_be_followed_repeated_replaced_and_cancelled() {
    let agent = bare_agent(&[2]);
    let scheduler = BERTH.scheduler(
        &[("edge", &agent.url)],
        json!({"incomingPodsBufferSize": 2}),
    );
    assert_error(&scheduler.get("/pods/default/a"), 404, "no such pod");
    for name in ["a", "b", "a"] {
        scheduler.submit(&pod(name, "3"));
    }
    scheduler.held(
        "a",
        "waiting",
        "edge: 0/1 nodes are available: 1 Insufficient cpu",
    );
    assert_error(
        &scheduler.call("POST", "/pods", &pod("c", "1")),
        429,
        "incomingPodsBufferSize",
    );
    assert_eq!(
        scheduler.get("/pods").json()["pods"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(cancel(&scheduler, "b").json()["state"], "cancelled");
    assert_eq!(
        [
            cancel(&scheduler, "b").status,
            scheduler.get("/pods/default/b").status
        ],
        [404, 404]
    );

    scheduler.submit(&pod("a", "1"));
    assert_eq!(scheduler.placed("a"), "edge/n0");
    scheduler.submit(&pod("a", "1"));
    assert_error(
        &scheduler.call("POST", "/pods", &pod("a", "2")),
        409,
        "was placed on node n0 of cluster edge",
    );
    assert_error(&cancel(&scheduler, "a"), 409, "was placed");
    assert_eq!(pods_at(&agent), ["a"]);
    assert_eq!(
        [
            cancel(&scheduler, "a?force=true").status,
            scheduler.get("/pods/default/a").status
        ],
        [200, 404]
    );

    let unnamed = pod("", "1").with(json!({"metadata": {"generateName": "job-"}}));
    let name = scheduler.call("POST", "/pods", &unnamed).json()["metadata"]["name"].take();
    assert_eq!(
        scheduler.placed(name.as_str().filter(|it| it.starts_with("job-")).unwrap()),
        "edge/n0"
    );
}

#[test]
fn what_was_accepted_placed_or_cancelled_stays_so_after_a_kill() {
    let mut agent = bare_agent(&[9]);
    let mut scheduler = BERTH.scheduler(&[("edge", &agent.url)], json!({}));
    scheduler.submit(&pod("placed", "1"));
    eventually("the record", || {
        scheduler.records("SchedulingSuccess").pop()
    });
    agent.kill();
    // Vela's key for both of these is `a.b.c`.
    let twins = [("a.b", "c"), ("a", "b.c")];
    scheduler.submit(&pod("cancelled", "1"));
    assert_eq!(
        eventually("a cancellation", || Some(cancel(&scheduler, "cancelled"))
            .filter(|it| it.status != 409))
        .status,
        200
    );
    for (namespace, name) in twins {
        scheduler.submit(&pod(name, "1").with(json!({"metadata": {"namespace": namespace}})));
    }
    scheduler.restart();

    assert_eq!(scheduler.status("placed")["node"], "n0");
    assert_eq!(scheduler.get("/pods/default/cancelled").status, 404);
    agent.restart();
    eventually("both pods", || {
        (scheduler.records("SchedulingSuccess").len() == 3).then_some(())
    });
    assert_eq!(pods_at(&agent).len(), 2);

    let rival = BERTH.prepare_scheduler(&[("edge", &agent.url)], json!({}));
    std::os::unix::fs::symlink(
        scheduler.path("state/pods.redb"),
        rival.path("state/pods.redb"),
    )
    .unwrap();
    assert!(refusal(rival).contains("another scheduler is using it"));
    scheduler.process().terminate();
    assert!(scheduler.process().wait().success());
}

#[test]
fn sampling_widens_until_it_finds_the_one_node_that_the_schedulers_filter_takes() {
    let mut wanted = nodes(&[1; 200]);
    wanted[137] = wanted[137].clone().label("disk", "fast");
    let agents = [
        bare_agent(&[1; 200]),
        bare_agent(&[1; 200]),
        BERTH.simulated_agent(wanted, lists(&[], &[])),
    ];
    let proxy = agents[2].proxy();
    let config = json!({"nodesToSampleBp": 1, "plugins": {"filter": named(&["NodeAffinity"])}});
    let scheduler = BERTH.scheduler(
        &[
            ("a", &agents[0].url),
            ("b", &agents[1].url),
            ("c", &proxy.url),
        ],
        config,
    );
    scheduler.submit(&pod("picky", "1").spec(json!({"nodeSelector": {"disk": "fast"}})));
    assert_eq!(scheduler.placed("picky"), "c/n137");

    scheduler.submit(&pod("never", "1").spec(json!({"nodeSelector": {"disk": "none"}})));
    let is_whole = |request: &berth_tests::Request| {
        request.body["nodesToSampleBp"] == 10_000
            && request.body["podInfo"]["SchedulingRetryCount"] == 8
    };
    eventually("a second look at every node", || {
        proxy.seen("samples").into_iter().find(is_whole)
    });
    scheduler.held("never", "waiting", "didn't match Pod's node affinity");
}

#[test]
fn the_best_candidates_are_tried_in_order_and_a_refusal_moves_on() {
    let used = (0..4)
        .map(|number| pod(&format!("used{number}"), &number.to_string()).on(&format!("n{number}")));
    let agent = BERTH.simulated_agent(
        nodes(&[8; 4]).into_iter().chain(used),
        lists(&[], &["ResourcesFit"]),
    );
    let proxy = agent.proxy();
    let gate = Gate::default();
    let held = gate.clone();
    proxy.set_rule(move |request| {
        if request.path == COMMIT {
            Action::Hold(held.clone())
        } else {
            Action::Pass
        }
    });
    let scheduler = BERTH.scheduler(&[("edge", &proxy.url)], thorough(json!({})));
    scheduler.submit(&pod("late", "4"));
    eventually("the first commit", || proxy.seen(COMMIT).pop());
    assert_eq!(scheduler.status("late")["state"], "committing");
    assert_error(
        &cancel(&scheduler, "late"),
        409,
        "is being committed to node n0",
    );
    for node in ["n0", "n1"] {
        assert_eq!(
            commit(&agent, &pod(&format!("rival-{node}"), "5"), node).status,
            201
        );
    }
    gate.open();

    assert_eq!(scheduler.placed("late"), "edge/n2");
    assert_eq!(
        proxy
            .seen(COMMIT)
            .iter()
            .map(|it| &it.body["nodeName"])
            .collect::<Vec<_>>(),
        ["n0", "n1", "n2"]
    );
    assert_eq!(
        eventually("the record", || scheduler
            .records("SchedulingSuccess")
            .pop())["commitRetries"],
        2
    );
}

#[test]
fn hung_and_dead_agents_hold_up_no_other_pod_and_are_used_again_when_back() {
    let (well, mut hung) = (bare_agent(&[50]), bare_agent(&[100]));
    hung.process().signal(Signal::STOP);
    let dead = format!("http://127.0.0.1:{}", free_port());
    let config = thorough(json!({"parallelNodeSamplers": 1, "parallelDecisionPipelines": 1}));
    let scheduler = BERTH.scheduler(
        &[("well", &well.url), ("hung", &hung.url), ("dead", &dead)],
        config,
    );
    scheduler.submit(&pod("large", "100"));
    // One after another, so a wait for the hung agent's timeout would take 500 seconds.
    (0..50).for_each(|number| scheduler.submit(&pod(&format!("p{number}"), "1")));
    assert_eq!(scheduler.placed("p49"), "well/n0");
    let timeouts = scheduler.metric(
        r#"berth_fleet_requests_total{cluster="hung",route="samples/random",status="none"}"#,
    );
    assert!(timeouts < 25.0, "{timeouts}");
    hung.process().signal(Signal::CONT);
    assert_eq!(scheduler.placed("large"), "hung/n0");
}

#[test]
fn the_highest_priority_goes_first() {
    let agent = bare_agent(&[9]);
    let (proxy, nobody) = (agent.proxy(), format!("http://127.0.0.1:{}", free_port()));
    let mut scheduler = BERTH.scheduler(
        &[("edge", &nobody)],
        thorough(json!({"parallelNodeSamplers": 1})),
    );
    for (name, priority) in [("low", 0), ("later", 0), ("high", 9)] {
        scheduler.submit(&pod(name, "1").spec(json!({"priority": priority})));
    }
    scheduler.kill();
    scheduler.edit_config(&nobody, &proxy.url);
    scheduler.restart();
    scheduler.placed("later");
    let asked = proxy.seen("samples");
    let order: Vec<_> = asked
        .iter()
        .map(|it| &it.body["podInfo"]["pod"]["metadata"]["name"])
        .collect();
    assert_eq!(order[..3], ["high", "low", "later"]);
}
