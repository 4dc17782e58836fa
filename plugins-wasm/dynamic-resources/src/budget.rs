//! Bounds a search by counting its steps, so that the same input always has the same outcome.

/// What all the hard searches of one call may take together. A step is some tens of nanoseconds.
const SHARED: u64 = 4_000_000;
/// What one of them may take of that.
const FOR_ONE_NODE: u64 = 1_000_000;

/// A search has run out of steps.
pub struct Exhausted;

pub struct Budget {
    left: u64,
    shared: u64,
    /// Whether `left` was drawn from `shared`.
    is_on_loan: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            left: 0,
            shared: SHARED,
            is_on_loan: false,
        }
    }
}

impl Budget {
    /// Starts on a node with steps of its own, so that an easy node passes however hard the others were.
    pub fn start(&mut self, steps: u64) {
        if std::mem::take(&mut self.is_on_loan) {
            self.shared += self.left;
        }
        self.left = steps;
    }

    /// Goes on with what hard searches share.
    pub fn borrow(&mut self) {
        self.left = self.shared.min(FOR_ONE_NODE);
        self.shared -= self.left;
        self.is_on_loan = true;
    }

    pub fn left(&self) -> u64 {
        self.left
    }

    pub fn spend(&mut self, steps: u64) -> Result<(), Exhausted> {
        let left = self.left.checked_sub(steps);
        self.left = left.unwrap_or(0);
        left.map(drop).ok_or(Exhausted)
    }
}
