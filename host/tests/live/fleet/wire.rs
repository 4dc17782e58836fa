//! Vela's requests and replies, held to their exact shapes.

use std::collections::BTreeSet;

use berth_tests::objects::{Extend, object, pod};
use berth_tests::{Action, eventually};
use serde_json::{Value, json};

use super::*;

fn cart() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "cart"},
        "spec": {"containers": [{"name": "c", "image": "cart:1", "resources": {"limits": {"cpu": "500m"}}}]}})
}

fn shop_agent() -> Member {
    let node = object(
        "v1/Node",
        "n1",
        json!({"status": {"allocatable": {"cpu": "2", "memory": "4096", "pods": "9"}}}),
    );
    let created =
        json!({"metadata": {"namespace": "shop", "creationTimestamp": "2023-11-14T22:13:20Z"}});
    BERTH.simulated_agent(
        [node, pod("db", "1").on("n1").with(created)],
        lists(&["ResourcesFit"], &["ResourcesFit", "GeoLocation"]),
    )
}

fn shop_sample() -> Value {
    let resources = |cpu, memory, extended| json!({"milliCpu": cpu, "memoryBytes": memory, "ephemeralStorage": 0, "extendedResources": extended});
    json!({"nodes": [{
        "node": {
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "spec": {},
            "status": {"allocatable": {"cpu": "2", "memory": "4096", "pods": "9"}},
            "Pods": [{"Namespace": "shop", "Name": "db", "Affinity": null, "TotalResources": resources(1000, 0, Value::Null)}],
            "QueuedPods": [],
            "availableResources": resources(1000, 4096, json!({"pods": 9})),
            "totalResources": resources(2000, 4096, json!({"pods": 9})),
            "lastPodAddedTimestamp": 1_700_000_000,
        },
        "SamplingScore": {"accumulatedScore": 175, "scorePluginsCount": 2},
        "clusterName": "",
    }]})
}

fn keys(object: &Value) -> BTreeSet<&str> {
    object
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect()
}

#[test]
fn an_agent_answers_as_velas_does() {
    let agent = shop_agent();
    let routes = [
        "/samples/random",
        "/samples/round-robin",
        COMMIT,
        "/samples/status",
        SETTLE,
    ];
    assert_eq!(
        agent.get("/samples/status").json(),
        json!({"status": "ok", "routes": routes, "nodesCount": 1})
    );
    for strategy in ["random", "round-robin"] {
        let reply = sample(&agent, strategy, &cart(), 200);
        assert_eq!((reply.status, reply.json()), (200, shop_sample()));
    }
    let none = sample(&agent, "random", &pod("large", "2"), 200);
    assert_eq!((none.status, &*none.text), (200, "null"));
    let other_case = json!({"PODINFO": {"Pod": cart()}, "nodestosamplebp": 20_000, "unknown": 1});
    assert_eq!(
        agent
            .call("POST", "//v1/samples/random/", &other_case)
            .json(),
        shop_sample()
    );

    let reply = commit(&agent, &cart(), "n1");
    let mut body = reply.json();
    let timings = body.as_object_mut().unwrap().remove("timings").unwrap();
    assert_eq!(
        (reply.status, body),
        (
            201,
            json!({"namespace": "shop", "podName": "cart", "nodeName": "n1"})
        )
    );
    let expected = [
        "queueTime",
        "nodeLockTime",
        "fetchNodeInfo",
        "bindingPipeline",
        "commitDecision",
        "createPod",
        "createBinding",
    ];
    assert_eq!(keys(&timings), expected.into());
    assert!(
        expected.iter().all(|key| timings[key].is_u64()),
        "{timings}"
    );

    let conflict = commit(&agent, &pod("large", "1"), "n1");
    let message = "SchedulingDecisionCommitFailed [node n1 does not have enough resources]";
    assert_eq!(
        (conflict.status, conflict.json()),
        (409, json!({"error": {"message": message}}))
    );
}

#[test]
fn bad_requests_get_errors_that_name_the_cause() {
    let agent = bare_agent(&[1]);
    let scheduler = BERTH.scheduler(&[("edge", &agent.url)], json!({}));
    assert_eq!(
        sample(&agent, "random", &cart(), 1).json()["nodes"][0]["SamplingScore"],
        Value::Null
    );
    assert_error(
        &commit(&agent, &cart(), "gone"),
        409,
        "node gone does not exist",
    );
    for (route, body, text) in [
        (
            "/samples/random",
            json!({"nodesToSampleBp": 1}),
            "podInfo: it is required",
        ),
        (
            "/samples/random",
            json!({"podInfo": {"pod": cart()}, "nodesToSampleBp": -1}),
            "nodesToSampleBp",
        ),
        (COMMIT, json!([]), "not a JSON object"),
        (COMMIT, json!({"pod": cart()}), "nodeName: it is required"),
        (
            SETTLE,
            json!({"pod": cart(), "nodeName": "n0"}),
            "berth.ticket",
        ),
    ] {
        assert_error(&agent.call("POST", route, &body), 400, text);
    }
    for (body, text) in [
        (json!("pod"), "expected a Pod"),
        (json!({}), "metadata.name: it is required"),
        (json!({"metadata": 1}), "metadata: expected a map"),
        (pod("a/b", "1"), "metadata.name"),
        (pod("a", "much"), "requests"),
        (pod("a", "1").on("n0"), "spec.nodeName"),
        (
            berth_tests::gangs::Flavour::Volcano.member("job", 0),
            "does not place a gang across clusters",
        ),
        (
            pod("a", "1").spec(berth_tests::devices::using("c")),
            "spec.resourceClaims: Berth does not support this across clusters",
        ),
    ] {
        assert_error(&scheduler.call("POST", "/pods", &body), 400, text);
        assert_eq!(commit(&agent, &body, "n0").status, 400);
    }
    for server in [&agent, &scheduler] {
        let reply = server.get("/nothing");
        assert_eq!((reply.status, &*reply.text), (404, "404 page not found"));
    }
}

#[test]
fn a_path_may_be_spelled_in_many_ways_and_a_wrong_method_has_no_route() {
    let agent = bare_agent(&[1]);
    let scheduler = BERTH.scheduler(&[("edge", &agent.url)], json!({}));
    scheduler.submit(&pod("a", "1"));
    for route in ["/v1/status/", "//p%6Fds", "/v1//pods/default/%61/?unused"] {
        assert_eq!(scheduler.get(route).status, 200, "{route}");
    }
    assert_error(&scheduler.get("/pods/default/a%2F%FF"), 404, "no such pod");

    for (server, method, route) in [
        (&scheduler, "GET", "/v1"),
        (&scheduler, "GET", "/v1/v1/status"),
        (&scheduler, "POST", "/status"),
        (&scheduler, "DELETE", "/pods"),
        (&scheduler, "PUT", "/pods/default/a"),
        (&agent, "GET", "/samples/random"),
        (&agent, "GET", COMMIT),
        (&agent, "POST", "/samples/status"),
        (&agent, "POST", "/samples/status/batch"),
    ] {
        let reply = server.call(method, route, &Value::Null);
        assert_eq!(
            (reply.status, &*reply.text),
            (404, "404 page not found"),
            "{method} {route}"
        );
    }
    assert_eq!(scheduler.call("HEAD", "/status", &Value::Null).status, 404);
}

#[test]
fn a_scheduler_answers_and_logs_as_velas_does() {
    let agent = shop_agent();
    let scheduler = BERTH.scheduler(&[("edge", &format!("{}/v1/", agent.url))], json!({}));
    assert_eq!(
        scheduler.get("/status").json(),
        json!({"application": "polaris-scheduler", "status": "ok"})
    );
    let reply = scheduler.call("POST", "/pods", &cart());
    assert_eq!((reply.status, reply.json()), (201, cart()));

    let record = eventually("the record", || {
        scheduler.records("SchedulingSuccess").pop()
    });
    assert_eq!(
        [&record["pod"], &record["cluster"], &record["targetNode"]],
        ["shop/cart", "edge", "n1"]
    );
    let counts = [
        "sampledNodes",
        "eligibleNodes",
        "multiBindCandidates",
        "commitRetries",
    ];
    assert_eq!(counts.map(|key| &record[key]), [1, 1, 1, 0]);
    let times = "unixTimestamp queueTime samplingDuration pipelineDuration commitDuration e2eDuration agentQueueTime
        agentNodeLockTime agentFetchNodeInfo agentBindingPipeline agentCreatePod agentCreateBinding agentCommitDecision";
    assert!(
        times
            .split_whitespace()
            .all(|key| record[format!("{key}Ms")].is_u64()),
        "{record}"
    );
}

/// The proxy makes a real agent look like Vela's: it serves from the root, and its samples are plain.
#[test]
fn a_scheduler_asks_as_velas_does_and_reads_velas_samples() {
    let agent = shop_agent();
    let proxy = agent.proxy();
    let mut doubled = shop_sample();
    doubled["nodes"] = json!([doubled["nodes"][0], doubled["nodes"][0]]);
    proxy.set_rule(move |request| match &*request.path {
        "/samples/random" => Action::Pretend(doubled.clone()),
        COMMIT => Action::Pass,
        _ => Action::Answer(404),
    });
    let plugins = json!({"plugins": {"filter": named(&["ResourcesFit"])}});
    let scheduler = BERTH.scheduler(&[("edge", &format!("{}/v1", proxy.url))], plugins);
    scheduler.submit(&cart());
    let record = eventually("the record", || {
        scheduler.records("SchedulingSuccess").pop()
    });
    assert_eq!(
        [&record["sampledNodes"], &record["multiBindCandidates"]],
        [2, 1]
    );

    let mut asked = proxy.seen("/samples/random").remove(0).body;
    asked.as_object_mut().unwrap().remove("berth");
    let mut defaulted =
        cart().with(json!({"metadata": {"uid": asked["podInfo"]["pod"]["metadata"]["uid"]}}));
    defaulted["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "500m"});
    assert_eq!(
        asked,
        json!({"podInfo": {"pod": defaulted, "SchedulingRetryCount": 0}, "nodesToSampleBp": 200})
    );
    assert_eq!(
        proxy.seen(COMMIT)[0].body,
        json!({"pod": cart(), "nodeName": "n1"})
    );

    scheduler.submit(&pod("large", "1001m"));
    scheduler.held(
        "large",
        "waiting",
        "the scheduler's filters: Insufficient cpu",
    );
}

#[test]
fn samples_are_distinct_and_of_the_size_asked_for_and_round_robin_wraps() {
    let agent = bare_agent(&[1; 10]);
    let draw = |strategy, basis_points| names_in(&sample(&agent, strategy, &cart(), basis_points));
    let in_turn = [(); 3].map(|()| {
        BTreeSet::from_iter(draw("round-robin", 4000))
            .into_iter()
            .collect::<String>()
    });
    assert_eq!(in_turn, ["n0n1n2n3", "n4n5n6n7", "n0n1n8n9"]);
    assert_eq!(
        [0, 1999, 9000, 10_000].map(|share| BTreeSet::from_iter(draw("random", share)).len()),
        [1, 1, 9, 10]
    );
    assert_eq!(
        BTreeSet::from_iter((0..60).flat_map(|_| draw("random", 5000))).len(),
        10
    );

    let config =
        json!({"samplingPlugins": {"samplingStrategies": named(&["RandomSamplingStrategy"])}});
    assert_eq!(
        sample(
            &BERTH.simulated_agent(nodes(&[1]), config),
            "round-robin",
            &cart(),
            1
        )
        .status,
        404
    );
}

#[test]
fn a_compact_sample_groups_the_nodes_that_are_alike_and_a_batch_answers_each_request_alone() {
    let mut cluster = nodes(&[2, 2, 2, 2, 2, 1]);
    cluster[0] = cluster[0].clone().label("disk", "fast");
    let agent = BERTH.simulated_agent(
        cluster.into_iter().chain([pod("db", "0").on("n1")]),
        lists(&[], &[]),
    );
    let request = |berth| json!({"podInfo": {"pod": pod("a", "2")}, "nodesToSampleBp": 10_000, "berth": berth});
    let batch = json!([
        request(json!({"mostNames": 2})),
        {},
        request(json!({"parts": ["metadata.labels[disk]"]}))
    ]);
    let answers = agent.call("POST", "/samples/random/batch", &batch).json();
    let sizes = |answer: &Value| {
        let groups = answer[1]["berth"]["groups"].as_array().unwrap().iter();
        json!(
            groups
                .map(|it| json!([it["count"], it["names"].as_array().unwrap().len()]))
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(sizes(&answers[0]), json!([[4, 2], [1, 1]]));
    assert_eq!(
        answers[1],
        json!([400, {"error": {"message": "podInfo: it is required"}}])
    );
    assert_eq!(sizes(&answers[2]), json!([[1, 1], [1, 1], [3, 3]]));
    assert_eq!(
        answers[2][1]["berth"]["groups"][0]["node"]["metadata"]["labels"]["disk"],
        "fast"
    );
    assert_error(
        &agent.call("POST", "/samples/random/batch", &json!(vec![0; 65])),
        400,
        "up to 64",
    );
}
