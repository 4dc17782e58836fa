use std::fs;

use berth_tests::guests::probe;
use berth_tests::objects::{list, node, pod};

use crate::support::{Folder, checkout};

fn files_in(folder: &str) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(checkout(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|it| it == "yaml"))
        .collect();
    assert!(files.len() > 3);
    files
}

#[test]
fn each_bad_configuration_gets_the_message_beside_it() {
    let folder = Folder::new();
    for path in files_in("host/tests/cli/bad-configs") {
        folder.write("berth.yaml", fs::read(&path).unwrap());
        let expected = fs::read_to_string(path.with_extension("txt")).unwrap();
        assert_eq!(
            folder.berth(&["config", "check", "berth.yaml"]).failure(),
            expected.trim_end(),
            "{path:?}"
        );
    }
}

#[test]
fn every_example_is_valid_and_warns_of_nothing() {
    for path in files_in("config") {
        let outcome = Folder::new().berth(&["config", "check", path.to_str().unwrap()]);
        assert!(
            outcome.success().contains("is valid") && outcome.stderr.is_empty(),
            "{path:?}: {}",
            outcome.stderr
        );
    }
}

/// The rows of `config check`, with single spaces.
pub fn checked(config: &str) -> (Vec<String>, String) {
    let folder = Folder::new();
    folder.write("berth.yaml", config);
    let outcome = folder.berth(&["config", "check", "berth.yaml"]);
    let rows = outcome
        .success()
        .lines()
        .skip(3)
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "));
    (rows.collect(), outcome.stderr)
}

#[test]
fn without_extends_the_lists_are_the_whole_profile() {
    let (rows, warnings) = checked(
        "schedulerName: edge\noperatingMode: singleCluster\nnodesToSampleBp:\nparallelNodeSamplers: 4
plugins: {sort: {name: PrioritySort}, preFilter: [{name: NodePorts}], filter: [{name: NodePorts}], score: [{name: ImageLocality, weight: 0}]}
pluginsConfig: [{name: Plugin1, config: {keyA: 1}}]",
    );
    assert_eq!(
        rows,
        [
            "edge filter NodePorts",
            "edge postFilter -",
            "edge score ImageLocality×1",
            "edge reserve -"
        ]
    );
    assert!(
        warnings.contains("berth.yaml:4: parallelNodeSamplers")
            && warnings.contains("Plugin1 is not enabled"),
        "{warnings}"
    );
}

#[test]
fn the_default_profile_can_lose_plugins_and_change_weights() {
    let (rows, _) = checked(
        "plugins: {extends: default, disabled: [{name: ImageLocality}, {name: DefaultPreemption}], score: [{name: NodeAffinity, weight: 7}]}",
    );
    let scores = "NodeAffinity×7, TaintToleration×3, NodeResourcesFit×1, VolumeBinding×1, PodTopologySpread×2, InterPodAffinity×2, DynamicResources×2, NodeResourcesBalancedAllocation×1";
    assert_eq!(
        rows[2..],
        [
            "berth postFilter DynamicResources",
            &format!("berth score {scores}"),
            "berth reserve VolumeBinding, DynamicResources"
        ]
    );
}

#[test]
fn a_kube_scheduler_configuration_merges_its_lists_as_kube_scheduler_does() {
    let (rows, warnings) = checked(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nleaderElection: {leaderElect: true}
profiles:
- schedulerName: few
  plugins:
    multiPoint:
      disabled: [{name: '*'}]
      enabled: [{name: PrioritySort}, {name: DefaultBinder}, {name: TaintToleration, weight: 4}, {name: NodeAffinity}, {name: NodePorts}]
    filter: {enabled: [{name: NodeName}, {name: NodePorts}], disabled: [{name: TaintToleration}]}
- schedulerName: unscored
  plugins: {preScore: {disabled: [{name: '*'}]}, score: {disabled: [{name: '*'}]}}",
    );
    assert_eq!(
        rows[..3],
        [
            "few filter NodePorts, NodeAffinity, NodeName",
            "few postFilter -",
            "few score TaintToleration×4, NodeAffinity×1"
        ]
    );
    assert_eq!(
        rows[6..8],
        [
            "unscored postFilter DefaultPreemption, DynamicResources",
            "unscored score -"
        ]
    );
    assert!(
        warnings.lines().count() == 1
            && warnings.contains("nothing checks resources in the profile few"),
        "{warnings}"
    );
}

#[test]
fn what_kube_scheduler_writes_as_its_defaults_is_the_default_profile() {
    let folder = Folder::new();
    let mut dump = std::process::Command::new("kube-scheduler");
    // It connects to nothing before it writes the file and exits.
    dump.current_dir(folder.path()).args([
        "--master=http://127.0.0.1:1",
        "--secure-port=0",
        "--leader-elect=false",
        "--write-config-to=kube.yaml",
    ]);
    assert!(dump.output().unwrap().status.success());
    let (rows, _) = checked(&fs::read_to_string(folder.path().join("kube.yaml")).unwrap());
    let mut defaults = checked("schedulerName: default-scheduler").0;
    // 1.34 gives DynamicResources no weight, since it has no Score there.
    if berth_tests::ControlPlane::minor_version() == 34 {
        defaults[3] = defaults[3].replace("DynamicResources×2", "DynamicResources×1");
    }
    assert_eq!(rows, defaults);
}

const KUBE: &str = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";

#[test]
fn what_kube_scheduler_would_accept_or_read_otherwise_is_a_warning() {
    let (_, warnings) = checked(&format!(
        "{KUBE}profiles:
- plugins:
    score: {{disabled: [{{name: NodeResourcesLeastAllocated}}]}}
    permit: {{disabled: [{{name: Approval}}]}}"
    ));
    for expected in [
        "berth.yaml:5: profiles[0].plugins.score.disabled[0]: there is no plugin `NodeResourcesLeastAllocated`",
        "berth.yaml:6: profiles[0].plugins.permit.disabled[0]: `Approval` does not run here",
        "leaderElection.leaderElect: it is not set, which kube-scheduler takes as true",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    assert_eq!(
        checked(&format!("{KUBE}leaderElection: {{leaderElect: false}}")).1,
        ""
    );
}

#[test]
fn every_command_warns_of_a_profile_in_which_nothing_checks_resources() {
    let folder = Folder::new();
    folder.write("berth.yaml", "plugins: {score: [{name: NodeResourcesFit}]}");
    folder.write("cluster.json", list([node("a", 1), pod("p", "2")]));
    for command in [
        "config check berth.yaml",
        "simulate -c berth.yaml -f cluster.json",
        "simulate --against berth.yaml -f cluster.json",
        "explain -c berth.yaml -f cluster.json",
        "plugin list -c berth.yaml",
    ] {
        let outcome = folder.berth(&command.split(' ').collect::<Vec<_>>());
        outcome.success();
        assert!(
            outcome
                .stderr
                .contains("berth.yaml:1: plugins: nothing checks resources"),
            "{command}: {outcome:?}"
        );
    }
}

/// A source that no plugin reads is warned of, and the docs leave that plugin to the reader.
fn with_reader_of_data(config: &str) -> String {
    if !config.starts_with("dataSources:") {
        return config.into();
    }
    let names = config
        .lines()
        .filter_map(|line| line.strip_prefix("  - name: "));
    let kinds: Vec<_> = names
        .map(|name| format!("data.berth.dev/v1/{name}"))
        .collect();
    let reads: Vec<_> = kinds.iter().map(|kind| format!("objects:{kind}")).collect();
    format!(
        "{config}plugins: {{extends: default, filter: [{{name: P}}]}}\n\
         pluginsConfig: [{{name: P, source: module.wasm, access: {{read: {kinds:?}}}, config: {{reads: {reads:?}}}}}]"
    )
}

#[test]
fn every_configuration_in_the_docs_is_valid_and_warns_of_nothing() {
    let folder = Folder::new();
    for name in ["Policy", "Cheapest", "Licences"] {
        folder.write(
            &format!("plugins/{name}.wasm"),
            berth_tests::guests::handwritten("filter", ""),
        );
    }
    folder.write(
        "plugins/Cheapest.wasm",
        berth_tests::guests::handwritten("score", ""),
    );
    folder.write("module.wasm", probe());
    let pages = fs::read_dir(checkout("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    let mut count = 0;
    for page in pages.chain([checkout("README.md").into()]) {
        for block in fs::read_to_string(&page)
            .unwrap()
            .split("```yaml\n")
            .skip(1)
        {
            let (config, _) = block.split_once("```").unwrap();
            if config.starts_with("apiVersion") && !config.contains("KubeSchedulerConfiguration") {
                folder
                    .berth_with_stdin(&["simulate", "-f", "-"], config)
                    .success();
                continue;
            }
            // The registries of the examples do not exist, so a file stands in for each address.
            let is_address = |text: &&str| text.starts_with("oci://");
            let addresses = config.split('"').filter(is_address);
            let config = addresses.fold(config.to_owned(), |config, address| {
                config.replace(address, "module.wasm")
            });
            folder.write("berth.yaml", with_reader_of_data(&config));
            let outcome = folder.berth(&["config", "check", "berth.yaml", "--plugin-dir=plugins"]);
            let complaints = outcome
                .stderr
                .lines()
                .filter(|line| !line.contains("is off loopback"));
            assert!(
                outcome.code == Some(0) && complaints.count() == 0,
                "{page:?}: {config}{outcome:?}"
            );
            count += 1;
        }
    }
    assert!(count >= 5, "{count}");
}
