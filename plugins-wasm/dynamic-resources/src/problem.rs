//! What a search is given, and how it can fail. No claim's name is in it, so replicas have equal ones.

use std::collections::BTreeMap;

use crate::claim::{Constraint, Request, Selector};
use crate::features::Features;
use crate::slice::TaintRule;

#[derive(PartialEq)]
pub struct Problem {
    pub features: Features,
    /// Those that have no allocation yet, in the pod's order.
    pub claims: Vec<OpenClaim>,
    /// The selectors of each class that they name.
    pub classes: BTreeMap<String, Vec<Selector>>,
    pub taint_rules: Vec<TaintRule>,
}

#[derive(PartialEq)]
pub struct OpenClaim {
    pub requests: Vec<Request>,
    pub constraints: Vec<Constraint>,
}

/// What ends the pod's attempt on every node.
pub enum Fault {
    /// The text follows "claim NAME". The claim is given by its position in the problem.
    OfClaim(usize, String),
    /// A class or a pool is to blame, and the text names it.
    OfObject(String),
    /// The plugin could not read what the host gave it.
    Unreadable(Box<dyn std::error::Error>),
}

impl From<Box<dyn std::error::Error>> for Fault {
    fn from(error: Box<dyn std::error::Error>) -> Self {
        Self::Unreadable(error)
    }
}
