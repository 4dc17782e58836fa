use std::fs;
use std::os::unix::fs::symlink;

use berth_tests::guests::{REJECT_ALL, handwritten, probe};
use berth_tests::objects::{node, pod};

use crate::site::{Site, by_node, pods};

const IN_FORCE: &str = "the new policy is in force";

#[test]
fn a_module_applies_however_it_arrives_and_a_broken_one_changes_nothing() {
    let site = Site::new();
    site.api().create(&node("a", 9));
    let mut berth = site.start();
    let (rule, closed, open) = (
        site.path("plugins/Rule.wasm"),
        handwritten("filter", REJECT_ALL),
        handwritten("filter", ""),
    );

    fs::write(&rule, &closed).unwrap();
    berth.wait_for_log(IN_FORCE, 1);
    fs::write(&rule, &open[..open.len() / 2]).unwrap();
    berth.wait_for_log("Rule.wasm: it is not valid wasm", 1);
    site.configure("plugins: [");
    berth.wait_for_log("berth.yaml:1", 1);
    site.api().create(&pod("p", "1"));
    site.pending("p", "1 closed");

    fs::write(site.path("plugins/draft"), &open).unwrap();
    fs::rename(site.path("plugins/draft"), &rule).unwrap();
    assert_eq!(site.bound("p"), "a");

    // As the kubelet updates a ConfigMap volume.
    let publish = |version: &str, wasm: &[u8]| {
        fs::create_dir(site.path("plugins").join(version)).unwrap();
        fs::write(
            site.path("plugins").join(version).join("Mounted.wasm"),
            wasm,
        )
        .unwrap();
        symlink(version, site.path("plugins/..data_tmp")).unwrap();
        fs::rename(site.path("plugins/..data_tmp"), site.path("plugins/..data")).unwrap();
    };
    publish("..1", &open);
    symlink("..data/Mounted.wasm", site.path("plugins/Mounted.wasm")).unwrap();
    berth.wait_for_log(IN_FORCE, 3);
    publish("..2", &closed);
    berth.wait_for_log(IN_FORCE, 4);
    site.api().create(&pod("q", "1"));
    site.pending("q", "1 closed");
    fs::remove_file(site.path("plugins/Mounted.wasm")).unwrap();
    assert_eq!(site.bound("q"), "a");
}

#[test]
fn swaps_under_load_lose_no_pod() {
    let site = Site::new();
    fs::write(site.path("plugins/Rule.wasm"), probe()).unwrap();
    let favour = |node: &str| {
        site.configure(&format!(
            "plugins: {{extends: default, autoload: true, score: [{{name: Rule, weight: 99}}]}}
pluginsConfig: [{{name: Rule, config: {{favourite: {node}}}}}]"
        ));
    };
    favour("n0");
    site.api()
        .create_all((0..6).map(|number| node(&format!("n{number}"), 10)));
    let mut berth = site.start();

    let mut load = pods(600, "100m");
    for round in 1..6 {
        let batch: Vec<_> = load.by_ref().take(100).collect();
        std::thread::scope(|scope| {
            let api = site.api();
            scope.spawn(move || api.create_all(batch));
            let swapped = berth.log().matches(IN_FORCE).count();
            fs::write(
                site.path("plugins/Other.wasm"),
                handwritten("filter", &"(nop)".repeat(round)),
            )
            .unwrap();
            favour(&format!("n{round}"));
            berth.wait_for_log("reloaded the configuration", round);
            berth.wait_for_log(IN_FORCE, swapped + 1);
        });
    }
    site.api().create_all(load);
    assert!(
        by_node(&site.drained(600))
            .values()
            .all(|pods| pods.len() == 100)
    );
    assert!(site.events("FailedScheduling").is_empty());
}
