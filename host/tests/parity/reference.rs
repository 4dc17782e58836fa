use std::path::Path;

use crate::{Decision, berth};

#[test]
fn explain_agrees_with_500_recorded_decisions() {
    let (mut compared, mut differences) = (0, Vec::new());
    for case in 1..=10 {
        let folder =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/reference/{case:02}"));
        let explained = berth(
            "explain",
            &[&folder.join("cluster.json"), &folder.join("pending.json")],
            None,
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
    assert_eq!(compared, 500);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
