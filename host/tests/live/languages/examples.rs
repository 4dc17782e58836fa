//! The examples that do the jobs of scheduler-plugins' plugins, each on a control plane.

use std::fs;
use std::process::Command;

use berth_tests::objects::{Extend, node, object, pod};
use berth_tests::{Process, eventually, free_port, web};
use serde_json::{Value, json};

use super::{Desk, checkout};
use crate::site::{Replica, Site, succeed};

/// A control plane with the example built, installed and configured.
fn site_with(name: &str, language: &str) -> Site {
    let folder = format!("sdk/examples/{name}");
    let wasm = Desk::new().build(name, language, &folder);
    let site = Site::new();
    site.install(name, &wasm);
    site.configure(&fs::read_to_string(checkout(&format!("{folder}/berth.yaml"))).unwrap());
    site
}

fn start(site: &Site) -> Replica {
    site.replica(&site.plane.admin_kubeconfig(), &[])
}

fn guaranteed(name: &str, cpu: &str) -> Value {
    let amounts = json!({"cpu": cpu, "memory": "1M"});
    pod(name, cpu)
        .spec(json!({"containers": [{"resources": {"requests": amounts, "limits": amounts}}]}))
}

fn priority_class(name: &str, value: i32) -> Value {
    object(
        "scheduling.k8s.io/v1/PriorityClass",
        name,
        json!({"value": value}),
    )
}

fn of_class(class: &str, name: &str, cpu: &str) -> Value {
    pod(name, cpu).spec(json!({"priorityClassName": class}))
}

#[test]
fn qos_sort_serves_priority_and_then_the_qos_class() {
    let site = site_with("qos-sort", "c");
    site.api().create_all([
        node("n", 2),
        priority_class("high", 9),
        pod("a-burstable", "1"),
    ]);
    site.api().create_all([
        guaranteed("b-guaranteed", "1"),
        of_class("high", "c-important", "1"),
    ]);
    let _berth = start(&site);
    site.bound("b-guaranteed");
    site.bound("c-important");
    site.pending("a-burstable", "Insufficient cpu");
}

#[test]
fn preemption_toleration_protects_a_class_for_ever_or_for_a_time() {
    let site = site_with("preemption-toleration", "js");
    let tolerant = |name, seconds| {
        priority_class(name, 1)
            .annotation(
                "preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority",
                "100",
            )
            .annotation(
                "preemption-toleration.scheduling.x-k8s.io/toleration-seconds",
                seconds,
            )
    };
    site.api().create_all([
        node("a", 1),
        tolerant("lasting", "-1"),
        tolerant("brief", "3"),
        priority_class("middle", 50),
        priority_class("top", 100),
    ]);
    let _berth = start(&site);
    site.api().create(&of_class("lasting", "lasting", "1"));
    site.bound("lasting");
    site.api().create(&node("b", 1));
    site.api().create(&of_class("brief", "brief", "1"));
    site.bound("brief");

    let is_leaving = |name| {
        site.pod(name)["metadata"]["deletionTimestamp"].is_string() || site.pod(name).is_null()
    };
    site.api().create(&of_class("middle", "middle", "1"));
    eventually("the toleration to end", || {
        is_leaving("brief").then_some(())
    });
    assert!(!is_leaving("lasting"));
    site.api().create(
        &of_class("top", "top", "1").spec(json!({"nodeSelector": {"kubernetes.io/hostname": "a"}})),
    );
    eventually("the top class to preempt", || {
        is_leaving("lasting").then_some(())
    });
}

#[test]
fn a_failed_assert_in_c_names_its_line() {
    let desk = Desk::new();
    succeed(&mut desk.berth(&["plugin", "new", "rule", "--lang=c"]));
    let source = "#include <assert.h>\n#include \"berth/berth.h\"\n\
        static double score(berth_node node) { assert(node.position > 9); return 0; }\n\
        const berth_plugin berth_this_plugin = {.score = score};\n";
    fs::write(desk.path("rule/plugin.c"), source).unwrap();
    succeed(&mut desk.berth(&["plugin", "build", "rule", "--out=plugins"]));
    let failure =
        Desk::failure(&mut desk.berth(&["plugin", "check", "plugins/rule.wasm", "--nodes=2"]));
    assert!(
        failure.contains("node.position > 9 (./plugin.c: score: 3)"),
        "{failure}"
    );
}

#[test]
fn errors_in_typescript_name_the_authors_line() {
    let desk = Desk::new();
    succeed(&mut desk.berth(&["plugin", "new", "rule", "--lang=js"]));
    fs::remove_file(desk.path("rule/plugin.js")).unwrap();
    let save = |body: &str| {
        let head = "import { Plugin } from \"./berth/index.js\";\ninterface Erased {\n}\n\n";
        let class = format!(
            "export default class Rule extends Plugin {{\n  score(): number {{\n    {body}\n  }}\n}}\n"
        );
        fs::write(desk.path("rule/plugin.ts"), head.to_owned() + &class).unwrap();
        desk.berth(&["plugin", "build", "rule", "--out=plugins"])
    };
    let complaint = String::from_utf8(save("return 'text';").output().unwrap().stderr).unwrap();
    assert!(complaint.contains("plugin.ts(7,5)"), "{complaint}");
    succeed(&mut save("throw new Error('no score');"));
    let failure =
        Desk::failure(&mut desk.berth(&["plugin", "check", "plugins/rule.wasm", "--nodes=2"]));
    assert!(
        failure.contains("no score") && failure.contains("plugin.ts:7"),
        "{failure}"
    );
}

#[test]
fn pod_state_prefers_terminating_pods_and_avoids_nominated_ones() {
    let site = site_with("pod-state", "go");
    let held = |name, node| {
        pod(name, "1")
            .with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))
            .on(node)
    };
    site.api().create_all([
        node("a", 4),
        node("b", 4),
        node("c", 400),
        priority_class("high", 9),
    ]);
    site.api().create_all([
        held("leaving", "a"),
        held("victim", "b")
            .spec(json!({"containers": [{"resources": {"requests": {"cpu": "2"}}}]})),
    ]);
    site.api().delete(&pod("leaving", "0"));
    let _berth = start(&site);
    let on_b = json!({"nodeSelector": {"kubernetes.io/hostname": "b"}});
    site.api()
        .create(&of_class("high", "nominee", "3").spec(on_b));
    eventually("the eviction", || {
        site.pod("victim")["metadata"]["deletionTimestamp"]
            .as_str()
            .map(drop)
    });
    site.api().create(&pod("p", "0"));
    assert_eq!(site.bound("p"), "a");

    // On b, the terminating victim and the nominee cancel out.
    let explained = site.json(&[
        "explain",
        "p",
        "--config=berth.yaml",
        "--plugin-dir=plugins",
    ]);
    let nodes = explained[0]["nodes"].as_array().unwrap();
    let score = |name| &nodes.iter().find(|it| it["name"] == name).unwrap()["scores"]["pod-state"];
    assert_eq!(
        [score("a"), score("b"), score("c")].map(Value::as_f64),
        [100.0, 0.0, 0.0].map(Some)
    );
}

/// A real Prometheus that scrapes `/metrics` of the file server. Returns its address too.
fn prometheus(site: &Site, exporter: &web::FileServer) -> (Process, String) {
    let target = exporter.url.trim_start_matches("https://");
    let job = json!({"job_name": "nodes", "scheme": "https", "tls_config": {"insecure_skip_verify": true}, "static_configs": [{"targets": [target]}]});
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
    fs::write(site.path("prometheus.yml"), config.to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new("prometheus");
    command
        .current_dir(site.path(""))
        .arg(format!("--web.listen-address={address}"));
    let process = Process::start(&mut command, &site.path("prometheus.log"));
    eventually("the first scrape", || {
        let reply = web::get(&format!("http://{address}/api/v1/query?query=load"))?;
        reply.text.contains("warm").then_some(())
    });
    (process, address)
}

#[test]
fn target_load_follows_prometheus_and_a_snapshot_keeps_its_values() {
    let site = site_with("target-load", "python");
    let exporter = web::FileServer::start();
    let publish = |warm: f32, idle: f32| {
        let lines = format!(
            "load{{node=\"warm\"}} {warm}\nload{{node=\"idle\"}} {idle}\nload{{node=\"hot\"}} 0.9\n"
        );
        exporter.put("/metrics", lines.as_bytes());
    };
    publish(0.3, 0.0);
    let (prometheus, address) = prometheus(&site, &exporter);
    let config = fs::read_to_string(site.path("berth.yaml")).unwrap();
    let query = config
        .lines()
        .find_map(|line| line.trim().strip_prefix("query: "))
        .unwrap();
    site.configure(
        &config
            .replace(query, "load")
            .replace("prometheus.monitoring:9090", &address)
            .replace("intervalSeconds: 30", "intervalSeconds: 1"),
    );
    site.api()
        .create_all([node("warm", 100), node("idle", 100), node("hot", 100)]);
    let mut berth = start(&site);
    site.api().create(&pod("first", "1"));
    assert_eq!(site.bound("first"), "warm");

    let policy = ["--config=berth.yaml", "--plugin-dir=plugins"];
    site.output(&[&["snapshot", "--out=cluster.json"], &policy[..]].concat());
    fs::write(site.path("pod.json"), pod("planned", "1").to_string()).unwrap();
    let simulated = site.json(
        &[
            &["simulate", "-f", "cluster.json", "-f", "pod.json"],
            &policy[..],
        ]
        .concat(),
    );
    assert_eq!(simulated["placements"][0]["node"], "warm");

    publish(0.8, 0.2);
    let mut names = (0..).map(|number| format!("p{number}"));
    eventually("the new load to count", || {
        let name = names.next()?;
        site.api().create(&pod(&name, "1m"));
        (site.bound(&name) == "idle").then_some(())
    });

    drop(prometheus);
    berth.process.wait_for_log("cannot poll a data source", 1);
    eventually("the values to age", || {
        berth
            .metric("berth_data_source_age_seconds{source=\"CpuLoad\"}")
            .filter(|age| *age >= 2.0)
    });
    site.api().create(&pod("last", "1m"));
    assert_eq!(site.bound("last"), "idle");
}

#[test]
fn numa_zones_keeps_each_pod_in_one_zone_before_the_exporter_has_counted_it() {
    let site = site_with("numa-zones", "rust");
    let version = json!({"name": "v1alpha2", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let definition = json!({"spec": {"group": "topology.node.k8s.io", "scope": "Cluster", "versions": [version],
        "names": {"plural": "noderesourcetopologies", "kind": "NodeResourceTopology"}}});
    let definition = object(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        "noderesourcetopologies.topology.node.k8s.io",
        definition,
    );
    site.api()
        .create(&definition.annotation("api-approved.kubernetes.io", "unapproved, for tests"));
    let topology = |name, cpus: [&str; 2]| {
        let zone = |number: usize| json!({"name": format!("node-{number}"), "resources": [{"name": "cpu", "allocatable": cpus[number], "available": cpus[number]}]});
        object(
            "topology.node.k8s.io/v1alpha2/NodeResourceTopology",
            name,
            json!({"zones": [zone(0), zone(1)]}),
        )
    };
    let publish = |topology: Value| {
        let path = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies";
        eventually("the kind to be served", || {
            site.api().try_post(path, &topology).ok()
        });
    };
    publish(topology("split", ["2", "2"]));
    publish(topology("wide", ["4", "4"]));
    site.api().create_all([node("split", 4), node("wide", 9)]);
    let _berth = start(&site);
    let zones = ["p", "q"].map(|name| {
        site.api().create(&guaranteed(name, "3"));
        assert_eq!(site.bound(name), "wide");
        site.pod(name)["metadata"]["annotations"]["example.com/numa-zone"].clone()
    });
    assert_ne!(zones[0], zones[1]);
    site.api().create(&guaranteed("r", "3"));
    site.pending("r", "2 node(s) had no NUMA zone with room");
    site.api().delete(&pod("p", "0"));
    assert_eq!(site.bound("r"), "wide");
}
