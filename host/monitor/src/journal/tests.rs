use std::fs;
use std::path::Path;

use berth_cluster::Pod;
use berth_pipeline::PolicySummary;
use serde_json::json;

use super::*;

const LIMIT: usize = 16 << 10;

fn open(folder: &Path) -> Arc<Journal> {
    Journal::open(Some(folder.into()), LIMIT, &Metrics::default()).unwrap()
}

fn record(journal: &Journal, pod: &str, node: &str) {
    let pod = Pod::parse(&json!({"metadata": {"name": pod}}).to_string()).unwrap();
    let policy = PolicySummary {
        profile: format!("for-{node}").into(),
        ..PolicySummary::default()
    };
    lock(&journal.inbox).push(Entry {
        pod: pod.into(),
        policy: policy.into(),
        record: Record {
            node: Some(node.into()),
            ..Record::default()
        },
    });
    journal.save();
}

fn nodes(journal: &Journal, pod: &str) -> Vec<String> {
    let node = |it: Decision| {
        let node = it.record.node.unwrap();
        assert_eq!(*it.policy.profile, format!("for-{node}"));
        node.to_string()
    };
    journal
        .decisions(&format!("default/{pod}"))
        .into_iter()
        .map(node)
        .collect()
}

fn bytes_in(folder: &Path) -> usize {
    let files = fs::read_dir(folder).unwrap().flatten();
    files
        .map(|file| file.metadata().unwrap().len() as usize)
        .sum()
}

#[test]
fn the_oldest_decisions_make_room_across_restarts_too() {
    let folder = tempfile::tempdir().unwrap();
    for run in 0..3 {
        let journal = open(folder.path());
        for number in 0..300 {
            record(&journal, &format!("p{run}-{number}"), "a");
            assert!(bytes_in(folder.path()) <= LIMIT);
        }
    }
    let journal = open(folder.path());
    assert!(bytes_in(folder.path()) > LIMIT / 2);
    assert_eq!(nodes(&journal, "p2-250"), ["a"]);
    assert_eq!(nodes(&journal, "p0-299"), [""; 0]);
    assert_eq!(
        journal.search("2-29")[..2],
        ["default/p2-299", "default/p2-298"]
    );
    record(&journal, "p2", "a");
    (0..30).for_each(|number| record(&journal, &format!("p2-{number}"), "a"));
    assert_eq!(journal.search("p2")[..2], ["default/p2", "default/p2-29"]);
}

#[test]
fn a_line_that_a_crash_cut_short_costs_only_itself() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(folder.path());
    record(&journal, "p", "a");
    record(&journal, "p", "b");
    record(&journal, "p", "c");
    drop(journal);
    let file = folder.path().join("0000000000.jsonl");
    let text = fs::read(&file).unwrap();
    fs::write(&file, &text[..text.len() - 9]).unwrap();
    let later = folder.path().join("0000000007.jsonl");
    fs::write(&later, "{\"format\":2}\n[\"default/p\",0,{}]\n").unwrap();

    let journal = open(folder.path());
    record(&journal, "p", "d");
    assert_eq!(nodes(&journal, "p"), ["d", "b", "a"]);
    for number in 0..300 {
        record(&journal, &format!("p{number}"), "a");
    }
    assert!(later.exists() && !file.exists());
}

#[test]
fn a_folder_that_takes_no_writes_leaves_the_record_in_memory_until_it_does() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("decisions");
    fs::write(&folder, "in the way").unwrap();
    let journal = open(&folder);
    record(&journal, "p", "a");
    assert!(journal.fault().is_some());
    assert_eq!(journal.is_unsaved.get(), 1);

    fs::remove_file(&folder).unwrap();
    assert_eq!(nodes(&journal, "p"), ["a"]);
    let has_mended = (0..900).any(|_| {
        thread::sleep(Duration::from_millis(100));
        journal.fault().is_none()
    });
    assert!(has_mended);
    assert_eq!(nodes(&open(&folder), "p"), ["a"]);
}

#[test]
fn the_first_format_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    let lines = [
        r#"{"format":1}"#,
        r#"{"profile":"berth","policy":{"Rule":"sha256:1"},"weights":{"Rule":2}}"#,
        r#"["default/p",0,{"time":"2027-01-05T09:30:00Z","uid":"u","node":"a","message":null,"feasible":1,"ranked":1,"candidates":[{"name":"a","total":3.0,"scores":{"Rule":1.5}}],"rejections":[{"plugin":"Rule","reason":"no","nodes":1,"examples":["b"]}],"nominatedNode":"a","victims":["default/v"],"shadows":[{"plugin":"Next","agrees":false,"node":null,"reason":"closed"}]}]"#,
    ];
    fs::write(folder.path().join("0000000000.jsonl"), lines.join("\n")).unwrap();
    let [_, policy, line] =
        lines.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut expected = line[2].as_object().unwrap().clone();
    expected.extend(policy.as_object().unwrap().clone());
    assert_eq!(
        json!(open(folder.path()).decisions("default/p")),
        json!([expected])
    );
}
