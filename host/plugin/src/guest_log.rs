//! Carries what a guest logs or prints into the host's log, at a bounded rate.

use berth_cluster::{Name, Time};
use wasmtime::component::{ComponentType, Lift};

use crate::limits::TimedOut;
use crate::panics::Panic;
use crate::replies::{MAX_TEXT_BYTES, clipped};

const MAX_LINES_A_SECOND: u32 = 200;

/// The level that a guest passes to `host.log`.
#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "guests construct these")]
pub(crate) enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

/// A plugin's share of the log. It outlives instances, so a trap does not reset the rate limit.
#[derive(Default)]
pub(crate) struct GuestLog {
    plugin: Name,
    second: u64,
    lines: u32,
    /// The unfinished line of standard output, and of standard error.
    printed: [Vec<u8>; 2],
    /// The first that the running call has reported.
    panic: Option<Panic>,
}

impl GuestLog {
    pub fn new(plugin: Name) -> Self {
        Self {
            plugin,
            ..Self::default()
        }
    }

    /// Takes bytes that the guest wrote to standard output or error, and logs each whole line.
    pub fn print(&mut self, is_error: bool, bytes: &[u8], now: Time) {
        // The time limit cannot interrupt host code, so this stops where lines would be dropped.
        for part in bytes
            .split_inclusive(|byte| *byte == b'\n')
            .take(MAX_LINES_A_SECOND as usize + 1)
        {
            let line = &mut self.printed[usize::from(is_error)];
            line.extend(part.iter().take(MAX_TEXT_BYTES.saturating_sub(line.len())));
            if part.ends_with(b"\n") {
                self.end_line(is_error, now);
            }
        }
    }

    /// Logs what a call printed without a final newline. If it panicked, that replaces its trap.
    pub fn end_call<T>(&mut self, outcome: wasmtime::Result<T>, now: Time) -> wasmtime::Result<T> {
        for is_error in [false, true] {
            self.end_line(is_error, now);
        }
        match (outcome, self.panic.take()) {
            (Err(trap), Some(panic)) if !trap.is::<TimedOut>() => Err(panic.into()),
            (outcome, _) => outcome,
        }
    }

    fn end_line(&mut self, is_error: bool, now: Time) {
        let line = std::mem::take(&mut self.printed[usize::from(is_error)]);
        if !line.trim_ascii().is_empty() {
            let level = if is_error { Level::Warn } else { Level::Info };
            self.write(level, &String::from_utf8_lossy(line.trim_ascii_end()), now);
        }
    }

    /// Logs one line, unless the plugin has used up its lines for this second.
    pub fn write(&mut self, level: Level, text: &str, now: Time) {
        if matches!(level, Level::Debug)
            && !tracing::enabled!(target: "guest", tracing::Level::DEBUG)
        {
            return;
        }
        if self.panic.is_none() && matches!(level, Level::Warn | Level::Error) {
            self.panic = Panic::in_line(text);
        }
        if now.as_secs() != self.second {
            self.second = now.as_secs();
            self.lines = 0;
        }
        self.lines = self.lines.saturating_add(1);
        let plugin = &*self.plugin;
        if self.lines == MAX_LINES_A_SECOND + 1 {
            tracing::warn!(
                plugin,
                "dropping log lines beyond {MAX_LINES_A_SECOND} a second"
            );
        } else if self.lines <= MAX_LINES_A_SECOND {
            // As a field the text is quoted, so it cannot forge lines.
            let text = clipped(text);
            match level {
                Level::Debug => tracing::debug!(target: "guest", plugin, text),
                Level::Info => tracing::info!(target: "guest", plugin, text),
                Level::Warn => tracing::warn!(target: "guest", plugin, text),
                Level::Error => tracing::error!(target: "guest", plugin, text),
            }
        }
    }
}
