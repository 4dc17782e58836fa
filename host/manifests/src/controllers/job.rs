//! How many pods a Job runs at once, and which indexes they have. No pod finishes in a simulation.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use berth_cluster::Pod;
use serde_json::Value;

use super::spec::{JOB, Written};
use crate::json::{items, set, set_default};

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const ENDINGS: [&str; 4] = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];

pub fn has_ended(job: &Written) -> bool {
    let is_ending =
        |it: &Value| it["status"] == "True" && ENDINGS.iter().any(|name| it["type"] == *name);
    job.item.kind == JOB && items(&job.status["conditions"]).iter().any(is_ending)
}

/// Whether it fails as a whole if one more of its pods is evicted.
pub fn is_on_last_try(job: &Written) -> bool {
    let failed = job.status["failed"].as_u64().unwrap_or(0);
    let is_forgiving = job
        .spec
        .pod_failure_policy
        .to_string()
        .contains("DisruptionTarget");
    !is_forgiving
        && job
            .spec
            .backoff_limit
            .is_some_and(|limit| failed >= limit.into())
}

/// `active` is how many it has now.
pub fn wanted(job: &Written, active: usize) -> usize {
    if job.spec.suspend || has_ended(job) {
        return 0;
    }
    let parallelism = job.spec.parallelism.unwrap_or(1) as usize;
    let succeeded = job.status["succeeded"].as_u64().unwrap_or(0) as usize;
    match job.spec.completions {
        Some(completions) => parallelism.min((completions as usize).saturating_sub(succeeded)),
        // Without a number of completions, no pod starts after the first success.
        None if succeeded > 0 => parallelism.min(active),
        None => parallelism,
    }
}

/// The indexes that should be running: those that are, and then the lowest that are not done.
pub fn indexes(job: &Written, wanted: usize, running: BTreeSet<usize>) -> BTreeSet<usize> {
    let lists = ["completedIndexes", "failedIndexes"].map(|key| job.status[key].as_str());
    let ranges = lists.into_iter().flatten().flat_map(|list| list.split(','));
    let mut done: Vec<_> = ranges.filter_map(range).collect();
    done.sort_by_key(|range| std::cmp::Reverse(*range.start()));

    let completions = job.spec.completions.or(job.spec.parallelism).unwrap_or(1) as usize;
    let mut indexes: BTreeSet<_> = running.range(..completions).copied().take(wanted).collect();
    let mut next = 0;
    while indexes.len() < wanted && next < completions {
        if let Some(range) = done.pop_if(|range| *range.start() <= next) {
            next = next.max(range.end().saturating_add(1));
        } else {
            indexes.insert(next);
            next += 1;
        }
    }
    indexes
}

/// Reads `3` or `3-5`.
fn range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

pub fn index_of(pod: &Pod) -> Option<usize> {
    let annotation = pod.field(&format!("metadata.annotations[{INDEX}]"));
    annotation
        .as_deref()
        .or(pod.labels().get(INDEX))?
        .parse()
        .ok()
}

pub fn give_index(pod: &mut Value, index: usize) {
    for map in ["labels", "annotations"] {
        set(pod, &["metadata", map, INDEX], index.to_string());
    }
}

/// Adds the labels by which a Job selects its pods.
pub fn add_labels(template: &mut Value, name: &str, uid: &str) {
    for prefix in ["", "batch.kubernetes.io/"] {
        for (key, value) in [("job-name", name), ("controller-uid", uid)] {
            set_default(
                template,
                &["metadata", "labels", &format!("{prefix}{key}")],
                value,
            );
        }
    }
}
