//! What guests return, and the checks that it must pass.

use std::ops::RangeInclusive;

use berth_cluster::{Kind, ObjectKey};
use wasmtime::component::{ComponentType, Lift};

pub(crate) const MAX_TEXT_BYTES: usize = 1024;
const MAX_REASONS: usize = 64;
const MAX_KEY_NUMBERS: usize = 8;
const MAX_RESERVATION_ITEMS: usize = 256;
/// A quarter of what the API server allows a pod in all.
const MAX_ANNOTATION_BYTES: usize = 64 << 10;

pub(crate) const ANY_SCORE: RangeInclusive<f64> = f64::MIN..=f64::MAX;
pub(crate) const NORMAL_SCORE: RangeInclusive<f64> = 0.0..=100.0;

/// Why a node, or every node, does not suit the pod.
#[derive(Clone, Debug, PartialEq, ComponentType, Lift)]
#[component(record)]
pub struct Rejection {
    pub reasons: Vec<String>,
    #[component(name = "preemption-may-help")]
    pub preemption_may_help: bool,
    /// In Unix milliseconds.
    #[component(name = "retry-at")]
    pub retry_at: Option<i64>,
}

/// PreFilter's reply. `Only` names the nodes that may fit, and `Skip` passes them all.
#[derive(Clone, Debug, PartialEq, ComponentType, Lift)]
#[component(variant)]
pub enum PreFiltered {
    #[component(name = "proceed")]
    Proceed,
    #[component(name = "only")]
    Only(Vec<String>),
    #[component(name = "skip")]
    Skip,
    #[component(name = "reject")]
    Reject(Rejection),
}

/// Filter's reply.
#[derive(Debug, ComponentType, Lift)]
#[component(record)]
pub struct Verdicts {
    /// For each node of the batch: 0 if it passes, else a position in `rejections` counted from 1.
    pub codes: Vec<u32>,
    pub rejections: Vec<Rejection>,
}

/// Reserve's reply.
#[derive(Debug, ComponentType, Lift)]
#[component(variant)]
pub enum Reserved {
    #[component(name = "accept")]
    Accept(Reservation),
    #[component(name = "reject")]
    Reject(Rejection),
}

/// What a Reserve plugin asks for when it accepts a node.
#[derive(Debug, Default, ComponentType, Lift)]
#[component(record)]
pub struct Reservation {
    pub annotations: Vec<(String, String)>,
    pub writes: Vec<Write>,
    pub waits: Vec<Wait>,
}

/// What a plugin says of one pod that preemption might evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, ComponentType, Lift)]
#[component(record)]
pub struct Candidate {
    pub eviction: Eviction,
    pub cost: f64,
    /// When a ban on eviction ends, in Unix milliseconds.
    #[component(name = "retry-at")]
    pub retry_at: Option<i64>,
}

/// Whether a pod may be evicted. Of several plugins' answers, the one that stands last here wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
pub enum Eviction {
    #[default]
    #[component(name = "by-priority")]
    ByPriority,
    #[component(name = "allowed")]
    Allowed,
    #[component(name = "forbidden")]
    Forbidden,
}

/// Names a watched object. Its kind is written like `v1/ConfigMap`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, ComponentType, Lift)]
#[component(record)]
pub struct ObjectRef {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// A change to an object, to be made before the pod is bound.
#[derive(Debug, ComponentType, Lift)]
#[component(record)]
pub struct Write {
    pub object: ObjectRef,
    /// A JSON merge patch.
    pub patch: String,
}

/// Holds a binding back until an object's fields are as expected.
#[derive(Debug, ComponentType, Lift)]
#[component(record)]
pub struct Wait {
    pub object: ObjectRef,
    pub until: Vec<Expectation>,
    #[component(name = "as-long-as")]
    pub as_long_as: Vec<Expectation>,
    #[component(name = "timeout-ms")]
    pub timeout_ms: u32,
}

/// The value that one field should have.
#[derive(Debug, ComponentType, Lift)]
#[component(record)]
pub struct Expectation {
    pub field: String,
    /// None stands for any value.
    pub value: Option<String>,
}

impl std::fmt::Display for ObjectRef {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = self.kind.rsplit('/').next().unwrap_or_default();
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{kind} {}{slash}{}", self.namespace, self.name)
    }
}

/// A reply that breaks the rules of the interface.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum BadReply {
    #[error("a rejection has {0} reasons, and must have 1 to {MAX_REASONS}")]
    ReasonCount(usize),
    #[error("a reason is longer than {MAX_TEXT_BYTES} bytes")]
    LongReason,
    #[error("it returned {count} {items} for {nodes} nodes")]
    Count {
        count: usize,
        items: &'static str,
        nodes: usize,
    },
    #[error("a verdict names none of its {0} rejections")]
    UnknownRejection(usize),
    #[error("it returned the score {0}, outside 0 to 100")]
    ScoreOutOfRange(f64),
    #[error("it returned the score {0}")]
    ScoreNotFinite(f64),
    #[error("a key has at most {MAX_KEY_NUMBERS} numbers, and each must be finite")]
    Key,
    #[error("it returned {count} answers for {pods} pods")]
    CandidateCount { count: usize, pods: usize },
    #[error("it returned the cost {0}, which is not a finite number from 0 up")]
    Cost(f64),
    #[error("its message is longer than {MAX_TEXT_BYTES} bytes")]
    LongMessage,
    #[error("it returned more than {MAX_RESERVATION_ITEMS} writes and conditions")]
    TooManyItems,
    #[error("its annotations are larger than 64 KiB")]
    LargeAnnotations,
    #[error("{:?} is not a valid annotation key", clipped(.0))]
    AnnotationKey(String),
    #[error("it may not write {}", clipped(.0))]
    WriteNotGranted(String),
    #[error("it does not declare objects:{}", clipped(.0))]
    KindNotDeclared(String),
}

/// The start of a guest's text, short enough for a log line or a pod's message.
pub(crate) fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl Rejection {
    /// The `retry-at` of a rejection that will end by itself, at a time that nobody knows.
    const TRANSIENT: i64 = i64::MIN;

    /// Whether it will end by itself, as when a volume is still being detached.
    pub fn is_transient(&self) -> bool {
        self.retry_at == Some(Self::TRANSIENT)
    }

    /// The time that it names for another attempt, since the Unix epoch.
    pub fn retry_time(&self) -> Option<std::time::Duration> {
        let millis = self.retry_at.filter(|_| !self.is_transient())?;
        Some(std::time::Duration::from_millis(millis.max(0) as u64))
    }

    pub(crate) fn check(&self) -> Result<(), BadReply> {
        if !(1..=MAX_REASONS).contains(&self.reasons.len()) {
            return Err(BadReply::ReasonCount(self.reasons.len()));
        }
        if self
            .reasons
            .iter()
            .any(|reason| reason.len() > MAX_TEXT_BYTES)
        {
            return Err(BadReply::LongReason);
        }
        Ok(())
    }

    /// Its reasons, as they stand in a message.
    pub fn message(&self) -> String {
        self.reasons.join(", ")
    }
}

impl Verdicts {
    pub fn all_pass(nodes: usize) -> Self {
        Self {
            codes: vec![0; nodes],
            rejections: Vec::new(),
        }
    }

    pub fn all_rejected(nodes: usize, rejection: Rejection) -> Self {
        Self {
            codes: vec![1; nodes],
            rejections: vec![rejection],
        }
    }

    pub(crate) fn check(&self, nodes: usize) -> Result<(), BadReply> {
        let wrong_count = |count, items| {
            Err(BadReply::Count {
                count,
                items,
                nodes,
            })
        };
        let rejections = self.rejections.len();
        if self.codes.len() != nodes {
            return wrong_count(self.codes.len(), "verdicts");
        }
        if rejections > nodes + MAX_REASONS {
            return wrong_count(rejections, "rejections");
        }
        if !holds_for_all(&self.codes, |code| code <= rejections as u32) {
            return Err(BadReply::UnknownRejection(rejections));
        }
        self.rejections.iter().try_for_each(Rejection::check)
    }
}

pub(crate) fn check_scores(
    scores: &[f64],
    nodes: usize,
    range: RangeInclusive<f64>,
) -> Result<(), BadReply> {
    if scores.len() != nodes {
        return Err(BadReply::Count {
            count: scores.len(),
            items: "scores",
            nodes,
        });
    }
    if holds_for_all(scores, |score| {
        (score >= *range.start()) & (score <= *range.end())
    }) {
        return Ok(());
    }
    match scores.iter().find(|score| !range.contains(score)) {
        Some(score) if score.is_finite() => Err(BadReply::ScoreOutOfRange(*score)),
        Some(score) => Err(BadReply::ScoreNotFinite(*score)),
        None => Ok(()),
    }
}

pub(crate) fn check_key(key: &[f64]) -> Result<(), BadReply> {
    if key.len() > MAX_KEY_NUMBERS || !key.iter().all(|number| number.is_finite()) {
        return Err(BadReply::Key);
    }
    Ok(())
}

pub(crate) fn check_candidates(candidates: &[Candidate], pods: usize) -> Result<(), BadReply> {
    let count = candidates.len();
    if count != pods {
        return Err(BadReply::CandidateCount { count, pods });
    }
    match candidates
        .iter()
        .find(|it| !(0.0..=f64::MAX).contains(&it.cost))
    {
        Some(candidate) => Err(BadReply::Cost(candidate.cost)),
        None => Ok(()),
    }
}

/// Like `Iterator::all`, but with no early exit, so that the loop is vectorised.
fn holds_for_all<T: Copy>(items: &[T], holds: impl Fn(T) -> bool) -> bool {
    items
        .iter()
        .fold(true, |so_far, item| so_far & holds(*item))
}

impl Reservation {
    pub(crate) fn check(&self, watched: &[Kind], writable: &[Kind]) -> Result<(), BadReply> {
        let conditions = |wait: &Wait| 1 + wait.until.len() + wait.as_long_as.len();
        let conditions: usize = self.waits.iter().map(conditions).sum();
        if self.writes.len() + conditions > MAX_RESERVATION_ITEMS {
            return Err(BadReply::TooManyItems);
        }
        let sizes = self
            .annotations
            .iter()
            .map(|(key, value)| key.len() + value.len());
        if sizes.sum::<usize>() > MAX_ANNOTATION_BYTES {
            return Err(BadReply::LargeAnnotations);
        }
        for (key, _) in &self.annotations {
            if !is_qualified_name(key) {
                return Err(BadReply::AnnotationKey(key.clone()));
            }
        }
        let written = self.writes.iter().map(|write| &write.object);
        if let Some(object) = written.clone().find(|object| !object.is_of(writable)) {
            return Err(BadReply::WriteNotGranted(object.kind.clone()));
        }
        let awaited = self.waits.iter().map(|wait| &wait.object);
        match written.chain(awaited).find(|object| !object.is_of(watched)) {
            Some(object) => Err(BadReply::KindNotDeclared(object.kind.clone())),
            None => Ok(()),
        }
    }
}

impl ObjectRef {
    /// As the cache names it.
    pub fn key(&self) -> ObjectKey<'_> {
        ObjectKey {
            kind: &self.kind,
            namespace: &self.namespace,
            name: &self.name,
        }
    }

    pub(crate) fn is_of(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| kind.as_str() == self.kind)
    }
}

/// The API server copies a Binding's annotations unchecked, and a bad key would block the pod's
/// later updates.
fn is_qualified_name(key: &str) -> bool {
    let is_name = |name: &str| name.len() <= 63 && is_word(name, "-_.");
    let is_prefix =
        |prefix: &str| prefix.len() <= 253 && prefix.split('.').all(|label| is_word(label, "-"));
    match key.split_once('/') {
        Some((prefix, name)) => is_prefix(prefix) && is_name(name),
        None => is_name(key),
    }
}

/// Letters and digits, with the `inner` characters allowed between them.
fn is_word(word: &str, inner: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    word.starts_with(is_plain)
        && word.ends_with(is_plain)
        && word
            .chars()
            .all(|character| is_plain(character) || inner.contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn annotation_keys_follow_the_rules_of_kubernetes() {
        for key in ["a", "example.com/GPU_0", "a-b.c/d.e"] {
            assert!(is_qualified_name(key), "{key}");
        }
        for key in [
            "",
            "a b",
            "/a",
            "a/",
            "a/b/c",
            "-a",
            "a..b/c",
            "é",
            &"a".repeat(64),
        ] {
            assert!(!is_qualified_name(key), "{key}");
        }
    }

    #[test]
    fn a_write_needs_both_a_grant_and_a_watch() {
        let kinds = [Kind::parse("v1/ConfigMap").unwrap()];
        let object = ObjectRef {
            kind: "v1/ConfigMap".into(),
            namespace: "a".into(),
            name: "b".into(),
        };
        let reservation = Reservation {
            writes: vec![Write {
                object,
                patch: "{}".into(),
            }],
            ..Default::default()
        };
        assert_eq!(reservation.check(&kinds, &kinds), Ok(()));
        assert_eq!(
            reservation.check(&kinds, &[]).unwrap_err().to_string(),
            "it may not write v1/ConfigMap"
        );
        assert_eq!(
            reservation.check(&[], &kinds).unwrap_err().to_string(),
            "it does not declare objects:v1/ConfigMap"
        );
    }
}
