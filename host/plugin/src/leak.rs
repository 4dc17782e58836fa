//! Notices a guest whose memory keeps growing, so that its instance can be replaced in time.
//!
//! Some languages' runtimes leak a little at each call, and would reach the memory limit.

const CALLS_BETWEEN_LOOKS: u32 = 10_000;

/// Compares an instance's memory, now and then, with what it had once it had warmed up.
#[derive(Default)]
pub(crate) struct LeakWatch {
    calls: u32,
    /// Its memory at the first look.
    warm_bytes: Option<usize>,
}

impl LeakWatch {
    pub fn note_call(&mut self) {
        self.calls = self.calls.saturating_add(1);
    }

    /// Always false between looks.
    pub fn has_grown(&mut self, bytes: usize) -> bool {
        if self.calls < CALLS_BETWEEN_LOOKS {
            return false;
        }
        self.calls = 0;
        let warm_bytes = *self.warm_bytes.get_or_insert(bytes);
        bytes > warm_bytes
    }
}
