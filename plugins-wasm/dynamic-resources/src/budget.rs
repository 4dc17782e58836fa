//! Bounds the work of one call by counting its steps, so that the same input always has the same outcome.

/// What the selectors may take, on all nodes together. A step is about a hundred nanoseconds.
const FOR_SELECTORS: u64 = 16_000_000;
/// What the first tries of the searches may take together.
const FOR_FIRST_TRIES: u64 = 8_000_000;
/// What the searches whose first try ran out may take together, and what each of them may.
const FOR_HARD_SEARCHES: u64 = 4_000_000;
const FOR_ONE_HARD_SEARCH: u64 = 1_000_000;

/// Something has run out of steps.
pub struct Exhausted;

pub struct Steps(u64);

pub struct Budget {
    pub selectors: Steps,
    /// Those of the try that is under way.
    pub search: Steps,
    first_tries: u64,
    hard_searches: u64,
    is_hard: bool,
    /// Whether the try got fewer steps than it would have got in a call of its own.
    is_stinted: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            selectors: Steps(FOR_SELECTORS),
            search: Steps(0),
            first_tries: FOR_FIRST_TRIES,
            hard_searches: FOR_HARD_SEARCHES,
            is_hard: false,
            is_stinted: false,
        }
    }
}

impl Budget {
    pub fn start_first_try(&mut self, steps: u64) {
        self.start(false, steps);
    }

    pub fn start_hard_search(&mut self) {
        self.start(true, FOR_ONE_HARD_SEARCH);
    }

    /// Whether a search that has run out might have ended, had other nodes not taken their share.
    pub fn was_stinted(&self) -> bool {
        self.is_stinted || self.selectors.0 == 0
    }

    fn start(&mut self, is_hard: bool, wanted: u64) {
        *self.account() += self.search.0;
        self.is_hard = is_hard;
        let granted = wanted.min(*self.account());
        *self.account() -= granted;
        self.search = Steps(granted);
        self.is_stinted = granted < wanted;
    }

    fn account(&mut self) -> &mut u64 {
        if self.is_hard {
            &mut self.hard_searches
        } else {
            &mut self.first_tries
        }
    }
}

impl Steps {
    pub fn left(&self) -> u64 {
        self.0
    }

    pub fn spend(&mut self, steps: u64) -> Result<(), Exhausted> {
        let left = self.0.checked_sub(steps);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(Exhausted)
    }
}
