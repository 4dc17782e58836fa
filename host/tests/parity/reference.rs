use std::ops::RangeInclusive;
use std::path::Path;

use crate::{Decision, explain};

#[test]
fn explain_agrees_with_500_recorded_decisions() {
    assert_eq!(compare("reference", 1..=10, &[]), 500);
}

#[test]
fn explain_agrees_with_the_recorded_decisions_of_1_37() {
    let flags = ["--kubernetes", "1.37"];
    assert_eq!(compare("reference-1.37", 11..=15, &flags), 250);
}

#[test]
fn explain_agrees_with_the_recorded_decisions_on_devices() {
    assert_eq!(compare("reference-dra", 1..=5, &[]), 100);
}

/// Returns how many decisions it has compared.
fn compare(set: &str, cases: RangeInclusive<u32>, flags: &[&str]) -> usize {
    let (mut compared, mut differences) = (0, Vec::new());
    for case in cases {
        let folder =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/{set}/{case:02}"));
        let explained = explain(
            &[&folder.join("cluster.json"), &folder.join("pending.json")],
            flags,
        );
        let expected: Vec<Decision> =
            serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        for decision in expected {
            compared += 1;
            let difference = decision.difference(decision.find_in(&explained));
            differences
                .extend(difference.map(|how| format!("case {case}, {}: {how}", decision.pod)));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    compared
}
