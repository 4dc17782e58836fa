//! One policy in five languages.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use berth_cluster::{Cluster, Kind, Node, Object, Pod, ReadLog};
use berth_plugin::{Call, Plugin, Runtime, Settings};
use berth_tests::eventually;
use berth_tests::objects::{Extend, kind_of, list, node, object, pod};
use serde_json::{Value, json};

use super::{Desk, LANGUAGES};
use crate::site::Site;

const CONFIG: &str = "plugins: {autoload: true}
pluginsConfig: [{name: Policy, config: {label: pool, seats: 3},
  access: {write: [v1/ConfigMap], create: [v1/ConfigMap], writeStatus: [v1/Pod]}}]";

pub(super) static MODULES: LazyLock<[Vec<u8>; 5]> = LazyLock::new(|| {
    LANGUAGES.map(|language| {
        Desk::new().build("Policy", language, &format!("tests/conformance/{language}"))
    })
});

fn config_map(name: &str, data: Value) -> Value {
    object(
        "v1/ConfigMap",
        name,
        json!({"metadata": {"namespace": "default"}, "data": data}),
    )
}

fn cluster(nodes: u32) -> Vec<Value> {
    let nodes = (0..nodes).map(|number| {
        node(&format!("n{number}"), 2 + number).label("pool", ["a", "b", "c"][number as usize % 3])
    });
    nodes
        .chain([
            config_map("weights", json!({"a": "5000", "b": "0.5"})),
            config_map("ledger", json!({"open": "yes"})),
        ])
        .collect()
}

fn varied_pod(number: usize) -> Value {
    let pod = pod(&format!("p{number}"), ["500m", "1", "3"][number % 3])
        .label("app", ["web", "db"][number % 2]);
    match number % 11 {
        0 | 1 => pod.label("pool", "b"),
        2 => pod.annotation("unscored", "yes"),
        mode @ 3..7 => pod.label("mode", ["skip", "only", "later", "ledger"][mode - 3]),
        _ => pod,
    }
}

#[test]
fn each_language_decides_the_same() {
    let desk = Desk::new();
    fs::create_dir(desk.path("plugins")).unwrap();
    fs::write(desk.path("berth.yaml"), CONFIG).unwrap();
    fs::write(
        desk.path("in.json"),
        list(cluster(7).into_iter().chain((0..44).map(varied_pod))),
    )
    .unwrap();
    fs::write(
        desk.path("failing.json"),
        list([node("a", 1), pod("p", "1").label("mode", "fail")]),
    )
    .unwrap();
    let outcomes = MODULES.each_ref().map(|wasm| {
        fs::write(desk.path("plugins/Policy.wasm"), wasm).unwrap();
        assert!(
            desk.simulate(&["-f", "failing.json", "--config=berth.yaml"])[0]
                .contains("told to fail")
        );
        let flags = [
            "-f",
            "in.json",
            "--config=berth.yaml",
            "--plugin-dir=plugins",
        ];
        (
            desk.json(&[&["explain"], &flags[..]].concat()),
            desk.simulate(&flags[..3]),
        )
    });
    for (language, outcome) in LANGUAGES.iter().zip(&outcomes) {
        assert_eq!(*outcome, outcomes[0], "{language}");
    }
    let everything = format!("{:?}", outcomes[0]);
    for reason in [
        "wrong pool",
        "no room",
        "crowded",
        "no seat",
        "not yet, café",
        "didn't satisfy plugin",
    ] {
        assert!(everything.contains(reason), "no pod met with {reason}");
    }
}

#[test]
fn each_language_replaces_the_last_in_a_running_scheduler() {
    let (modules, site) = (&*MODULES, Site::new());
    site.api().create_all(cluster(2));
    site.configure(CONFIG);
    site.install("Policy", &modules[4]);
    let mut berth = site.replica(&site.plane.admin_kubeconfig(), &[]);
    let ledger = config_map("ledger", json!({}));
    for (language, wasm) in LANGUAGES.into_iter().zip(modules) {
        site.install("Policy", wasm);
        berth.wait_for_module("Policy", wasm);
        let pod = pod(language, "1")
            .label("mode", "ledger")
            .label("app", "web");
        site.api().create(&pod);
        eventually("the write", || {
            (site.api().current(&ledger)?["data"]["pod"] == language).then_some(())
        });
        site.api().patch(&ledger, json!({"data": {"open": "no"}}));
        berth
            .process
            .wait_for_log(&format!("text=\"unreserved {language} from n0\""), 1);
        site.api()
            .patch(&ledger, json!({"data": {"open": "yes", "ready": "yes"}}));
        // A retry does not repeat the choice that just failed.
        assert_eq!(site.bound(language), "n1");
        assert_eq!(
            site.pod(language)["metadata"]["annotations"]["example.com/seat"],
            "n1/0"
        );
        // Rust's target has no standard output.
        assert!(
            language == "rust"
                || berth
                    .process
                    .log()
                    .contains(&format!("text=\"printed {language}\""))
        );
        site.api().delete(&pod);
        site.api().patch(&ledger, json!({"data": {"ready": null}}));

        let name = format!("{language}-receipt");
        let seated = berth_tests::objects::pod(&name, "1").label("mode", "receipt");
        site.api().create(&seated);
        let node = site.bound(&name);
        eventually("the status", || {
            (site.pod(&name)["status"]["message"] == "seated").then_some(())
        });
        assert_eq!(
            site.api().current(&config_map(&name, json!({}))).unwrap()["data"]["node"],
            node
        );
        site.api().delete(&seated);
    }
}

/// The policy in one language, with no engine around it.
pub(super) fn load(language: usize) -> Plugin {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("berth/compiled");
    let module = Runtime::new(Some(&cache))
        .unwrap()
        .compile(&MODULES[language])
        .unwrap();
    let mut settings = Settings {
        config: Some(r#"{"label": "pool", "seats": 3}"#.into()),
        ..Settings::default()
    };
    settings.access.write.extend(Kind::parse("v1/ConfigMap"));
    settings.access.is_trial = true;
    Plugin::new("Policy".into(), module, settings).unwrap()
}

/// Every call of an attempt, with no cache. Memory may grow only while the language's collector warms up.
fn endure(language: usize) {
    const ATTEMPTS: usize = 100_000;
    let (mut plugin, mut cache) = (load(language), Cluster::default());
    for object in cluster(3) {
        match Kind::parse(&kind_of(&object)).unwrap() {
            kind if kind == Kind::node() => {
                _ = cache.apply_node(Node::parse(&object.to_string()).unwrap())
            }
            kind => _ = cache.apply_object(&kind, Object::parse(&object.to_string()).unwrap()),
        }
    }
    let pods: Vec<_> = (0..33)
        .map(|number| Arc::new(Pod::parse(&varied_pod(number).to_string()).unwrap()))
        .collect();
    let (mut warm, mut peak) = (0, 0);
    for (attempt, pod) in pods.iter().cycle().take(ATTEMPTS).enumerate() {
        macro_rules! call {
            ($function:ident $(, $argument:expr)?) => {{
                let call = Call { cluster: &mut cache, pod, now: Default::default(), seed: 0, reads: &mut ReadLog::default() };
                plugin.$function(call $(, $argument)?).unwrap()
            }};
        }
        if matches!(call!(pre_filter), berth_plugin::PreFiltered::Proceed) {
            call!(filter, &[0, 1, 2]);
        }
        if call!(pre_score, &[]) {
            let scores = call!(score, &[0, 1, 2]);
            call!(normalize, scores);
        }
        call!(reserve, 0);
        if attempt % 10 == 0 {
            call!(unreserve, "n0");
        }
        peak = plugin.memory_bytes().max(peak);
        if attempt == ATTEMPTS / 4 {
            warm = peak;
        }
    }
    assert!(
        peak <= warm + warm / 8,
        "it grew from {warm} to {peak} bytes"
    );
}

#[test]
fn each_language_endures_100_000_attempts_with_flat_memory() {
    std::thread::scope(|scope| {
        for (position, language) in LANGUAGES.into_iter().enumerate() {
            std::thread::Builder::new()
                .name(language.into())
                .spawn_scoped(scope, move || endure(position))
                .unwrap();
        }
    });
}
