//! What guests return, and the checks that it must pass.

use std::ops::RangeInclusive;

use berth_cluster::Kind;
use wasmtime::component::{ComponentType, Lift};

pub(crate) const MAX_TEXT_BYTES: usize = 1024;
const MAX_REASONS: usize = 64;
const MAX_RESERVATION_ITEMS: usize = 256;
/// A quarter of what the API server allows a pod in all.
const MAX_ANNOTATION_BYTES: usize = 64 << 10;

pub(crate) const ANY_SCORE: RangeInclusive<f64> = f64::MIN..=f64::MAX;
pub(crate) const NORMAL_SCORE: RangeInclusive<f64> = 0.0..=100.0;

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

#[derive(Debug, ComponentType, Lift)]
#[component(record)]
pub struct Verdicts {
    /// For each node of the batch: 0 if it passes, else a position in `rejections` counted from 1.
    pub codes: Vec<u32>,
    pub rejections: Vec<Rejection>,
}

#[derive(Debug, ComponentType, Lift)]
#[component(variant)]
pub enum Reserved {
    #[component(name = "accept")]
    Accept(Reservation),
    #[component(name = "reject")]
    Reject(Rejection),
}

#[derive(Debug, Default, ComponentType, Lift)]
#[component(record)]
pub struct Reservation {
    pub annotations: Vec<(String, String)>,
    pub writes: Vec<Write>,
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, PartialEq, ComponentType, Lift)]
#[component(record)]
pub struct ObjectRef {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, ComponentType, Lift)]
#[component(record)]
pub struct Write {
    pub object: ObjectRef,
    /// A JSON merge patch.
    pub patch: String,
}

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

type Checked = Result<(), String>;

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(complaint()) }
}

/// The start of a guest's text, short enough for a log line or a pod's message.
pub(crate) fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl Rejection {
    pub(crate) fn check(&self) -> Checked {
        let count = self.reasons.len();
        ensure((1..=MAX_REASONS).contains(&count), || {
            format!("a rejection has {count} reasons, and must have 1 to {MAX_REASONS}")
        })?;
        ensure(
            self.reasons
                .iter()
                .all(|reason| reason.len() <= MAX_TEXT_BYTES),
            || format!("a reason is longer than {MAX_TEXT_BYTES} bytes"),
        )
    }
}

impl Verdicts {
    pub(crate) fn check(&self, nodes: usize) -> Checked {
        let (codes, rejections) = (self.codes.len(), self.rejections.len());
        ensure(codes == nodes, || {
            format!("it returned {codes} verdicts for {nodes} nodes")
        })?;
        ensure(rejections <= nodes + MAX_REASONS, || {
            format!("it returned {rejections} rejections for {nodes} nodes")
        })?;
        // Without an early exit the loop is vectorised.
        let in_range = self
            .codes
            .iter()
            .fold(true, |so_far, code| so_far & (*code <= rejections as u32));
        ensure(in_range, || {
            format!("a verdict names none of its {rejections} rejections")
        })?;
        self.rejections.iter().try_for_each(Rejection::check)
    }
}

pub(crate) fn check_scores(scores: &[f64], nodes: usize, range: RangeInclusive<f64>) -> Checked {
    ensure(scores.len() == nodes, || {
        format!("it returned {} scores for {nodes} nodes", scores.len())
    })?;
    let (low, high) = (*range.start(), *range.end());
    ensure(
        scores.iter().fold(true, |so_far, score| {
            so_far & (*score >= low) & (*score <= high)
        }),
        || match scores.iter().find(|score| !range.contains(score)) {
            Some(score) if score.is_finite() => {
                format!("it returned the score {score}, outside 0 to 100")
            }
            score => format!("it returned the score {}", score.unwrap_or(&f64::NAN)),
        },
    )
}

impl Reservation {
    pub(crate) fn check(&self, watched: &[Kind], writable: &[Kind]) -> Checked {
        let expectations: usize = self
            .waits
            .iter()
            .map(|wait| 1 + wait.until.len() + wait.as_long_as.len())
            .sum();
        ensure(
            self.writes.len() + expectations <= MAX_RESERVATION_ITEMS,
            || format!("it returned more than {MAX_RESERVATION_ITEMS} writes and conditions"),
        )?;
        let bytes: usize = self
            .annotations
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum();
        ensure(bytes <= MAX_ANNOTATION_BYTES, || {
            "its annotations are larger than 64 KiB".into()
        })?;
        for (key, _) in &self.annotations {
            ensure(is_qualified_name(key), || {
                format!("{:?} is not a valid annotation key", clipped(key))
            })?;
        }
        let among = |kinds: &[Kind], object: &ObjectRef| {
            kinds.iter().any(|kind| kind.as_str() == object.kind)
        };
        for Write { object, .. } in &self.writes {
            ensure(among(writable, object), || {
                format!("it may not write {}", clipped(&object.kind))
            })?;
        }
        let written = self.writes.iter().map(|write| &write.object);
        written
            .chain(self.waits.iter().map(|wait| &wait.object))
            .try_for_each(|object| {
                ensure(among(watched, object), || {
                    format!("it does not declare objects:{}", clipped(&object.kind))
                })
            })
    }
}

/// The API server copies a Binding's annotations unchecked, and a bad key would block the pod's later updates.
fn is_qualified_name(key: &str) -> bool {
    let is_word = |word: &str, inner: &[u8]| {
        let edges_fit = [word.bytes().next(), word.bytes().last()]
            .iter()
            .all(|edge| edge.is_some_and(|it| it.is_ascii_alphanumeric()));
        edges_fit
            && word
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || inner.contains(&byte))
    };
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    name.len() <= 63
        && is_word(name, b"-_.")
        && prefix.is_none_or(|prefix| {
            prefix.len() <= 253 && prefix.split('.').all(|label| is_word(label, b"-"))
        })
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
            reservation.check(&kinds, &[]).unwrap_err(),
            "it may not write v1/ConfigMap"
        );
        assert_eq!(
            reservation.check(&[], &kinds).unwrap_err(),
            "it does not declare objects:v1/ConfigMap"
        );
    }
}
