//! `berth capacity`.

use berth_tests::devices;
use berth_tests::gangs::Flavour;
use berth_tests::objects::{Extend, HOSTNAME, list, node, pod, pod_rule};
use serde_json::{Value, json};

use super::{berth, daemon, quota, replica, workload};
use crate::support::Folder;

fn ask(objects: impl IntoIterator<Item = Value>, question: &str) -> Value {
    berth("capacity", objects, &[question, "-o=json"]).json()
}

fn nodes_for(objects: impl IntoIterator<Item = Value>) -> Value {
    let answer = ask(objects, "--add=a");
    json!([answer["nodesNeeded"], answer["neverFit"]])
}

fn web(cpu: &str, spec: Value) -> Value {
    workload("apps/v1/Deployment", cpu, spec)
}

#[test]
fn replicas_are_counted_beyond_those_that_are_wanted_and_evict_nobody() {
    let important = json!({"replicas": 2, "template": {"spec": {"priority": 9}}});
    let cluster = [
        node("a", 4),
        node("b", 4),
        pod("low", "2").on("a"),
        web("1", important),
    ];
    let limit = "0/2 nodes are available: 2 Insufficient cpu.";
    for name in [
        "deploy/web",
        "Deployment/web",
        "default/deployments.apps/web",
        "pod/web-0",
    ] {
        assert_eq!(
            ask(cluster.clone(), &format!("--of={name}")),
            json!({"fits": 4, "limitedBy": limit})
        );
    }
    assert_eq!(
        berth("capacity", cluster.clone(), &["--of=deploy/web"]).success(),
        format!("There is room for 4 more of deployment/web. Then {limit}\n")
    );
    let capped = ask(
        [&cluster[..], &[quota(json!({"pods": 4}))]].concat(),
        "--of=deploy/web",
    );
    assert!(
        capped["fits"] == 1
            && capped["limitedBy"]
                .as_str()
                .unwrap()
                .contains("exceeded quota: q"),
        "{capped}"
    );
}

#[test]
fn a_running_pod_stands_in_for_a_template_that_the_input_lacks() {
    let apart = replica(0, "a").spec(pod_rule("podAntiAffinity", "web", HOSTNAME));
    let cluster = [node("a", 9), node("b", 9), node("c", 9), apart.clone()];
    assert_eq!(ask(cluster.clone(), "--of=deploy/web")["fits"], 2);

    let twin = apart.with(json!({"metadata": {"namespace": "shop"}}));
    let both = [&cluster[..], &[twin, daemon("logs-a", "0", "a")]].concat();
    assert_eq!(
        berth(
            "capacity",
            both.clone(),
            &["--of=deploy/web", "-n=shop", "-o=json"]
        )
        .json()["fits"],
        2
    );
    for (question, expected) in [
        ("--of=deploy/web", "name one, as in default/deployment/web"),
        ("--of=deploy/cart", "the input has no deployment/cart"),
        ("--of=ds/logs", "one pod on each node"),
        ("--add=d", "the input has no node d"),
    ] {
        assert!(
            berth("capacity", both.clone(), &[question])
                .failure()
                .contains(expected),
            "{question}"
        );
    }
}

#[test]
fn each_copy_of_a_node_has_its_daemons_and_is_filled_before_the_next() {
    let cordoned = node("a", 4).spec(json!({"unschedulable": true}));
    let cluster = [
        cordoned,
        daemon("logs-a", "1", "a"),
        pod("big", "4"),
        web("1", json!({"replicas": 7})),
    ];
    assert_eq!(nodes_for(cluster), json!([3, ["default/big"]]));
    assert_eq!(
        nodes_for([node("a", 4), web("1", json!({"replicas": 4}))]),
        json!([0, []])
    );
    let sizes = ["1", "1", "1", "3", "3", "3"].into_iter().enumerate();
    let mixed = sizes.map(|(number, cpu)| pod(&format!("p{number}"), cpu));
    assert_eq!(
        nodes_for(mixed.chain([node("a", 4), pod("full", "4").on("a")])),
        json!([3, []])
    );
}

#[test]
fn a_copy_gets_the_daemons_that_do_not_fit_its_model_with_their_devices() {
    let logs =
        |spec| workload("apps/v1/DaemonSet", "1", spec).with(json!({"metadata": {"name": "logs"}}));
    let full = [
        node("a", 4),
        pod("full", "4").on("a"),
        logs(json!({})),
        web("1", json!({"replicas": 7})),
    ];
    assert_eq!(nodes_for(full), json!([3, ["default/logs-a"]]));

    let with_gpu = json!({"template": {"spec": devices::using_template("one")}});
    let gpus = [
        devices::class(),
        devices::slice("a", 2),
        devices::template(devices::claim("one", 1)),
    ];
    let users = [
        logs(with_gpu.clone()),
        web("1", with_gpu.with(json!({"replicas": 3}))),
    ];
    assert_eq!(
        nodes_for([&gpus[..], &users, &[node("a", 9)]].concat()),
        json!([2, []])
    );
}

#[test]
fn gates_gangs_and_a_policy_without_limits_all_get_an_answer() {
    let gated = pod("gated", "1").spec(json!({"schedulingGates": [{"name": "a.b/c"}]}));
    assert_eq!(
        nodes_for([node("a", 4), gated]),
        json!([0, ["default/gated"]])
    );

    let stuck = ask(
        [vec![node("a", 2)], Flavour::Plugins.gang("job", 3)].concat(),
        "--of=pod/job-0",
    );
    assert!(
        stuck["fits"] == 0 && stuck["limitedBy"].as_str().unwrap().contains("2 of 3 fit"),
        "{stuck}"
    );
    let member = Flavour::Plugins.member("job", 0);
    let idle = web(
        "1",
        json!({"replicas": 0, "template": {"metadata": {"labels": member["metadata"]["labels"]}}}),
    );
    assert_eq!(
        ask(
            [node("a", 4), Flavour::Plugins.group("job", 3), idle],
            "--of=deploy/web"
        )["fits"],
        4
    );

    let folder = Folder::new();
    folder.write("open.yaml", "plugins: {filter: [{name: NodeName}]}");
    let args = ["capacity", "-f=-", "--of=pod/p", "--config=open.yaml"];
    let outcome = folder.berth_with_stdin(&args, list([node("a", 1), pod("p", "1")]));
    assert!(outcome.failure().contains("more than 110 fit"));
}

#[test]
fn nodes_are_counted_for_rules_gangs_devices_and_pods_yet_to_be_made() {
    let apart =
        json!({"replicas": 4, "template": {"spec": pod_rule("podAntiAffinity", "web", HOSTNAME)}});
    assert_eq!(nodes_for([node("a", 9), web("1", apart)]), json!([3, []]));
    assert_eq!(
        nodes_for([vec![node("a", 2)], Flavour::Plugins.gang("job", 9)].concat()),
        json!([4, []])
    );
    let in_order = workload("apps/v1/StatefulSet", "2", json!({"replicas": 6}));
    assert_eq!(nodes_for([node("a", 4), in_order]), json!([2, []]));
    let with_gpu = json!({"replicas": 5, "template": {"spec": devices::using_template("one")}});
    let gpus = [
        devices::class(),
        devices::slice("a", 2),
        devices::template(devices::claim("one", 1)),
    ];
    assert_eq!(
        nodes_for(gpus.into_iter().chain([node("a", 9), web("1", with_gpu)])),
        json!([2, []])
    );
}
