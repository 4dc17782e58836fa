//! Mutated input for every parser, and random replies from guests. A panic is the failure.

use std::fs;
use std::sync::Arc;

use berth_cluster::{Cluster, Declarations, Kind, Node, Object, Pod, ReadLog, Reader};
use berth_manifests::Manifests;
use berth_plugin::{Call, Plugin, Reserved, Runtime, Settings};
use berth_tests::guests::handwritten;
use berth_tests::objects::{Extend, list, node, object, pod};
use berth_tests::{Generator, seeds};
use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

const TOKENS: [&str; 30] = [
    "",
    "0",
    "-1",
    "1e999",
    "1e-999",
    "9223372036854775808",
    "1.5Ei",
    "0.0000000001n",
    "null",
    "[]",
    "{}",
    "[",
    "]",
    ".",
    ",",
    ":",
    "\"",
    "\\",
    "\\ud800",
    "é",
    "\u{0}",
    "\n",
    "\n- ",
    "&a ",
    "*a",
    "<<: ",
    "---\n",
    "!!binary ",
    "@freed",
    "pods:",
];

fn mutate_bytes(random: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..12));
        let new = match random.u8(..4) {
            0 => vec![random.u8(..)],
            1 => bytes[random.usize(..=start)..end].to_vec(),
            _ => TOKENS[random.usize(..TOKENS.len())].into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

fn mutate_text(random: &mut Rng, text: &str) -> String {
    String::from_utf8_lossy(&mutate_bytes(random, text.as_bytes())).into()
}

/// Keeps the JSON well-formed, so that the mutation reaches what lies behind the syntax.
fn mutate_value(random: &mut Rng, value: &mut Value) {
    let descends = random.u8(..12) > 0;
    let child = match value {
        Value::Object(map) if descends => random.choice(map.values_mut()),
        Value::Array(items) if descends => random.choice(items),
        _ => None,
    };
    if let Some(child) = child {
        return mutate_value(random, child);
    }
    let token = TOKENS[random.usize(..TOKENS.len())];
    *value = match random.u8(..4) {
        0 => serde_json::from_str(token).unwrap_or_default(),
        1 => json!([value.take()]),
        2 => mutate_text(random, value.as_str().unwrap_or("1")).into(),
        _ => token.into(),
    };
}

fn mutated(random: &mut Rng, mut value: Value) -> String {
    (0..random.u8(1..4)).for_each(|_| mutate_value(random, &mut value));
    if random.u8(..5) == 0 {
        mutate_text(random, &value.to_string())
    } else {
        value.to_string()
    }
}

/// Runs each seed, and checks that the inputs were neither all good nor all bad.
fn fuzz(few: u64, mut is_accepted: impl FnMut(u64, &mut Rng) -> bool) {
    let seeds = seeds(few);
    let accepted = seeds.clone().filter(|seed| {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            is_accepted(*seed, &mut Rng::with_seed(*seed))
        }));
        outcome.unwrap_or_else(|_| panic!("seed {seed}"))
    });
    let accepted = accepted.count();
    assert!(
        accepted > 0 && accepted < seeds.count(),
        "{accepted} inputs were accepted"
    );
}

#[test]
fn objects_and_what_guests_ask_about_them() {
    let everything = Declarations::parse(&[]).unwrap();
    let selection = json!({"terms": [{"labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]},
        "namespaces": ["default"], "namespaceSelector": {}}]});
    fuzz(3000, |seed, random| {
        let (mut generator, mut cluster) = (Generator::new(seed), Cluster::default());
        let (node, pod) = (
            mutated(random, generator.node("a")),
            mutated(random, generator.pod("p")),
        );
        berth_preview::scrubbed(&Kind::pod(), &pod);
        let _ = Object::parse(&pod);
        Node::parse(&node)
            .ok()
            .or_else(|| Node::salvage(&node))
            .map(|node| cluster.apply_node(node));
        let Some(salvaged) = Pod::salvage(&pod).map(Arc::new) else {
            return false;
        };
        let _ = (
            salvaged.unbound(),
            salvaged.with_annotations(&[("a".into(), "b".into())]),
        );
        cluster.confirm(salvaged.clone(), "a".into());

        let [declaration, path, column, values, kind] = [
            "cluster:pods@freed",
            "metadata.labels[a.b/c]",
            "requested[cpu]",
            "pods:requests[cpu],metadata.name",
            "a.b/v1/C",
        ]
        .map(|text| mutate_text(random, text));
        let _ = (Declarations::parse(&[declaration]), Kind::parse(&kind));
        let log = &mut ReadLog::default();
        let mut reader = Reader {
            cluster: &mut cluster,
            pod: &salvaged,
            batch: &[],
            declared: &everything,
            others: &mut Vec::new(),
            log,
            max_columns: 9,
        };
        let _ = (
            reader.pod_field(&path),
            reader.integers(&column, true),
            reader.values(&values, true),
            reader.values(&path, true),
        );
        let _ = (
            reader.text(&values, random.u32(..3)),
            reader.count_pods(&mutated(random, selection.clone()), true),
        );
        cluster.remove_pod(&salvaged.uid);
        assert_eq!(cluster.requested("a", "cpu"), 0);
        Pod::parse(&pod).is_ok()
    });
}

#[test]
fn configuration_files() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let paths = ["config", "host/tests/cli/bad-configs"]
        .map(|folder| fs::read_dir(format!("{root}/{folder}")).unwrap());
    let mut paths: Vec<_> = paths
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "yaml"));
    paths.sort();
    let (corpus, folder): (Vec<_>, _) = (
        paths.iter().map(|path| fs::read(path).unwrap()).collect(),
        TempDir::new().unwrap(),
    );
    let path = folder.path().join("berth.yaml");
    fuzz(3000, |_, random| {
        let original = random.choice(&corpus).unwrap();
        fs::write(&path, mutate_bytes(random, original)).unwrap();
        berth_config::read(&path)
            .inspect_err(|error| assert!(error.to_string().contains("berth.yaml"), "{error}"))
            .is_ok()
    });
}

#[test]
fn manifests() {
    let folder = TempDir::new().unwrap();
    let paths = [folder.path().join("input")];
    fuzz(1500, |seed, random| {
        let template = Generator::new(seed).pod("p").label("app", "web");
        let spec = json!({"spec": {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]}});
        let kind = random
            .choice(["apps/v1/Deployment", "apps/v1/StatefulSet", "batch/v1/Job"])
            .unwrap();
        let limits = json!({"spec": {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}});
        let objects = [
            node("a", 1),
            pod("q", "1"),
            object(kind, "web", spec),
            object("v1/LimitRange", "l", limits),
        ];
        let input = match random.u8(..4) {
            0 => mutate_bytes(random, include_bytes!("../../../config/demo/cluster.yaml")),
            _ => mutated(
                random,
                serde_json::from_str::<Value>(&list(objects)).unwrap(),
            )
            .into(),
        };
        fs::write(&paths[0], input).unwrap();
        let read = Manifests::read(&paths)
            .inspect_err(|error| assert!(error.to_string().contains("input"), "{error}"));
        read.is_ok_and(|manifests| {
            manifests
                .objects(&Kind::parse("v1/PersistentVolumeClaim").unwrap())
                .is_ok()
        })
    });
}

#[test]
fn modules() {
    let (runtime, wasm) = (Runtime::new(None).unwrap(), handwritten("filter", ""));
    fuzz(400, |_, random| {
        let mut wasm = wasm.clone();
        let position = random.usize(..wasm.len());
        wasm[position] ^= 1 << random.u8(..8);
        let wasm = if random.u8(..4) == 0 {
            mutate_bytes(random, &wasm)
        } else {
            wasm
        };
        runtime
            .compile(&wasm)
            .is_ok_and(|module| Plugin::new("Fuzzed".into(), module, Settings::default()).is_ok())
    });
}

#[test]
fn replies_that_pass_the_checks_are_safe_to_use() {
    let module = Runtime::new(None)
        .unwrap()
        .compile(&berth_tests::guests::assemble(include_str!(
            "../../guests/noise.wat"
        )))
        .unwrap();
    let mut plugin = Plugin::new("Noise".into(), module, Settings::default()).unwrap();
    let (mut cluster, pod) = (
        Cluster::default(),
        Arc::new(Pod::parse(&pod("p", "1").to_string()).unwrap()),
    );
    cluster.apply_node(Node::parse(&node("a", 1).to_string()).unwrap());
    fuzz(10_000, |seed, random| {
        let call = Call {
            cluster: &mut cluster,
            pod: &pod,
            now: Default::default(),
            seed,
            reads: &mut ReadLog::default(),
        };
        match random.u8(..5) {
            0 => plugin.pre_filter(call).is_ok(),
            1 => plugin.filter(call, &[0]).is_ok_and(|verdicts| {
                assert!(
                    verdicts.codes.len() == 1
                        && verdicts.codes[0] as usize <= verdicts.rejections.len()
                );
                assert!(verdicts.rejections.iter().all(|it| !it.reasons.is_empty()));
                true
            }),
            2 => plugin
                .score(call, &[0])
                .inspect(|it| assert!(it.len() == 1 && it[0].is_finite()))
                .is_ok(),
            3 => plugin
                .normalize(call, vec![1.0])
                .inspect(|it| assert!(it.len() == 1 && (0.0..=100.0).contains(&it[0])))
                .is_ok(),
            _ => plugin
                .reserve(call, 0)
                .inspect(|reserved| {
                    if let Reserved::Accept(accepted) = reserved {
                        assert!(
                            accepted.writes.is_empty() && accepted.waits.is_empty(),
                            "it was granted nothing"
                        );
                    }
                })
                .is_ok(),
        }
    });
}
