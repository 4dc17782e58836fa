//! Notices a guest whose memory keeps growing, as it does with runtimes that leak a little at each call.

const CALLS_BETWEEN_LOOKS: u32 = 10_000;

#[derive(Default)]
pub(crate) struct LeakWatch {
    calls: u32,
    /// At the first look, once it has warmed up.
    warm_bytes: Option<usize>,
}

impl LeakWatch {
    pub fn note_call(&mut self) {
        self.calls = self.calls.saturating_add(1);
    }

    pub fn has_grown(&mut self, bytes: usize) -> bool {
        if self.calls < CALLS_BETWEEN_LOOKS {
            return false;
        }
        self.calls = 0;
        bytes > *self.warm_bytes.get_or_insert(bytes)
    }
}
