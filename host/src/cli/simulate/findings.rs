//! All that one run of `berth simulate` has found.

use berth_preview::{Comparison, DrainReport, Outcome, Side};
use serde::Serialize;

pub struct Findings<'a> {
    /// The first policy's side, or the input as it is. None if nothing is compared.
    pub before: Option<&'a Side>,
    pub after: &'a Side,
    pub comparison: Option<Comparison<'a>>,
    pub drain: Option<DrainReport>,
}

/// The output of `-o json`.
#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    against: Option<&'a Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<&'a Comparison<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    drain: Option<&'a DrainReport>,
}

impl Findings<'_> {
    /// The top level always has the first policy's placements, whichever side that is.
    pub fn json(&self, has_two_policies: bool) -> impl Serialize {
        let first = self.before.filter(|_| has_two_policies);
        Json {
            outcome: &first.unwrap_or(self.after).outcome,
            against: first.map(|_| &self.after.outcome),
            comparison: self.comparison.as_ref(),
            drain: self.drain.as_ref(),
        }
    }
}
