//! An agent on a real control plane.

use berth_tests::guests::probe;
use berth_tests::objects::{Extend, HOSTNAME, node, object, pod, pod_rule};
use berth_tests::{Action, ControlPlane, Gate, Proxy, eventually};
use serde_json::json;

use super::*;

fn behind_proxy(cpus: &[u32], config: Value) -> (ControlPlane, Proxy, Member) {
    let plane = ControlPlane::start();
    plane.api.create_all(nodes(cpus));
    let proxy = Proxy::before(&plane.admin_kubeconfig());
    let agent = BERTH.agent(&proxy.kubeconfig, config);
    (plane, proxy, agent)
}

/// None if the pod does not exist, and empty if it is unbound.
fn node_of(plane: &ControlPlane, name: &str) -> Option<String> {
    Some(
        plane.api.current(&pod(name, "0"))?["spec"]["nodeName"]
            .as_str()
            .unwrap_or_default()
            .into(),
    )
}

#[test]
fn the_default_profile_holds_in_samples_and_commits_which_are_idempotent_and_never_overcommit() {
    let plane = ControlPlane::start();
    let tainted =
        node("tainted", 8).spec(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    plane.api.create_all([node("a", 4), node("b", 4), tainted]);
    let agent = BERTH.agent(&plane.admin_kubeconfig(), json!({}));
    let loner = |name| {
        pod(name, "1")
            .label("app", "db")
            .spec(pod_rule("podAntiAffinity", "db", HOSTNAME))
    };
    assert_error(
        &commit(&agent, &loner("db0"), "tainted"),
        409,
        "untolerated taint",
    );
    for node in ["a", "a", "b"] {
        let reply = commit(&agent, &loner("db0"), node);
        assert_eq!(
            (reply.status, reply.json()["nodeName"].take()),
            (201, json!("a"))
        );
    }
    assert_eq!(
        plane.api.current(&loner("db0")).unwrap()["spec"]["schedulerName"],
        "polaris-cluster-agent"
    );
    assert_eq!(
        names_in(&sample(&agent, "round-robin", &loner("db1"), 10_000)),
        ["b"]
    );
    assert_error(&commit(&agent, &loner("db1"), "a"), 409, "anti-affinity");
    assert_error(
        &commit(&agent, &pod("db0", "2"), "b"),
        422,
        "the name default/db0 is taken",
    );
    assert_error(
        &commit(&agent, &pod("Bad_Name", "1"), "b"),
        422,
        "metadata.name",
    );

    let statuses = std::thread::scope(|scope| {
        let agent = &agent;
        let racing: Vec<_> = (0..24)
            .map(|number| {
                scope.spawn(move || commit(agent, &pod(&format!("p{number}"), "1"), "b").status)
            })
            .collect();
        racing
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect::<Vec<_>>()
    });
    assert_eq!(
        [201, 409].map(|status| statuses.iter().filter(|it| **it == status).count()),
        [4, 20]
    );
    assert_eq!(plane.api.list("/api/v1/pods").len(), 5);

    // What admission adds counts too.
    let defaults = json!({"metadata": {"namespace": "default"}, "spec": {"limits": [{"type": "Container", "default": {"memory": "9G"}}]}});
    plane
        .api
        .create(&object("v1/LimitRange", "large", defaults));
    let probe = |number| {
        plane
            .api
            .try_post(
                "/api/v1/namespaces/default/pods?dryRun=All",
                &pod(&format!("probe{number}"), "1"),
            )
            .unwrap()
    };
    eventually("the LimitRange", || {
        probe(0)["spec"]["containers"][0]["resources"]["limits"]
            .is_object()
            .then_some(())
    });
    assert_error(
        &commit(&agent, &pod("grown", "1"), "a"),
        409,
        "does not have enough resources",
    );
    assert_eq!(node_of(&plane, "grown"), None);
}

#[test]
fn a_failed_or_interrupted_binding_strands_no_pod_and_takes_no_room() {
    let (plane, proxy, mut agent) = behind_proxy(&[1], lists(&[], &[]));
    proxy.set_rule(|request| {
        if request.is_binding() {
            Action::Answer(403)
        } else {
            Action::Pass
        }
    });
    assert_error(
        &commit(&agent, &pod("a", "1"), "n0"),
        422,
        "the binding was refused",
    );
    assert_eq!(node_of(&plane, "a"), None);
    eventually("the room to be free", || {
        pods_at(&agent).is_empty().then_some(())
    });

    let gate = Gate::default();
    let held = gate.clone();
    proxy.set_rule(move |request| {
        if request.is_binding() {
            Action::Hold(held.clone())
        } else {
            Action::Pass
        }
    });
    proxy.forget_requests();
    let (order, url) = (
        ticketed(&agent, &pod("a", "1"), "n0"),
        format!("{}{COMMIT}", agent.url),
    );
    std::thread::scope(|scope| {
        scope.spawn(|| berth_tests::web::request("POST", &url, &order));
        eventually("the binding", || proxy.seen("/binding").pop());
        assert_eq!(
            sample(&agent, "random", &json!({}), 1).json()["nodes"][0]["node"]["QueuedPods"][0]["Name"],
            "a"
        );
        proxy.set_rule(|_| Action::Pass);
        agent.restart();
    });
    assert_eq!(node_of(&plane, "a"), None);
    assert_eq!(commit(&agent, &pod("b", "1"), "n0").status, 201);
    gate.open();
    assert_error(
        &agent.call("POST", COMMIT, &order),
        409,
        "the ticket is spent",
    );
    assert_eq!(
        agent.call("POST", SETTLE, &order).json(),
        json!({"state": "aborted"})
    );
    assert_eq!(plane.api.list("/api/v1/pods").len(), 1);
}

#[test]
fn a_cut_off_commit_answers_before_the_write_and_a_failed_write_requeues_the_pod() {
    let (plane, proxy, agent) = behind_proxy(
        &[1, 1],
        lists(&[], &[]).with(json!({"cutoffBeforeCommit": true})),
    );
    let is_creation = |request: &berth_tests::Request| {
        request.method == "POST" && request.path.ends_with("/pods")
    };
    proxy.set_rule(move |request| {
        if is_creation(request) {
            Action::Answer(403)
        } else {
            Action::Pass
        }
    });
    let reply = commit(&agent, &pod("by-vela", "1"), "n0");
    assert_eq!(
        (reply.status, reply.json()["timings"]["createPod"].take()),
        (201, json!(0))
    );
    assert_error(
        &commit(&agent, &pod("by-vela", "0"), "n1"),
        422,
        "the pod was not created",
    );
    let scheduler = BERTH.scheduler(&[("edge", &agent.url)], thorough(json!({})));
    scheduler.submit(&pod("by-berth", "1"));
    scheduler.held("by-berth", "waiting", "edge: the pod was not created: ");
    assert_eq!(plane.api.list("/api/v1/pods"), [] as [Value; 0]);

    proxy.set_rule(|_| Action::Pass);
    let placed = scheduler.placed("by-berth");
    assert_eq!(
        format!("edge/{}", node_of(&plane, "by-berth").unwrap()),
        placed
    );
    let other = eventually("the requeued pod", || {
        node_of(&plane, "by-vela").filter(|node| !node.is_empty())
    });
    assert_ne!(format!("edge/{other}"), placed);
}

#[test]
fn a_standby_takes_no_commits_until_the_leader_has_gone() {
    let plane = ControlPlane::start();
    plane.api.create(&node("n0", 2));
    let kubeconfig = format!("--kubeconfig={}", plane.admin_kubeconfig().display());
    let [leader, mut standby] = [(); 2].map(|()| {
        BERTH
            .prepare_agent(lists(&[], &[]))
            .flags(&[&kubeconfig, "--leader-elect"])
    });
    let mut leader = leader.started();
    standby.spawn().wait_for_log("standing by", 1);
    assert_error(&commit(&standby, &pod("a", "2"), "n0"), 503, "standing by");
    assert_eq!(commit(&leader, &pod("a", "2"), "n0").status, 201);
    leader.process().terminate();
    assert!(leader.process().wait().success());
    eventually("the standby to lead", || {
        (standby.get("/samples/status").status == 200).then_some(())
    });
    assert_error(
        &commit(&standby, &pod("b", "1"), "n0"),
        409,
        "does not have enough resources",
    );
}

#[test]
fn a_pod_that_is_going_away_counts_only_for_the_commit_that_created_it() {
    let (plane, _proxy, agent) = behind_proxy(&[9], lists(&[], &[]));
    let lingering = pod("a", "1").with(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let [first, second] = [(); 2].map(|()| ticketed(&agent, &lingering, "n0"));
    assert_eq!(agent.call("POST", COMMIT, &first).status, 201);
    plane.api.delete(&lingering);
    assert_error(&agent.call("POST", COMMIT, &second), 422, "is taken");
    let aborted =
        json!({"state": "aborted", "message": "the name default/a is taken", "rejected": true});
    assert_eq!(agent.call("POST", SETTLE, &second).json(), aborted);
    assert_eq!(
        agent.call("POST", SETTLE, &first).json(),
        json!({"state": "committed", "nodeName": "n0"})
    );
}

#[test]
fn reserve_runs_on_both_sides_and_the_agents_may_write_and_wait() {
    let plane = ControlPlane::start();
    let ledger = object(
        "v1/ConfigMap",
        "ledger",
        json!({"metadata": {"namespace": "default"}}),
    );
    plane
        .api
        .create_all(nodes(&[1; 3]).into_iter().chain([ledger.clone()]));
    let settings = json!({"name": "Rule", "access": {"write": ["v1/ConfigMap"]},
        "config": {"refuses": ["n0"], "usesLedger": true, "reads": ["objects:v1/ConfigMap"]}});
    let config =
        json!({"bindingPlugins": {"reserve": named(&["Rule"])}, "pluginsConfig": [settings]});
    let kubeconfig = format!("--kubeconfig={}", plane.admin_kubeconfig().display());
    let agent = BERTH
        .prepare_agent(lists(&[], &[]).with(config))
        .file("plugins/Rule.wasm", probe())
        .flags(&[&kubeconfig])
        .started();
    let config = json!({"plugins": {"reserve": named(&["Rule"])}, "pluginsConfig": [{"name": "Rule", "config": {"refuses": ["n1"]}}]});
    let scheduler = BERTH
        .prepare_scheduler(&[("edge", &agent.url)], config)
        .file("plugins/Rule.wasm", probe())
        .started();

    scheduler.submit(&pod("a", "1"));
    assert_eq!(
        eventually("the write", || plane
            .api
            .current(&ledger)?
            .get("data")
            .cloned())["node"],
        "n2"
    );
    assert_eq!(
        (node_of(&plane, "a"), &scheduler.status("a")["state"]),
        (None, &json!("committing"))
    );
    plane.api.patch(&ledger, json!({"data": {"ready": "yes"}}));
    assert_eq!(scheduler.placed("a"), "edge/n2");
    assert_eq!(
        plane.api.current(&pod("a", "1")).unwrap()["metadata"]["annotations"]["example.com/probe"],
        "n2"
    );
}

#[test]
fn samples_follow_the_cluster_at_the_update_interval_and_commits_at_once() {
    let plane = ControlPlane::start();
    plane.api.create(&node("old", 1));
    let [prompt, lazy] = [1, 3_600_000].map(|millis| {
        BERTH.agent(
            &plane.admin_kubeconfig(),
            lists(&[], &[]).with(json!({"nodesCacheUpdateIntervalMs": millis})),
        )
    });
    let nodes_at = |agent| names_in(&sample(agent, "random", &json!({}), 10_000)).len();
    plane.api.create(&node("new", 1));
    eventually("the new node", || (nodes_at(&prompt) == 2).then_some(()));
    assert_eq!(nodes_at(&lazy), 1);
    eventually("a commit to it", || {
        (commit(&lazy, &pod("a", "1"), "new").status == 201).then_some(())
    });
}

#[test]
fn a_cut_off_commit_that_admission_keeps_refusing_ends_and_says_why() {
    let (plane, _proxy, agent) = behind_proxy(
        &[1],
        lists(&[], &[]).with(json!({"cutoffBeforeCommit": true})),
    );
    let refused = pod("p", "1").spec(json!({"priorityClassName": "unknown"}));
    assert_eq!(commit(&agent, &refused, "n0").status, 201);
    let record = eventually("the end", || {
        agent
            .records("the cluster keeps refusing a queued pod, so it is dropped")
            .pop()
    });
    assert!(
        record["cause"]
            .as_str()
            .unwrap()
            .contains("no PriorityClass with name unknown"),
        "{record}"
    );
    assert_eq!(commit(&agent, &pod("p", "1"), "n0").status, 201);
    eventually("its namesake", || {
        node_of(&plane, "p").filter(|node| node == "n0")
    });
}

#[test]
fn a_gpu_that_is_taken_before_the_hand_over_is_not_given_twice_even_to_a_pod_with_a_claim() {
    use crate::volumes::{available, claim, volume};

    let plugins = json!({"bindingPlugins": {"reserve": named(&["VolumeBinding", "GpuShare"])}});
    let (plane, proxy, agent) = behind_proxy(
        &[],
        lists(&["VolumeBinding", "GpuShare"], &[]).with(plugins),
    );
    let gpus = json!({"nvidia.com/gpu": "2"});
    let class = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    plane.api.create_all([
        node("n0", 9).with(json!({"status": {"capacity": gpus, "allocatable": gpus}})),
        berth_tests::objects::object("storage.k8s.io/v1/StorageClass", "disks", class),
    ]);
    let sharing = |name: &str| pod(name, "1").annotation("berth.dev/gpu-share", "0.75");
    // First the other device is still free, and then both are taken.
    for (name, taken, expected) in [("p", "0", Some("1")), ("q", "1", None)] {
        plane
            .api
            .create_all([claim(name), available(volume(name, "1Gi", "n0"))]);
        let wanted = sharing(name).mounting(name);
        eventually("the volume", || {
            (names_in(&sample(&agent, "random", &wanted, 10_000)) == ["n0"]).then_some(())
        });
        let gate = berth_tests::Gate::default();
        let held = gate.clone();
        proxy.forget_requests();
        proxy.set_rule(move |request| {
            match request.method == "POST" && request.path.ends_with("/pods") {
                true => Action::Hold(held.clone()),
                false => Action::Pass,
            }
        });
        let reply = std::thread::scope(|scope| {
            let committing = scope.spawn(|| commit(&agent, &wanted, "n0"));
            eventually("the write", || proxy.seen("/persistentvolumes/").pop());
            let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}});
            plane.api.patch(&claim(name), bound);
            eventually("the creation", || {
                proxy
                    .seen("/pods")
                    .into_iter()
                    .find(|it| it.method == "POST")
            });
            plane.api.create(
                &sharing(&format!("rival-{name}"))
                    .annotation("berth.dev/gpu-device", taken)
                    .on("n0"),
            );
            gate.open();
            committing.join().unwrap()
        });
        let stored = plane.api.current(&wanted).unwrap_or_default();
        assert_eq!(
            stored["metadata"]["annotations"]["berth.dev/gpu-device"].as_str(),
            expected,
            "{reply:?}"
        );
        match expected {
            Some(_) => plane.api.delete(&wanted),
            None => assert_error(&reply, 409, "no GPU with enough free share"),
        }
    }
}
