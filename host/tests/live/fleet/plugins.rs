//! Plugins on each side, and Vela's files.

use berth_tests::eventually;
use berth_tests::guests::probe;
use berth_tests::objects::{Extend, node, pod};
use serde_json::json;

use super::*;
use crate::site::succeed;

const VELA: &str = "polaris-slo-cloud.github.io";

#[test]
fn files_with_velas_quirks_load_and_its_plugins_decide() {
    let at = |name, location| node(name, 4).label(&format!("{VELA}/geo-location"), location);
    let battery = |node: Value, level| {
        node.label(&format!("{VELA}/battery.level"), level)
            .label(&format!("{VELA}/battery.capacity-mah"), "900")
    };
    let edge = [
        battery(at("flat", "48_16"), "5"),
        battery(at("near", "48.01_16"), "80"),
        at("further", "48.05_16"),
        at("away", "50_16"),
    ];
    let agent = BERTH.prepare_agent(json!({})).simulating(edge);
    let file = include_str!("../../../../config/fleet/agent.yaml")
        .replace("127.0.0.1:8081", &agent.url[7..]);
    let agent = agent.file("berth.yaml", file).started();
    let scheduler = BERTH.prepare_scheduler(&[], json!({}));
    let file = format!(
        r#"schedulerName: polaris-scheduler
nodesToSampleBp: 10000
parallelNodeSamplers: 0
parallelDecisionPipelines:
operatingMode: multiCluster
submitPodListenOn: ["{}"]
remoteClusters:
  clusterB":
    baseUri: {}/v1/
plugins:
  sort: {{name: PrioritySort}}
  sampleNodes: {{name: RemoteNodesSampler}}
  preFilter: [{{name: ResourcesFit}}]
  filter: [{{name: ResourcesFit}}]
  preScore:
  score: [{{name: ResourcesFit, weight: 1}}]
  reserve: []
pluginsConfig:
  - {{name: ResourcesFit, config: {{scoringMode: LeastAllocated}}}}
  - {{name: RemoteNodesSampler, config: {{samplingStrategy: round-robin, maxConcurrentRequestsPerInstance: 0, percentageOfClustersToSample: 150}}}}
  - {{name: Plugin1, config: {{keyA: a, nestedObj: {{keyB: 1, keyC: c}}}}}}
"#,
        &scheduler.url[7..],
        agent.url
    );
    let scheduler = scheduler.file("berth.yaml", file).started();
    assert!(scheduler.log().contains("Plugin1 is not enabled"));

    let camera = pod("camera", "1").label(&format!("{VELA}/geo-location.target-location"), "48_16");
    let camera = camera.label(&format!("{VELA}/battery.min-level"), "50");
    assert_error(&commit(&agent, &camera, "flat"), 409, "too little battery");
    assert_error(&commit(&agent, &camera, "away"), 409, "too far away");
    scheduler.submit(&camera);
    assert_eq!(scheduler.placed("camera"), "clusterB\"/near");
}

#[test]
fn nodes_of_the_same_name_are_told_apart_and_both_sides_scores_count() {
    let with_use = |cpu| {
        BERTH.simulated_agent(
            [node("n0", 10), pod("used", cpu).on("n0")],
            lists(&[], &["GeoLocation"]),
        )
    };
    let (emptier, fuller) = (with_use("1"), with_use("5"));
    let most = json!({"name": "ResourcesFit", "config": {"scoringMode": "MostAllocated"}});
    let mut config = thorough(
        json!({"plugins": {"filter": named(&["NodeAffinity"]), "score": named(&["ResourcesFit"])}}),
    );
    config["pluginsConfig"].as_array_mut().unwrap().push(most);
    let scheduler = BERTH.scheduler(
        &[("emptier", &emptier.url), ("fuller", &fuller.url)],
        config,
    );
    // On a busy machine, one of the agents may be too late for a sample.
    let mut names = (0..).map(|number| format!("packed{number}"));
    let record = eventually("a sample of both", || {
        scheduler.submit(&pod(&names.next()?, "0"));
        scheduler
            .records("SchedulingSuccess")
            .into_iter()
            .find(|record| record["sampledNodes"] == 2)
    });
    assert_eq!(record["cluster"], "fuller");
    scheduler.submit(
        &pod("pinned", "1").spec(json!({"nodeSelector": {"berth.dev/cluster": "emptier"}})),
    );
    assert_eq!(scheduler.placed("pinned"), "emptier/n0");
}

#[test]
fn the_least_recently_used_node_takes_each_pod_on_either_side() {
    for (on_agent, on_scheduler) in [
        (&["LeastRecentlyUsedNode"][..], &[][..]),
        (&[], &["LeastRecentlyUsedNode"]),
    ] {
        let agent = BERTH.simulated_agent(nodes(&[9; 5]), lists(&[], on_agent));
        let scheduler = BERTH.scheduler(
            &[("edge", &agent.url)],
            thorough(json!({"plugins": {"score": named(on_scheduler)}})),
        );
        let used = ["a", "b", "c", "d", "e"].map(|name| {
            scheduler.submit(&pod(name, "1"));
            scheduler.placed(name)
        });
        assert_eq!(std::collections::BTreeSet::from(used).len(), 5);
    }
}

#[test]
fn a_users_module_runs_and_reloads_on_both_sides_and_any_filter_can_check_conflicts() {
    let only = |node| json!({"name": "Rule", "config": {"only": node}});
    let config = json!({"bindingPlugins": {"checkConflicts": named(&["Rule"])}, "pluginsConfig": [only("n1")]});
    let agent = BERTH
        .prepare_agent(lists(&[], &[]).with(config))
        .file("plugins/Rule.wasm", probe())
        .simulating(nodes(&[9; 3]))
        .started();
    assert_eq!(
        names_in(&sample(&agent, "random", &pod("a", "1"), 10_000)).len(),
        3
    );
    let config = json!({"plugins": {"filter": named(&["Rule"])}, "pluginsConfig": [only("n2")]});
    let scheduler = BERTH
        .prepare_scheduler(&[("edge", &agent.url)], config)
        .file("plugins/Rule.wasm", probe())
        .started();

    scheduler.submit(&pod("a", "1"));
    scheduler.held("a", "waiting", "edge: node n2: ");
    scheduler.edit_config(r#""n2""#, r#""n1""#);
    assert_eq!(scheduler.placed("a"), "edge/n1");
    agent.edit_config(r#""n1""#, r#""n0""#);
    eventually("the agent to reload", || {
        (commit(&agent, &pod("b", "1"), "n0").status == 201).then_some(())
    });
}

#[test]
fn a_plugin_that_needs_more_than_samples_and_a_file_for_the_other_role_are_refused() {
    let clusters = [("edge", "http://127.0.0.1:1")];
    let log = refusal(BERTH.prepare_scheduler(
        &clusters,
        json!({"plugins": {"filter": named(&["InterPodAffinity"])}}),
    ));
    assert!(
        log.contains("plugins.filter[0]")
            && log.contains("which samples lack; enable it on the agents"),
        "{log}"
    );
    assert!(
        refusal(
            BERTH
                .prepare_scheduler(&clusters, json!({}))
                .file("berth.yaml", "cutoffBeforeCommit: true")
        )
        .contains("berth agent")
    );
    assert!(
        refusal(BERTH.prepare_agent(json!({"remoteClusters": {}})))
            .contains("this is a scheduler's key")
    );
}

#[test]
fn the_examples_are_valid_and_the_demo_places_every_pod() {
    let checkout = |path| format!("{}/../config/{path}", env!("CARGO_MANIFEST_DIR"));
    let run = |program: &str, args: &[&str]| {
        succeed(
            std::process::Command::new(program)
                .args(args)
                .env("XDG_CACHE_HOME", BERTH.cache),
        )
    };
    assert!(
        run(
            BERTH.path,
            &["config", "check", &checkout("fleet/agent.yaml")]
        )
        .contains("checkConflicts")
    );
    assert!(
        run(
            BERTH.path,
            &["config", "check", &checkout("fleet/scheduler.yaml")]
        )
        .contains("ResourcesFit")
    );
    let shown = run(&checkout("demo/fleet.sh"), &[BERTH.path]);
    for text in [
        r#""cluster":"vienna","node":"mast-2""#,
        r#""cluster":"graz""#,
        r#""state":"waiting""#,
        r#""cluster":"cloud""#,
    ] {
        assert!(shown.contains(text), "{shown}");
    }
}
